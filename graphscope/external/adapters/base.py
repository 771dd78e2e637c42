"""The contract of an adapter for an external compiler, and helpers that several share."""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from graphscope.backends.onnxruntime import open_session, run_session
from graphscope.external.events import CompilerEvent

Arrays: TypeAlias = Mapping[str, Any]  # a model's inputs or outputs, by name


class PassFailed(Exception):
    """A pass of the external compiler failed. The arguments are its name and its message."""


class Unavailable(Exception):
    """The compiler is installed but cannot work here. The message says what to do about it."""


class CannotStep(Exception):
    """The installed version of the compiler lacks a hook that the adapter needs."""


class CompilerAdapter(ABC):
    """How to trace and run one external compiler.

    The child process makes its own instance, with `arguments`. Every method but `header_options`
    runs there, and takes and returns only what a Channel can carry. `model` is a file's path.
    """

    name: str
    requirement: str  # for pip. Not an extra of ours, as the graphscope on PyPI is another project.
    tested_version: str  # that the adapter was written for
    has_kernels = False  # other than ONNX Runtime's, by which it is judged
    keeps_types = True  # if not, its results are cast and reshaped before they are judged
    reads: tuple[str, ...] = ()  # suffixes of the formats that it takes besides ONNX
    backends: tuple[str, ...] = ()  # that its events assign ops to, in order of preference
    precision = "float32"  # in which it may compute a float32 model
    takes_options = False  # from --option, which the child's instance has in `options`
    default_timeout: float | None = None  # seconds, for each call
    arguments: tuple[str, ...] = ()
    options: Mapping[str, str] = {}
    repro: str  # the source of `run(path, feeds)`, for a test that needs only this compiler

    @abstractmethod
    def start(self) -> str:
        """Import the compiler, and return its version. This is called before anything else."""

    @abstractmethod
    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        """Compile the model without the passes and rules in `off`, run it, and return `outputs`."""

    @abstractmethod
    def events(self, model: str, folder: str) -> Iterator[CompilerEvent]:
        """Compile the model, and yield snapshots and decisions in the order in which they happen.

        Snapshot files go in `folder`, which is empty. Raise PassFailed if a pass fails, with the
        name "loading" if the model does not load at all. If any op is assigned, assign them all.
        """

    def switches(self, model: str | None) -> dict[str, list[str]]:
        """List the passes that can be disabled, each with those of its rules that can.

        Those known to change this model come first, in their order. `model` is None if it has
        killed the process.
        """
        return {}

    def header_options(self) -> dict[str, Any]:
        """Return what a trace's header should hold besides the compiler's name and version."""
        return {}


def run_for_outputs(session: Any, feeds: Arrays) -> Arrays:
    """Run an ONNX Runtime session, and return all its outputs by name.

    An input that the model has lost is not fed, and shows in the results if it mattered.
    """
    ports = (*session.get_inputs(), *session.get_overridable_initializers())
    taken = {port.name: feeds[port.name] for port in ports if port.name in feeds}
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, run_session(session, names, taken), strict=True))


def run_unoptimised(model: Any, feeds: Arrays) -> Arrays:
    """Run a ModelProto on ONNX Runtime with its optimizers off."""
    return run_for_outputs(open_session(model.SerializeToString()), feeds)


def save_snapshot(model: Any, folder: str) -> str:
    """Write a ModelProto to a new file in `folder`, and return its path."""
    with tempfile.NamedTemporaryFile(suffix=".onnx", dir=folder, delete=False) as file:
        file.write(model.SerializeToString())
    return file.name


# The end of the `repro` of a compiler that only optimises.
REPRO_RUN_ON_ORT = """
    try:
        import onnxruntime as ort
    except ImportError:  # onnx's own kernels are slower, and wrong for a few ops
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(model)
        return dict(zip(evaluator.output_names, evaluator.run(None, feeds)))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds)))
"""
