"""Computes a trace's tensors at any step, and compares them with the untouched model's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.describe.ops import value_label
from graphscope.draw.scene.overlay import Overlay
from graphscope.ir.records import ROOT, Op
from graphscope.numerics import tensor_page
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.probe import Feeds, build_as_placed, probe
from graphscope.numerics.tolerance import (
    DEFAULT_RTOL,
    Tolerance,
    compare,
    relative_error,
    worst_index,
)
from graphscope.numerics.untouched import untouched_position, untouched_values
from graphscope.ops.dialects import require_model
from graphscope.ops.inference.symbols import BROADCASTING
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.sources import Request, converts_precision, runnable_graph
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.verification.input_sets import run_on_seeded_inputs
from graphscope.verification.reference import Reference, ReferenceRun
from graphscope.verification.setup import settings_for

_MAX_OPERANDS = 6
_WRONG_FROM = 10  # times the relative tolerance of one element, for the error of a whole tensor
_UNARY = frozenset(
    {"Abs", "Cast", "Clip", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "Identity"}
    | {"LeakyRelu", "Log", "Neg", "PRelu", "Reciprocal", "Relu", "Sigmoid", "Sqrt", "Tanh"}
)


class TraceValues:
    """The tensors of a request's trace, on the user's input files or else on seeded inputs."""

    def __init__(self, request: Request, trace: Trace, inputs: Sequence[str]) -> None:
        self._request, self._trace, self._inputs = request, trace, inputs
        self._start = untouched_position(trace)
        self._tolerance = Tolerance(
            DEFAULT_RTOL["float16" if converts_precision(trace) else "float32"]
        )
        self._probe = lru_cache(maxsize=8)(self._run_probe)

    @cached_property
    def baseline(self) -> ReferenceRun:
        """The untouched model's run."""
        reference = Reference(self._trace.at(self._start), settings_for(self._request))
        return reference.run(self.feeds) if self._inputs else run_on_seeded_inputs(reference)[0]

    @cached_property
    def feeds(self) -> Feeds:
        """The inputs for the untouched model and every later step."""
        if not self._inputs:
            with suppress(GraphscopeError):  # what comes before a failing op can still be shown
                return self.baseline.feeds
        return self._make_feeds(self._start)

    def feeds_at(self, position: int) -> Feeds:
        """The inputs for the graph at a step. Before --shape and --uint8 it takes other ones."""
        return self._make_feeds(position) if position < self._start else self.feeds

    def explain(
        self,
        page: Page,
        position: int,
        op: Op,
        port: int,
        plane: int | None,
        plot_errors: bool,
        width: int,
    ) -> dict[str, int]:
        """Describe one of an op's results or, counting on, of its operands; return the slice shown.

        Without a `plane`, that is the slice with the worst element.
        """
        value = [each for each in (*op.outputs, *op.inputs) if each is not None][port]
        array, expected = self._with_originals(position, [value])[value]
        errors = tensor_page.explain_tensor(page, array, expected, self._tolerance)
        if errors is not None and compare("", array, expected.astype(array.dtype), self._tolerance):
            index = worst_index(array, expected)
            plane = tensor_page.slice_holding(array, index) if plane is None else plane
            if value in op.outputs:
                self._explain_operands(page, position, op, array, index)
        plotted = (errors, "error") if plot_errors and errors is not None else (array, "value")
        tensor_page.plot_tensor(page, plotted[0], plane or 0, plotted[1], width)
        return {"planes": tensor_page.slice_count(array), "plane": plane or 0}

    def error_overlay(self, position: int) -> Overlay:
        """The relative error of each op's results, where the untouched model has the same ones."""
        ops = self._trace.at(position).ops(ROOT)
        found = self._with_originals(
            position, [v for op in ops for v in op.outputs if v is not None]
        )
        errors: dict[int, float] = {}
        for op in ops:
            pairs = [
                found[v] for v in op.outputs if v in found and not isinstance(found[v][1], str)
            ]
            if pairs:
                errors[op.id] = min(
                    max(relative_error(*pair) for pair in pairs), np.finfo(float).max
                )
        wrong = [key for key, error in errors.items() if error > _WRONG_FROM * self._tolerance.rtol]
        return Overlay(f"error at step {position:,}", "error", errors, first_wrong=wrong[:1])

    def _explain_operands(
        self, page: Page, position: int, op: Op, result: Any, index: tuple[int, ...]
    ) -> None:
        graph, values = (
            self._trace.at(position),
            [v for v in op.inputs if v is not None][:_MAX_OPERANDS],
        )
        found = self._with_originals(position, values)
        operands = [(value_label(graph, value), *found[value]) for value in values]
        is_elementwise = op.kind in BROADCASTING | _UNARY
        tensor_page.explain_operands(
            page, result, index, operands, self._tolerance, is_elementwise=is_elementwise
        )

    def _with_originals(self, position: int, values: Iterable[int]) -> dict[int, tuple[Any, Any]]:
        """Each value's data, with the untouched model's or a sentence on why there is none."""
        arrays = self._probe(position, tuple(values))
        if position <= self._start:
            return {value: (data, "this is the untouched model") for value, data in arrays.items()}
        originals = untouched_values(self._trace, position)
        expected = self._probe(self._start, tuple(originals[v] for v in arrays if v in originals))
        missing = "the untouched model has no matching value"
        return {
            v: (data, expected.get(originals.get(v, -1), missing)) for v, data in arrays.items()
        }

    def _make_feeds(self, position: int) -> Feeds:
        graph, files = self._trace.at(position), self._inputs
        return read_feeds_widening_uint8(graph, files) if files else seeded_feeds(graph)

    def _run_probe(self, position: int, values: tuple[int, ...]) -> dict[int, Any]:
        """Compute values at a position, on the backends that their ops have by then."""
        graph = runnable_graph(self._trace, position)
        require_model(graph)
        feeds = {} if all(map(graph.constant, values)) else self.feeds_at(position)
        build = partial(build_as_placed, graph, self._request.backends_for(self._trace))
        return probe(graph, values, feeds, build)
