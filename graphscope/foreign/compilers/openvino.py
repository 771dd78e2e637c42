"""OpenVINO's CPU plugin. Its passes can be watched, but not disabled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphscope.backends.openvino import runtime
from graphscope.foreign.compilers.base import Compiler

_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}  # the default is bf16 on a CPU that has it


class OpenVINO(Compiler):
    name = module = extra = "openvino"
    tested, has_kernels, reads = "2026.5", True, (".xml",)
    repro = f"""
def run(path, feeds):
    import openvino

    results = openvino.Core().compile_model(path, "CPU", {_CONFIG})(feeds)
    return dict(zip(EXPECTED, results.values()))
"""

    def start(self) -> str:
        self._core = runtime().Core()
        return str(runtime().__version__).partition("-")[0]

    def run(
        self, model: str, feeds: Mapping[str, Any], outputs: Sequence[str], disabled: Sequence[str]
    ) -> dict[str, Any]:
        compiled = self._core.compile_model(self._core.read_model(model), "CPU", _CONFIG)
        taken = {name for port in compiled.inputs for name in port.get_names()}
        results = compiled({name: data for name, data in feeds.items() if name in taken})
        named = {name: results[port] for port in compiled.outputs for name in port.get_names()}
        return {name: named.get(name, results[n]) for n, name in enumerate(outputs)}
