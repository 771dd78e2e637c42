"""What the untouched model gives, and the judging of other results against that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, one_line
from graphscope.compiler.driver import compile
from graphscope.compiler.program import Program
from graphscope.external.compiler_process import ToolFailed
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, ROOT
from graphscope.ir.tensor import Tensor
from graphscope.numerics.probe import Feeds, probe
from graphscope.numerics.tolerance import (
    DEFAULT_RTOL,
    ROUNDING_ERROR,
    Difference,
    Tolerance,
    compare,
    compare_detections,
    is_finite,
    is_float,
    scale_of,
)
from graphscope.ops.runtime.batches import detector_of
from graphscope.ops.schema import is_random
from graphscope.plugin import Plugin

_DEPTH = 16  # how many times the measured effect of rounding is still put down to rounding
_DRAWS = 6  # of a model with random ops, to see which outputs they reach


@dataclass(frozen=True)
class Standard:
    """How strictly to judge."""

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float32"  # in which the suspect is allowed to compute
    plugins: Sequence[Plugin] = ()  # for their kernels


class Reference:
    """A model, run as it is: on ONNX Runtime with no optimisation, or else on numpy."""

    def __init__(self, graph: Graph, standard: Standard) -> None:
        self.graph, self.standard = graph, standard
        self.program = plain_program(graph, standard)
        self.precisions = _precisions(self.program.graph, standard.precision)

    def tolerance(self, output: str) -> Tolerance:
        rtol, usual = self.standard.rtol, DEFAULT_RTOL[self.precisions[output]]
        return Tolerance(usual if rtol is None else rtol, self.standard.atol)

    def on(self, feeds: Feeds) -> Expectation:
        return Expectation(self, feeds, self.program.run(feeds))


def _precisions(graph: Graph, least: str) -> dict[str, str]:
    """For each output, the narrowest type in which anything before it is computed."""
    order, narrowest = list(DEFAULT_RTOL), dict[int | None, int]()
    for op in graph.ops(ROOT):
        inner = (each for _, body in op.bodies for each in graph.all_nodes(body))
        ops = (each for each in (op, *inner) if each.kind not in ("Cast", "CastLike"))
        dtypes = {graph.value(v).dtype for each in ops for v in each.outputs if v is not None}
        ranks = [order.index(each) for each in order if each in {*dtypes, least}]
        ranks += [narrowest[value] for value in op.inputs if value in narrowest]
        narrowest |= {value: min(ranks) for value in op.outputs if value is not None}
    results = {op.name: op.inputs[0] for op in graph.outputs()}
    return {name: order[narrowest.get(v, order.index(least))] for name, v in results.items()}


def plain_program(graph: Graph, standard: Standard) -> Program:
    plugins = [Plugin(api=1, kernels=each.kernels) for each in standard.plugins]
    return compile(graph, plugins=plugins, disable=["simplify", "lower"])


def probe_reference(
    graph: Graph, values: Iterable[int], feeds: Feeds, standard: Standard
) -> dict[int, Any]:
    """Return the data of `values` by id, as the hosts compute them with no optimisation."""
    return probe(graph, values, feeds, lambda part: plain_program(part, standard))


class Expectation:
    def __init__(self, reference: Reference, feeds: Feeds, outputs: dict[str, Any]) -> None:
        self.reference, self.feeds, self.outputs = reference, feeds, outputs
        self.graph = graph = reference.graph
        self._detectors = {op.name: detector_of(graph, op) for op in graph.outputs()}
        self.unjudged: set[str] = set()  # outputs for which these inputs make no sense
        self._nudged: dict[str, dict[str, Any]] = {}

    def judge(
        self, run: Callable[[], Mapping[str, Any]], only: str | None = None
    ) -> Difference | None:
        """A failure is a result too. Of several wrong outputs, the first that is plainly so; or
        `only` the one that a search is following."""
        try:
            actual = run()
        except ToolFailed as failure:
            return Difference("crash" if failure.crashed else "error", str(failure))
        except WeightsError:
            raise
        except GraphscopeError as error:
            return Difference("error", one_line(error).removeprefix(f"{self.graph.source.name}: "))
        names = [only] if only and only in self.outputs else list(self.outputs)
        names = [name for name in names if name not in self.unjudged]
        found = [each for name in names if (each := self._difference(name, actual))]
        return min(found, key=lambda each: (each.amplified, each.symptom == "values"), default=None)

    def _difference(self, name: str, actual: Mapping[str, Any]) -> Difference | None:
        if name not in actual:
            others = ", ".join(repr(each) for each in actual if each not in self.outputs)
            text = f"the output {name!r} is missing" + (others and f"; it has {others}")
            return Difference("error", text, name)
        expected, standard = self.outputs[name], self.reference.standard
        tolerance = self.reference.tolerance(name)
        if detector := self._detectors[name]:
            threshold = detector.attr("confidence_threshold", 0)
            return compare_detections(name, actual[name], expected, tolerance, threshold)
        found = compare(name, actual[name], expected, tolerance)
        if found is not None and name in self.random:
            if is_finite(expected) and not is_finite(actual[name]):
                return found
            return compare(name, actual[name], expected, None) if self.random[name] else None
        is_default = standard.rtol is None and standard.atol is None
        if found is None or found.max_abs_error is None or not is_default:
            return found
        return self._unless_rounding(found, name)

    def _unless_rounding(self, found: Difference, name: str) -> Difference | None:
        """See how far the output moves when the inputs and weights are off by a rounding. That
        grows with depth, and with all else in the model that amplifies."""
        expected, precision = self.outputs[name], self.reference.precisions[name]
        if precision not in self._nudged:
            self._nudged[precision] = self._run_nudged(ROUNDING_ERROR[precision])
        nudged, error = self._nudged[precision].get(name, expected), found.max_abs_error or 0
        noise = compare(name, nudged, expected, Tolerance(0, 0))
        if noise is None or not error <= _DEPTH * (noise.max_abs_error or 0) < np.inf:
            return found
        tolerance = self.reference.tolerance(name)
        smooth = isinstance(expected, np.ndarray) and is_float(expected)
        if smooth and error <= 100 * tolerance.rtol * max(scale_of(expected), 0.01):
            return None
        visible = compare(name, nudged, expected, tolerance)
        return replace(found, amplified=found.count <= _DEPTH * (visible.count if visible else 0))

    @cached_property
    def random(self) -> dict[str, bool]:
        """The outputs that differ from draw to draw, each with whether its shape stays."""
        graph = self.graph.copy()
        drawing = [op for op in graph.ops() if is_random(graph, op)]
        for op in drawing:  # no two runtimes draw the same from one seed
            attrs = {name: value for name, value in op.attrs.items() if name != "seed"}
            graph.store.write("op", op.id, replace(op, attrs=MappingProxyType(attrs)))
        found: dict[str, bool] = {}
        for _ in range(_DRAWS if drawing else 0):
            drawn = self._run(graph, self.feeds)
            for name, expected in self.outputs.items():
                if each := compare(name, drawn.get(name, expected), expected, Tolerance(0, 0)):
                    found[name] = found.get(name, True) and each.symptom == "values"
        return found

    def _run_nudged(self, rounding: float) -> dict[str, Any]:
        random, graph = np.random.RandomState(0), self.graph.copy()

        def nudged(data: Any) -> Any:
            if not isinstance(data, np.ndarray) or not is_float(data):
                return data
            factors = 1 + 2 * rounding * random.randint(-1, 2, data.shape, np.int8).astype("f")
            return np.asarray(data * factors, data.dtype)

        for op in self.graph.all_nodes():
            # Short ones are settings, such as a Resize's scales, that no compiler rounds.
            if op.is_a(CONSTANT) and (tensor := op.attrs["value"]).size > 8:
                attrs = MappingProxyType({"value": Tensor.of(nudged(tensor.array()))})
                graph.store.write("op", op.id, replace(op, attrs=attrs))
        return self._run(graph, {name: nudged(data) for name, data in self.feeds.items()})

    def _run(self, graph: Graph, feeds: Feeds) -> dict[str, Any]:
        try:
            return plain_program(graph, self.reference.standard).run(feeds)
        except GraphscopeError:
            return {}
