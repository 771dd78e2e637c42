"""The adapter for ONNX Runtime's graph optimizers."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from graphscope.backends.onnxruntime import error_text, nchwc, runtime
from graphscope.external.adapters import base
from graphscope.external.adapters.base import (
    CannotStep,
    CompilerAdapter,
    LoadedModel,
    PassFailed,
    Settings,
    Unavailable,
)
from graphscope.external.events import Snapshot

_LOG_LINE = re.compile(r"GraphTransformer (\S+) modified: ([01])")
# The rules inside the rule-based transformers are not logged, so these cannot be asked for.
_RULES = """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
CastElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite""".split()
_CPU = ["CPUExecutionProvider"]
_STARTING = re.compile(r"Applying graph transformer (\S+) on step")
_LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_ATTRIBUTES = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "graph_optimization_level",
    "intra_op_num_threads",
    "use_deterministic_compute",
)
_CURES = (
    {"session.x64quantprecision": "1"},  # int8 products saturate on x86 without VNNI
    {"session.qdq_matmulnbits_accuracy_level": "1"},  # activations are quantised for 4-bit weights
    {"session.disable_prepacking": "1"},
    {"enable_mem_pattern": "False"},
    {"enable_mem_reuse": "False"},  # a buffer is reused on the word of a declared shape
)


class _LoadLog(NamedTuple):
    """What the log of one session's creation says about the optimizers."""

    ran: list[str]
    changes: list[str]  # each time that a transformer changed the graph
    error: str | None


class OnnxRuntime(CompilerAdapter):
    """Finds ONNX Runtime's optimizers in its log, and steps them by disabling the later ones."""

    name, requirement = "onnxruntime", "onnxruntime>=1.32"
    tested_version, keeps_external_data = "1.32", True

    def start(self) -> str:
        return str(runtime().__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        names = dict.fromkeys([*(self._load(model).changes if model else ()), *self._optional])
        return {n: _RULES if "RuleBased" in n else [] for n in names if n in self._optional}

    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        return base.loaded_session(_new_session(model, off, options))

    def cures(self, culprits: Collection[str]) -> Sequence[Settings]:
        return _CURES

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        if off:
            return [f"session = ort.InferenceSession(path, disabled_optimizers={list(off)})"]
        entries, attributes = _split_options(options)
        if level := attributes.get("graph_optimization_level"):
            attributes["graph_optimization_level"] = f"ort.GraphOptimizationLevel.{level}"
        lines = [f"options.add_session_config_entry{entry!r}" for entry in entries.items()]
        return lines + [f"options.{key} = {value}" for key, value in attributes.items()]

    def repro(self) -> str:
        return base.repro_function(
            "import onnxruntime as ort",
            "",
            "options = ort.SessionOptions()",
            *self.python_for((), self.options),
            'session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])',
            *base.RETURN_SESSION,
        )

    def header_options(self) -> dict[str, Any]:
        """Record this CPU's NCHWc block size, since the weights may be laid out for it."""
        return {nchwc.BLOCK_SIZE_OPTION: nchwc.block_size()}

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield a snapshot after each optimizer, each optimised afresh from the original.

        A snapshot that is loaded again would be optimised differently.
        """
        # This one needs no order, and the parent can read it while the real run goes on.
        if error := self._load(model, self._optional, path := str(Path(folder, "0.onnx"))).error:
            raise PassFailed("loading", error)
        yield Snapshot(
            "loading", path, "What loading does, with every optimizer disabled that can be."
        )
        real = self._load(model, (), result := str(Path(folder, "result.onnx")))
        order = [name for name in dict.fromkeys(real.changes) if name in self._optional]
        if real.error:  # the log does not name the one that failed
            order = self._optional
        idle = [name for name in self._optional if name not in order]
        unlisted = list(idle)
        for count, name in enumerate(order, start=1):
            path = str(Path(folder, f"{count}.onnx"))
            load = self._load(model, [*order[count:], *idle], path)
            if load.error:
                raise PassFailed(name, load.error)
            earlier = self._optional[: self._optional.index(name)]
            while unlisted and unlisted[0] in earlier:
                yield Snapshot(unlisted.pop(0))
            yield Snapshot(name, path if name in load.changes else None, _caveat(name, load, real))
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

        probe = onnx.parser.parse_model(base.PROBE_MODEL).SerializeToString()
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

        def listen(_severity: int, _category: str, _logger: str, _place: str, message: str) -> None:
            if starting := _STARTING.match(message):
                self.announce(starting[1])
            elif ended := _LOG_LINE.findall(message):
                logged.extend(ended)
                self.announce("")

        ort.set_default_logger_callback(listen, 0)
        try:
            _new_session(
                model, disabled, self.options if isinstance(model, str) else {}, path, logged=True
            )
        except Exception as failure:  # its exception types share no base of their own
            error = error_text(failure)
        finally:
            ort.set_default_logger_callback(None)
        ran = list(dict.fromkeys(name for name, _ in logged))
        return _LoadLog(ran, [name for name, changed in logged if changed == "1"], error)


def _new_session(
    model: str | bytes,
    disabled: Sequence[str],
    settings: Settings,
    path: str = "",
    logged: bool = False,
) -> Any:
    """Create a CPU session with every optimizer on but the `disabled` ones."""
    ort = runtime()
    options = ort.SessionOptions()
    options.log_severity_level = 0 if logged else 4
    options.optimized_model_filepath = path
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if logged:
        options.add_session_config_entry("session.disable_prepacking", "1")
    entries, attributes = _split_options(settings)
    for key, text in entries.items():
        options.add_session_config_entry(key, text)
    for key, value in attributes.items():
        is_level = key == "graph_optimization_level"
        setattr(options, key, getattr(ort.GraphOptimizationLevel, value) if is_level else value)
    return ort.InferenceSession(
        model, options, _CPU, disabled_optimizers=disabled, enable_fallback=False
    )


def _split_options(given: Settings) -> tuple[dict[str, str], dict[str, Any]]:
    """Sort settings into configuration entries, which have a dot, and attributes of the options."""
    entries = {key: text for key, text in given.items() if "." in key}
    attributes = base.typed_options(
        {k: v for k, v in given.items() if k not in entries}, _ATTRIBUTES
    )
    if (level := attributes.get("graph_optimization_level")) is not None:
        if level not in (*_LEVELS, *_LEVELS.values()):
            raise Unavailable(f"graph_optimization_level is one of {', '.join(_LEVELS)}")
        attributes["graph_optimization_level"] = _LEVELS.get(level, level)
    return entries, attributes


def _caveat(name: str, load: _LoadLog, real: _LoadLog) -> str:
    """Say how far an optimizer's snapshot can be trusted; `real` is the load with none off."""
    rounds = real.changes.count(name)
    text = f"It changed the graph in {rounds} rounds, which cannot be told apart. " * (rounds > 1)
    exact = load.changes == real.changes[: len(load.changes)]
    return (text + ("" if exact else "Approximate: the real run took another order.")).strip()
