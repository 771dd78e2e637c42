"""Running the untouched model, and judging other results against its outputs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.base.errors import GraphscopeError, TimeLimitError, WeightsError, brief_error
from graphscope.external.compiler_process import ExternalCompilerFailed, RenamedResults
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds, probe
from graphscope.numerics.tolerance import (
    DEFAULT_RTOL,
    Difference,
    Tolerance,
    compare,
    compare_detections,
    is_finite,
)
from graphscope.numerics.untouched import compile_unoptimised
from graphscope.ops.runtime.batches import find_detection_output
from graphscope.plugin import Plugin
from graphscope.process.time_limit import time_limit
from graphscope.verification.leeway import Leeway
from graphscope.verification.rounding import Rounding

# A loaded model, from inputs to outputs. It loads on its first call, since that too may fail.
ModelRun: TypeAlias = Callable[[Feeds], Mapping[str, Any]]


class RunFailed(Exception):
    """A suspect gives no outputs, for a reason that is a difference already."""

    def __init__(self, difference: Difference) -> None:
        super().__init__(difference.text)
        self.difference = difference


@dataclass(frozen=True)
class VerifySettings:
    """How results are compared, and what the reference needs to run."""

    rtol: float | None = None
    atol: float | None = None
    tolerance: float | None = None  # the relative L2 error that a conversion's outputs may have
    precision: str = "float32"  # in which the suspect is allowed to compute
    plugins: Sequence[Plugin] = ()  # only their kernels are used
    keeps_types: bool = True  # if not, the suspect's results are cast and reshaped first
    distrusted: frozenset[str] = frozenset()  # kinds of op that ONNX Runtime got wrong
    timeout: float | None = None  # seconds, for each run in this process


class Reference:
    """A model compiled with no optimisation, to run on ONNX Runtime or else on numpy."""

    def __init__(self, graph: Graph, settings: VerifySettings) -> None:
        self.graph, self.settings = graph, settings
        self.program = compile_unoptimised(graph, settings.plugins, settings.distrusted)
        self.longest_run = 0.0  # seconds
        self.precisions = _output_precisions(self.program.graph, settings.precision)

    @cached_property
    def ops(self) -> OpByOp:
        """The same model, to run one op at a time."""
        return OpByOp(self.program.graph, self.settings.plugins, self.settings.distrusted)

    @property
    def needs_numpy(self) -> bool:
        """Whether the model has an op that ONNX Runtime lacks, or cannot be trusted with."""
        return any(island.backend != ONNXRUNTIME.name for island in self.program.islands)

    def tolerance(self, output: str) -> Tolerance:
        """Return an output's tolerance: the user's, or else the default for its precision."""
        rtol, usual = self.settings.rtol, DEFAULT_RTOL[self.precisions[output]]
        return Tolerance(usual if rtol is None else rtol, self.settings.atol)

    def run(self, feeds: Feeds) -> ReferenceRun:
        with time_limit(self.settings.timeout, f"{self.graph.source.name}, unoptimised"):
            started = time.monotonic()
            run = ReferenceRun(self, feeds, self.program.run(feeds))
        self.longest_run = max(self.longest_run, time.monotonic() - started)
        return run

    def distrusting(self, kinds: Iterable[str]) -> Reference:
        """A reference that computes ops of these kinds on numpy too."""
        distrusted = self.settings.distrusted | frozenset(kinds)
        return Reference(self.graph, replace(self.settings, distrusted=distrusted))


def _output_precisions(graph: Graph, widest: str) -> dict[str, str]:
    """Map each output to the narrowest float type computed upstream, at most `widest`."""
    order, narrowest = list(DEFAULT_RTOL), dict[int | None, int]()
    for op in graph.ops(ROOT):
        inner = graph.nested_nodes(op)
        ops = (each for each in (op, *inner) if each.kind not in ("Cast", "CastLike"))
        dtypes = {graph.value(v).dtype for each in ops for v in each.outputs if v is not None}
        ranks = [order.index(each) for each in order if each in {*dtypes, widest}]
        ranks += [narrowest[value] for value in op.inputs if value in narrowest]
        narrowest |= {value: min(ranks) for value in op.outputs if value is not None}
    results = {op.name: op.inputs[0] for op in graph.outputs()}
    return {name: order[narrowest.get(v, order.index(widest))] for name, v in results.items()}


def probe_reference(
    graph: Graph, values: Iterable[int], feeds: Feeds, settings: VerifySettings
) -> dict[int, Any]:
    """Return the data of `values` by id, as the hosts compute them with no optimisation."""
    plugins, distrusted = settings.plugins, settings.distrusted
    return probe(graph, values, feeds, lambda part: compile_unoptimised(part, plugins, distrusted))


class ReferenceRun:
    """The reference's outputs for one set of inputs, against which other results are judged."""

    def __init__(self, reference: Reference, feeds: Feeds, outputs: dict[str, Any]) -> None:
        self.reference, self.feeds, self.outputs = reference, feeds, outputs
        self.graph = graph = reference.graph
        self._detectors = {op.name: find_detection_output(graph, op) for op in graph.outputs()}
        self.earlier_feeds: Sequence[Feeds] = ()  # what a suspect must run first, for its fault
        self.ignored: dict[str, Any] = {}  # by output, a mask of what these inputs make senseless
        self.excused: dict[str, str] = {}  # by output, what is open about it where it differed
        self.rounded: dict[str, Difference] = {}  # the differences that were put down to rounding

    @cached_property
    def leeway(self) -> Leeway:
        """What a right runtime is free to give otherwise."""
        return Leeway(self.reference.ops, self.feeds, self.outputs)

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding(self.reference.ops, self.feeds, self.reference.settings.precision)

    def judge(self, run: ModelRun, only: str | None = None) -> Difference | None:
        """Run a model on these inputs, and return how its outputs differ from the reference's.

        A failure to run is a difference too. Of several wrong outputs, one with a wrong type comes
        first, and else the most wrong. `only` limits the comparison to one output.
        """
        try:
            for feeds in (*self.earlier_feeds, self.feeds):
                actual = run(feeds)
        except ExternalCompilerFailed as failure:
            return Difference(failure.symptom, str(failure), pass_name=failure.pass_name)
        except RunFailed as failure:
            return failure.difference
        except WeightsError:
            raise
        except GraphscopeError as error:
            text = brief_error(error).removeprefix(f"{self.graph.source.name}: ")
            return Difference("hang" if isinstance(error, TimeLimitError) else "error", text)
        names = [only] if only and only in self.outputs else list(self.outputs)
        found = [each for name in names if (each := self._compare_output(name, actual))]
        if not found and isinstance(actual, RenamedResults):
            return Difference("error", actual.complaint)
        return min(found, key=lambda d: (d.symptom == "values", -d.relative_error), default=None)

    def _compare_output(self, name: str, results: Mapping[str, Any]) -> Difference | None:
        """Compare one output, allowing for what the specification leaves open, and for rounding."""
        if self.ignored.get(name) is True:
            return None
        if name not in results:
            others = ", ".join(repr(each) for each in results if each not in self.outputs)
            text = f"the output {name!r} is missing" + (others and f"; it has {others}")
            return Difference("error", text, name)
        actual, expected, settings = results[name], self.outputs[name], self.reference.settings
        if not settings.keeps_types:
            actual = _cast_like(actual, np.asarray(expected))
        tolerance = self.reference.tolerance(name)
        if detector := self._detectors[name]:
            threshold = detector.attr("confidence_threshold", 0)
            return compare_detections(name, actual, expected, tolerance, threshold)
        if name in self.ignored and compare(name, actual, expected, None) is None:
            actual = np.where(self.ignored[name], expected, actual)
        found = compare(name, actual, expected, tolerance)
        if found is not None and name in self.leeway.random_outputs:
            if is_finite(expected) and not is_finite(actual):
                return found
            has_fixed_shape = self.leeway.random_outputs[name]
            return compare(name, actual, expected, None) if has_fixed_shape else None
        if found is not None and found.symptom == "values" and name in self.leeway.open_outputs:
            found = compare(name, self.leeway.settle(name, actual), expected, tolerance)
            self.excused[name] = self.leeway.open_outputs[name].reason
        is_default = settings.rtol is None and settings.atol is None
        if found is None or found.max_abs_error is None or not is_default:
            return found
        allowance = self._rounding.allowance(name, expected)
        found = replace(found, rounding=allowance.moved)
        if allowance.covers(found):
            self.rounded[name] = found
            return None
        return found


def _cast_like(data: Any, expected: Any) -> Any:
    """Give a result the expected dtype, and the expected shape if only axes of size 1 differ.

    OpenCV has only float matrices, and gives shape (4,) as (4, 1).
    """
    if not isinstance(data, np.ndarray):
        return data
    fits = np.squeeze(data).shape == np.squeeze(expected).shape
    return (data.reshape(expected.shape) if fits else data).astype(expected.dtype)
