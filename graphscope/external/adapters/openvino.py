"""The adapter for OpenVINO's CPU plugin."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from graphscope.backends.openvino import runtime
from graphscope.base.decoding import decode_text
from graphscope.external.adapters import base
from graphscope.external.adapters.base import (
    Arrays,
    CannotStep,
    CompilerAdapter,
    LoadedModel,
    PassFailed,
    Settings,
)
from graphscope.external.events import Snapshot
from graphscope.process.child import run_child
from graphscope.process.time_limit import no_answer_text

_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}  # the default is bf16 on a CPU that has it
_CURES = (
    {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"},  # activations are quantised for compressed weights
    {"KV_CACHE_PRECISION": "f32"},
    {"CPU_RUNTIME_CACHE_CAPACITY": "0"},  # kernels are reused from one input shape to the next
    {"SNIPPETS_MODE": "DISABLE"},  # generated kernels for runs of elementwise ops
    {"LP_TRANSFORMS_MODE": "NO"},  # integer kernels for quantised ops
)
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
import json, os, sys
from graphscope.backends.openvino import runtime
os.chdir(sys.argv[2])
core = runtime().Core()
try:
    model = core.read_model(sys.argv[1])
    os.mkdir({_COMPILING!r})
    os.chdir({_COMPILING!r})
    core.compile_model(model, "CPU", json.loads(sys.argv[3]))
except Exception as error:
    sys.exit(str(error))
"""


class OpenVINO(CompilerAdapter):
    """Watches OpenVINO's passes through its DOT dumps. They cannot be disabled."""

    name, requirement = "openvino", "openvino>=2026.5"
    tested_version, has_kernels, reads = "2026.5", True, (".xml",)

    def start(self) -> str:
        self._core = runtime().Core()
        return str(runtime().__version__).partition("-")[0]

    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        compiled = self._core.compile_model(
            self._core.read_model(model), "CPU", _CONFIG | dict(options)
        )

        def run(feeds: Arrays, outputs: Sequence[str]) -> Arrays:
            results = compiled(feeds)
            named = {name: results[port] for port in compiled.outputs for name in port.get_names()}
            return {name: named.get(name, results[n]) for n, name in enumerate(outputs)}

        return LoadedModel(run, [sorted(port.get_names()) or [""] for port in compiled.inputs])

    def cures(self, culprits: Collection[str]) -> Sequence[Settings]:
        return _CURES

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        config = _CONFIG | dict(self.options) | dict(options)
        return [f'compiled = openvino.Core().compile_model(path, "CPU", {config})']

    def repro(self) -> str:
        ending = "return lambda feeds: dict(zip(EXPECTED, compiled(feeds).values()))"
        return base.repro_function("import openvino", "", *self.python_for((), {}), ending)

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield the dump after each pass as a snapshot.

        It compiles in one more process, since OpenVINO reads its variables only once.
        """
        # Another of its variables would write all the weights after every pass.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("OV_ENABLE", "OV_VISUAL"))}
        config, limit = json.dumps(_CONFIG | dict(self.options)), 0.9 * self.timeout  # before ours
        _, status = run_child(_CHILD, model, folder, config, seconds=limit, env=env | _WATCHING)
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
            died = no_answer_text(self.timeout) if status.timed_out_after else died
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
