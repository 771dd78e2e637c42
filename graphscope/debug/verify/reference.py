"""What the untouched model gives, and the judging of other results against that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from graphscope.compiler.driver import compile
from graphscope.compiler.program import Program
from graphscope.debug.verify.compare import (
    Difference,
    Tolerance,
    compare,
    compare_detections,
    is_float,
    scale_of,
)
from graphscope.foreign.process import ToolFailed
from graphscope.ir.errors import GraphscopeError, WeightsError, one_line
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT
from graphscope.ir.tensor import Tensor
from graphscope.ops.batches import detector_of
from graphscope.ops.schema import is_random
from graphscope.plugin import Plugin

Feeds = Mapping[str, Any]
# By the narrowest type that is computed in: the default rtol, and the size of one rounding.
_ROUNDING = {"bfloat16": (1e-1, 2**-8), "float16": (1e-2, 2**-11), "float32": (1e-4, 2**-23)}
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
        typed = self.program.graph
        ops = (op for op in typed.ops() if op.kind not in ("Cast", "CastLike"))
        used = {typed.value(v).dtype for op in ops for v in op.outputs if v is not None}
        narrowest = next(each for each in _ROUNDING if each in {*used, standard.precision})
        rtol, self.rounding = _ROUNDING[narrowest]
        rtol = rtol if standard.rtol is None else standard.rtol
        self.tolerance = Tolerance(rtol, standard.atol)

    def on(self, feeds: Feeds) -> Expectation:
        return Expectation(self, feeds, self.program.run(feeds))


def plain_program(graph: Graph, standard: Standard) -> Program:
    plugins = [Plugin(api=1, kernels=each.kernels) for each in standard.plugins]
    return compile(graph, plugins=plugins, disable=["simplify", "lower"])


class Expectation:
    def __init__(self, reference: Reference, feeds: Feeds, outputs: dict[str, Any]) -> None:
        self.reference, self.feeds, self.outputs = reference, feeds, outputs
        self.graph = graph = reference.graph
        self._detectors = {op.name: detector_of(graph, op) for op in graph.outputs()}

    def judge(self, run: Callable[[], Mapping[str, Any]]) -> Difference | None:
        """A failure is a result too. Of several wrong outputs, the first that is plainly so."""
        try:
            actual = run()
        except ToolFailed as failure:
            return Difference("crash" if failure.crashed else "error", str(failure))
        except WeightsError:
            raise
        except GraphscopeError as error:
            return Difference("error", one_line(error).removeprefix(f"{self.graph._source.name}: "))
        found = [each for name in self.outputs if (each := self._difference(name, actual))]
        return min(found, key=lambda each: (each.amplified, each.symptom == "values"), default=None)

    def _difference(self, name: str, actual: Mapping[str, Any]) -> Difference | None:
        if name not in actual:
            return Difference("error", f"the output {name!r} is missing", name)
        expected, reference = self.outputs[name], self.reference
        if detector := self._detectors[name]:
            threshold = detector.attr("confidence_threshold", 0)
            return compare_detections(name, actual[name], expected, reference.tolerance, threshold)
        found = compare(name, actual[name], expected, reference.tolerance)
        if found is not None and name in self.random:
            return compare(name, actual[name], expected, None) if self.random[name] else None
        asked = (reference.standard.rtol, reference.standard.atol) != (None, None)
        if found is None or found.max_abs_error is None or asked:
            return found
        if found.max_abs_error > _DEPTH * self._noise.get(name, 0):
            return found
        smooth = isinstance(expected, np.ndarray) and is_float(expected)
        limit = 100 * reference.tolerance.rtol * max(scale_of(expected), 0.01) if smooth else 0
        return None if found.max_abs_error <= limit else replace(found, amplified=True)

    @cached_property
    def random(self) -> dict[str, bool]:
        """The outputs that differ from draw to draw, each with whether its shape stays."""
        graph = self.graph._copy()
        drawing = [op for op in graph.ops() if is_random(graph, op)]
        for op in drawing:  # no two runtimes draw the same from one seed
            attrs = {name: value for name, value in op.attrs.items() if name != "seed"}
            graph._write("op", op.id, replace(op, attrs=MappingProxyType(attrs)))
        found: dict[str, bool] = {}
        for _ in range(_DRAWS if drawing else 0):
            for name, each in self._moved(graph, self.feeds).items():
                found[name] = found.get(name, True) and each.symptom == "values"
        return found

    @cached_property
    def _noise(self) -> dict[str, float]:
        """How far each output moves when the inputs and weights are off by a rounding. This grows
        with depth, and with all else in the model that amplifies."""
        random, graph, rounding = (
            np.random.RandomState(0),
            self.graph._copy(),
            self.reference.rounding,
        )

        def nudged(data: Any) -> Any:
            if not isinstance(data, np.ndarray) or not is_float(data):
                return data
            factors = 1 + 2 * rounding * random.randint(-1, 2, data.shape, np.int8).astype("f")
            return np.asarray(data * factors, data.dtype)

        for op in graph._all_nodes():
            # Short ones are settings, such as a Resize's scales, that no compiler rounds.
            if op.is_a(CONSTANT) and (tensor := op.attrs["value"]).size > 8:
                attrs = MappingProxyType({"value": Tensor.of(nudged(tensor.array()))})
                graph._write("op", op.id, replace(op, attrs=attrs))
        moved = self._moved(graph, {name: nudged(data) for name, data in self.feeds.items()})
        errors = {name: each.max_abs_error or 0 for name, each in moved.items()}
        return {name: error for name, error in errors.items() if error < np.inf}

    def _moved(self, graph: Graph, feeds: Feeds) -> dict[str, Difference]:
        try:
            outputs = plain_program(graph, self.reference.standard).run(feeds)
        except GraphscopeError:
            return {}
        found = (compare(k, outputs[k], y, Tolerance(0, 0)) for k, y in self.outputs.items())
        return {str(each.output): each for each in found if each}
