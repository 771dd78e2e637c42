"""The adapter for ONNX Runtime's graph optimizers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from graphscope.backends.onnxruntime import error_text, nchwc, open_session, runtime
from graphscope.external.adapters import base
from graphscope.external.adapters.base import Arrays, CannotStep, CompilerAdapter, PassFailed
from graphscope.external.events import Snapshot

_LOG_LINE = re.compile(r"GraphTransformer (\S+) modified: ([01])")
# The rules inside the rule-based transformers are not logged, so these cannot be asked for.
_RULES = """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
CastElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite""".split()
_CPU = ["CPUExecutionProvider"]
_PROBE = '<ir_version: 8, opset_import: ["" : 17]> g (float x) => (float y) { y = Relu(x) }'


class _LoadLog(NamedTuple):
    """What the log of one session's creation says about the optimizers."""

    ran: list[str]
    changes: list[str]  # each time that a transformer changed the graph
    error: str | None


class OnnxRuntime(CompilerAdapter):
    """Finds ONNX Runtime's optimizers in its log, and steps them by disabling the later ones."""

    name, requirement = "onnxruntime", "onnxruntime>=1.32"
    tested_version = "1.32"
    repro = """
def run(path, feeds):
    import onnxruntime as ort

    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds)))
"""

    def start(self) -> str:
        return str(runtime().__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        names = dict.fromkeys([*(self._load(model).changes if model else ()), *self._optional])
        return {n: _RULES if "RuleBased" in n else [] for n in names if n in self._optional}

    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        return base.run_for_outputs(_new_session(model, off), feeds)

    def header_options(self) -> dict[str, Any]:
        """Record this CPU's NCHWc block size, since the weights may be laid out for it."""
        return {nchwc.BLOCK_SIZE_OPTION: nchwc.block_size()}

    def run_as_it_is(self, model: str, feeds: Arrays) -> Arrays:
        """Run a model file with all optimizers off, and return its outputs."""
        return base.run_for_outputs(open_session(Path(model)), feeds)

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield a snapshot after each optimizer, each optimised afresh from the original.

        A snapshot that is loaded again would be optimised differently.
        """
        real = self._load(model, (), result := str(Path(folder, "result.onnx")))
        order = [name for name in dict.fromkeys(real.changes) if name in self._optional]
        if real.error:  # the log does not name the one that failed
            order = self._optional
        idle = [name for name in self._optional if name not in order]
        unlisted = list(idle)
        for count, name in enumerate(["loading", *order]):
            path = str(Path(folder, f"{count}.onnx"))
            load = self._load(model, [*order[count:], *idle], path)
            if load.error:
                raise PassFailed(name, load.error)
            earlier = self._optional[: self._optional.index(name)] if count else []
            while unlisted and unlisted[0] in earlier:
                yield Snapshot(unlisted.pop(0))
            changed = not count or name in load.changes
            yield Snapshot(name, path if changed else None, _caveat(name, load, real))
        if real.error:
            raise PassFailed(self.name, real.error)
        yield from map(Snapshot, unlisted)
        yield Snapshot("remaining", result, "What the optimizers do only all together.")

    @cached_property
    def _optional(self) -> list[str]:
        """The names of the optimizers that can be disabled, in the order in which they run.

        ONNX Runtime ignores a name that it cannot disable, so ask it to disable all, and see.
        """
        import onnx.parser

        probe = onnx.parser.parse_model(_PROBE).SerializeToString()
        names = self._load(probe).ran
        fixed = self._load(probe, names).ran
        if len(fixed) == len(names):
            raise CannotStep("its log names no optimizer that can be disabled")
        return [name for name in names if name not in fixed]

    def _load(self, model: str | bytes, disabled: Sequence[str] = (), path: str = "") -> _LoadLog:
        """Create a session, which saves its optimised model to `path`, and parse its log."""
        logged: list[tuple[str, str]] = []
        error, ort = None, runtime()
        if not hasattr(ort, "set_default_logger_callback"):
            raise CannotStep("its log cannot be read")
        ort.set_default_logger_callback(lambda *row: logged.extend(_LOG_LINE.findall(str(row))), 1)
        try:
            _new_session(model, disabled, path, logged=True)
        except Exception as failure:  # its exception types share no base of their own
            error = error_text(failure)
        finally:
            ort.set_default_logger_callback(None)
        ran = list(dict.fromkeys(name for name, _ in logged))
        return _LoadLog(ran, [name for name, changed in logged if changed == "1"], error)


def _new_session(
    model: str | bytes, disabled: Sequence[str], path: str = "", logged: bool = False
) -> Any:
    """Create a CPU session with every optimizer on but the `disabled` ones."""
    ort = runtime()
    options = ort.SessionOptions()
    options.log_severity_level = 1 if logged else 4
    options.optimized_model_filepath = path
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if logged:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return ort.InferenceSession(
        model, options, _CPU, disabled_optimizers=disabled, enable_fallback=False
    )


def _caveat(name: str, load: _LoadLog, real: _LoadLog) -> str:
    """Say how far an optimizer's snapshot can be trusted; `real` is the load with none off."""
    if name == "loading":
        return "What loading does, with every optimizer disabled that can be."
    rounds = real.changes.count(name)
    text = f"It changed the graph in {rounds} rounds, which cannot be told apart. " * (rounds > 1)
    exact = load.changes == real.changes[: len(load.changes)]
    return (text + ("" if exact else "Approximate: the real run took another order.")).strip()
