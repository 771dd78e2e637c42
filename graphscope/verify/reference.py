"""Running the untouched model, and judging other results against its outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.external.compiler_process import ExternalCompilerFailed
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
    typical_magnitude,
)
from graphscope.numerics.untouched import compile_unoptimised
from graphscope.ops.runtime.batches import find_detection_output
from graphscope.ops.schema import is_random
from graphscope.plugin import Plugin

_NOISE_FACTOR = 16  # how many times the measured effect of rounding is still put down to rounding
_RANDOM_RUNS = 6  # to see which outputs a model's random ops reach


@dataclass(frozen=True)
class VerifySettings:
    """The tolerances for a comparison, and the plugins that the reference needs to run."""

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float32"  # in which the suspect is allowed to compute
    plugins: Sequence[Plugin] = ()  # only their kernels are used


class Reference:
    """A model compiled with no optimisation, to run on ONNX Runtime or else on numpy."""

    def __init__(self, graph: Graph, settings: VerifySettings) -> None:
        self.graph, self.settings = graph, settings
        self.program = compile_unoptimised(graph, settings.plugins)
        self.precisions = _output_precisions(self.program.graph, settings.precision)

    def tolerance(self, output: str) -> Tolerance:
        """Return an output's tolerance: the user's, or else the default for its precision."""
        rtol, usual = self.settings.rtol, DEFAULT_RTOL[self.precisions[output]]
        return Tolerance(usual if rtol is None else rtol, self.settings.atol)

    def run(self, feeds: Feeds) -> ReferenceRun:
        return ReferenceRun(self, feeds, self.program.run(feeds))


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
    return probe(graph, values, feeds, lambda part: compile_unoptimised(part, settings.plugins))


class ReferenceRun:
    """The reference's outputs for one set of inputs, against which other results are judged."""

    def __init__(self, reference: Reference, feeds: Feeds, outputs: dict[str, Any]) -> None:
        self.reference, self.feeds, self.outputs = reference, feeds, outputs
        self.graph = graph = reference.graph
        self._detectors = {op.name: find_detection_output(graph, op) for op in graph.outputs()}
        self.ignored_outputs: set[str] = set()  # outputs for which these inputs make no sense
        self._perturbed: dict[str, dict[str, Any]] = {}

    def judge(
        self, run: Callable[[], dict[str, Any]], only: str | None = None
    ) -> Difference | None:
        """Call `run`, and return how its outputs differ from the reference's, if they do.

        A failure to run is a difference too. Of several wrong outputs, one with a wrong type comes
        first and amplified rounding last. `only` limits the comparison to one output.
        """
        try:
            actual = run()
        except ExternalCompilerFailed as failure:
            return Difference(failure.symptom, str(failure))
        except WeightsError:
            raise
        except GraphscopeError as error:
            return Difference(
                "error", brief_error(error).removeprefix(f"{self.graph.source.name}: ")
            )
        names = [only] if only and only in self.outputs else list(self.outputs)
        names = [name for name in names if name not in self.ignored_outputs]
        found = [each for name in names if (each := self._compare_output(name, actual))]
        return min(found, key=lambda d: (d.ill_conditioned, d.symptom == "values"), default=None)

    def _compare_output(self, name: str, actual: Mapping[str, Any]) -> Difference | None:
        """Compare one output, allowing for detections' order, random ops and rounding."""
        if name not in actual:
            others = ", ".join(repr(each) for each in actual if each not in self.outputs)
            text = f"the output {name!r} is missing" + (others and f"; it has {others}")
            return Difference("error", text, name)
        expected, settings = self.outputs[name], self.reference.settings
        tolerance = self.reference.tolerance(name)
        if detector := self._detectors[name]:
            threshold = detector.attr("confidence_threshold", 0)
            return compare_detections(name, actual[name], expected, tolerance, threshold)
        found = compare(name, actual[name], expected, tolerance)
        if found is not None and name in self.random_outputs:
            if is_finite(expected) and not is_finite(actual[name]):
                return found
            has_fixed_shape = self.random_outputs[name]
            return compare(name, actual[name], expected, None) if has_fixed_shape else None
        is_default = settings.rtol is None and settings.atol is None
        if found is None or found.max_abs_error is None or not is_default:
            return found
        return self._discount_rounding(found, name)

    def _discount_rounding(self, found: Difference, name: str) -> Difference | None:
        """Drop a difference that rounding explains, or mark it as amplified rounding.

        The measure is how far the output moves when the inputs and weights are off by one rounding.
        That grows with depth, and with all else in the model that amplifies.
        """
        expected, precision = self.outputs[name], self.reference.precisions[name]
        if precision not in self._perturbed:
            self._perturbed[precision] = self._run_perturbed(ROUNDING_ERROR[precision])
        perturbed, error = self._perturbed[precision].get(name, expected), found.max_abs_error or 0
        noise = compare(name, perturbed, expected, Tolerance(0, 0))
        if noise is None or not error <= _NOISE_FACTOR * (noise.max_abs_error or 0) < np.inf:
            return found
        tolerance = self.reference.tolerance(name)
        is_continuous = isinstance(expected, np.ndarray) and is_float(expected)
        if is_continuous and error <= 100 * tolerance.rtol * max(typical_magnitude(expected), 0.01):
            return None
        visible = compare(name, perturbed, expected, tolerance)
        limit = _NOISE_FACTOR * visible.count if visible else 0
        return replace(found, ill_conditioned=found.count <= limit)

    @cached_property
    def random_outputs(self) -> dict[str, bool]:
        """The outputs that differ from run to run, each with whether its shape stays fixed."""
        graph = self.graph.copy()
        random_ops = [op for op in graph.ops() if is_random(graph, op)]
        for op in random_ops:  # no two runtimes draw the same from one seed
            attrs = {name: value for name, value in op.attrs.items() if name != "seed"}
            graph.store.write("op", op.id, replace(op, attrs=MappingProxyType(attrs)))
        found: dict[str, bool] = {}
        for _ in range(_RANDOM_RUNS if random_ops else 0):
            drawn = self._try_run(graph, self.feeds)
            for name, expected in self.outputs.items():
                if each := compare(name, drawn.get(name, expected), expected, Tolerance(0, 0)):
                    found[name] = found.get(name, True) and each.symptom == "values"
        return found

    def _run_perturbed(self, rounding: float) -> dict[str, Any]:
        """Run the reference with its float inputs and weights each off by about `rounding`."""
        random, graph = np.random.RandomState(0), self.graph.copy()

        def perturbed(data: Any) -> Any:
            if not isinstance(data, np.ndarray) or not is_float(data):
                return data
            factors = 1 + 2 * rounding * random.randint(-1, 2, data.shape, np.int8).astype("f")
            return np.asarray(data * factors, data.dtype)

        for op in self.graph.all_nodes():
            # Short ones are parameters, such as a Resize's scales, that no compiler rounds.
            if op.is_a(CONSTANT) and (tensor := op.attrs["value"]).size > 8:
                attrs = MappingProxyType({"value": Tensor.of(perturbed(tensor.array()))})
                graph.store.write("op", op.id, replace(op, attrs=attrs))
        return self._try_run(graph, {name: perturbed(data) for name, data in self.feeds.items()})

    def _try_run(self, graph: Graph, feeds: Feeds) -> dict[str, Any]:
        """Run `graph` unoptimised, and return no outputs if it fails."""
        try:
            return compile_unoptimised(graph, self.reference.settings.plugins).run(feeds)
        except GraphscopeError:
            return {}
