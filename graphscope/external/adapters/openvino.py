"""The adapter for OpenVINO's CPU plugin."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from graphscope.backends.openvino import runtime
from graphscope.base.decoding import decode_text
from graphscope.external.adapters.base import Arrays, CannotStep, CompilerAdapter, PassFailed
from graphscope.external.events import Snapshot
from graphscope.process.child import run_child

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
os.chdir(sys.argv[2])
core = runtime().Core()
try:
    model = core.read_model(sys.argv[1])
    os.mkdir({_COMPILING!r})
    os.chdir({_COMPILING!r})
    core.compile_model(model, "CPU", {_CONFIG})
except Exception as error:
    sys.exit(str(error))
"""


class OpenVINO(CompilerAdapter):
    """Watches OpenVINO's passes through its DOT dumps. They cannot be disabled."""

    name, requirement = "openvino", "openvino>=2026.5"
    tested_version, has_kernels, reads = "2026.5", True, (".xml",)
    repro = f"""
def run(path, feeds):
    import openvino

    results = openvino.Core().compile_model(path, "CPU", {_CONFIG})(feeds)
    return dict(zip(EXPECTED, results.values()))
"""

    def start(self) -> str:
        self._core = runtime().Core()
        return str(runtime().__version__).partition("-")[0]

    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        compiled = self._core.compile_model(self._core.read_model(model), "CPU", _CONFIG)
        taken = {name for port in compiled.inputs for name in port.get_names()}
        results = compiled({name: data for name, data in feeds.items() if name in taken})
        named = {name: results[port] for port in compiled.outputs for name in port.get_names()}
        return {name: named.get(name, results[n]) for n, name in enumerate(outputs)}

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield the dump after each pass as a snapshot.

        It compiles in one more process, since OpenVINO reads its variables only once.
        """
        # Another of its variables would write all the weights after every pass.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("OV_ENABLE", "OV_VISUAL"))}
        _, status = run_child(_CHILD, model, folder, env=env | _WATCHING)
        dumps, last = _main_dumps(Path(folder, _COMPILING)), None
        for name, path in dumps[:-1] if status.code < 0 else dumps:  # it may be cut short
            text = decode_text(path.read_bytes())
            if text != last:  # it does not escape the quotes in a name
                path.write_text(_LABEL.sub(lambda m: m[0].replace('"', '\\"'), text), "utf-8")
            # The first pass only notes where each op came from, so its dump is the start.
            yield Snapshot("" if last is None else name, None if text == last else str(path))
            last = text
        if status.code:
            died = f"its process died with {status.cause}"
            text = died if status.code < 0 else status.last_line()
            phase = _COMPILING if Path(folder, _COMPILING).exists() else "loading"
            raise PassFailed(phase, f"after {dumps[-1][0]}, {text}" if dumps else text)
        if not dumps:
            raise CannotStep("it writes no dumps under OV_ENABLE_VISUALIZE_TRACING")


def _main_dumps(folder: Path) -> list[tuple[str, Path]]:
    """List each pass and its dump of the main model, in order. No subgraph's dump comes first."""
    named = ((_DUMP.fullmatch(path.name), path) for path in folder.glob("*.dot"))
    dumps = sorted((int(found[2]), found[1], found[3], path) for found, path in named if found)
    return [(name, path) for _, model, name, path in dumps if model == dumps[0][1]]
