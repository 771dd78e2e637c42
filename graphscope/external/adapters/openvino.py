"""OpenVINO's CPU plugin. Its passes can be watched, but not disabled."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphscope.backends.openvino import runtime
from graphscope.base.decoding import decode_text
from graphscope.external.adapters.base import (
    CannotStep,
    Compiler,
    PassFailed,
    Snapshot,
    cause_of_death,
)

_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}  # the default is bf16 on a CPU that has it
_WATCHING = {
    "OV_ENABLE_VISUALIZE_TRACING": "1",
    "OV_VISUALIZE_TREE_EDGE_LABELS": "1",
    "OV_VISUALIZE_TREE_OUTPUT_SHAPES": "1",
    "OV_VISUALIZE_TREE_OUTPUT_TYPES": "1",
}
_DUMP = re.compile(r"(Model\d+)_(\d+)_(.+)\.svg\.dot")
_LABEL = re.compile(r'(?s)(?<= label=")(.*?)(?=" ?\]\n)')
_COMPILING = "compiling"
# Dumps land in the working folder. Those of the reader's own passes are of a half-read model.
_CHILD = f"""
import os, sys
from graphscope.backends.openvino import runtime
core = runtime().Core()
try:
    model = core.read_model(sys.argv[1])
    os.mkdir({_COMPILING!r})
    os.chdir({_COMPILING!r})
    core.compile_model(model, "CPU", {_CONFIG})
except Exception as error:
    sys.exit(str(error))
"""


class OpenVINO(Compiler):
    name, requirement = "openvino", "openvino>=2026.5"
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

    def snapshots(self, model: str, folder: str) -> Iterator[Snapshot]:
        """In one more process, since OpenVINO reads its variables only once."""
        # Another of its variables would write all the weights after every pass.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("OV_ENABLE", "OV_VISUAL"))}
        command = [sys.executable, "-P", "-c", _CHILD, model]
        child = subprocess.run(command, cwd=folder, env=env | _WATCHING, capture_output=True)
        dumps, last = _main_dumps(Path(folder, _COMPILING)), None
        for name, path in dumps[:-1] if child.returncode < 0 else dumps:  # it may be cut short
            text = decode_text(path.read_bytes())
            if text != last:  # it does not escape the quotes in a name
                path.write_text(_LABEL.sub(lambda m: m[0].replace('"', '\\"'), text), "utf-8")
            # The first pass only notes where each op came from, so its dump is the start.
            yield Snapshot("" if last is None else name, None if text == last else str(path))
            last = text
        if child.returncode:
            said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            if child.returncode < 0:
                said = cause_of_death(child.returncode)
            place = _COMPILING if Path(folder, _COMPILING).exists() else "loading"
            raise PassFailed(place, f"after {dumps[-1][0]}, {said}" if dumps else said)
        if not dumps:
            raise CannotStep("it writes no dumps under OV_ENABLE_VISUALIZE_TRACING")


def _main_dumps(folder: Path) -> list[tuple[str, Path]]:
    """Each pass and its dump, in order. Subgraphs are models too, but none comes first."""
    named = ((_DUMP.fullmatch(path.name), path) for path in folder.glob("*.dot"))
    dumps = sorted((int(found[2]), found[1], found[3], path) for found, path in named if found)
    return [(name, path) for _, model, name, path in dumps if model == dumps[0][1]]
