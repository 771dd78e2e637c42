"""What an adapter gives."""

from __future__ import annotations

import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphscope.backends.onnxruntime import open_session, run_session


class Snapshot(NamedTuple):
    name: str  # of the pass after which it was taken; "" for the compiler's own first graph
    file: str | None = None  # ONNX or DOT; None if the pass changed nothing
    note: str = ""


class PassFailed(Exception):
    """Raised by `snapshots`, with the pass's name and what it said."""


class CannotStep(Exception):
    """This version does not offer what the adapter needs."""


class Compiler:
    name: str
    requirement: str  # for pip. Not an extra of ours, as the graphscope on PyPI is another project.
    tested: str  # the version that the adapter was written for
    has_kernels = False  # other than ONNX Runtime's, by which it is judged
    keeps_types = True  # if not, its results are cast and reshaped before they are judged
    reads: tuple[str, ...] = ()  # suffixes of the formats that it takes besides ONNX
    repro: str  # the source of `run(path, feeds)`, for a test that needs only this tool

    def start(self) -> str:
        """Import it, and give its version."""
        raise NotImplementedError

    def switches(self, model: str | None) -> dict[str, list[str]]:
        """The passes that can be disabled, each with its rules that can. Those known to change
        this model come first, in their order. `model` is None if it has killed the process."""
        return {}

    def run(
        self, model: str, feeds: Mapping[str, Any], outputs: Sequence[str], disabled: Sequence[str]
    ) -> dict[str, Any]:
        raise NotImplementedError

    def snapshots(self, model: str, folder: str) -> Iterator[Snapshot]:
        raise NotImplementedError


def cause_of_death(code: int) -> str:
    names = {-each.value: each.name for each in signal.Signals}
    return f"its process died with {names.get(code, f'exit code {code}')}"


def run_on(session: Any, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """An input that the model has lost is not fed, and shows in the results if it mattered."""
    ports = (*session.get_inputs(), *session.get_overridable_initializers())
    taken = {port.name: feeds[port.name] for port in ports if port.name in feeds}
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, run_session(session, names, taken), strict=True))


def run_unoptimised(model: Any, feeds: Mapping[str, Any]) -> dict[str, Any]:
    return run_on(open_session(model.SerializeToString()), feeds)


def saved(model: Any, folder: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".onnx", dir=folder, delete=False) as file:
        file.write(model.SerializeToString())
    return file.name


# The end of the `repro` of a tool that only optimises.
RUN_OPTIMISED = """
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
