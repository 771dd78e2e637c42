"""What the TUI shows of two models' results, above all if one is the other's conversion."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.draw.scene.overlay import Overlay
from graphscope.ir.records import Op
from graphscope.numerics.tensor_page import explain_tensor
from graphscope.numerics.tolerance import Tolerance
from graphscope.precision.analysis import ConversionAnalysis
from graphscope.precision.conversions import detect_conversion
from graphscope.precision.plots import errors_so_far, plot_against_range, plot_error_by_depth
from graphscope.precision.verdict import percent
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings


def is_conversion(request: Request, trace: Trace) -> bool:
    """Whether a trace leads from a model to its float16, bfloat16 or quantised twin."""
    with suppress(GraphscopeError):
        return request.other is not None and bool(detect_conversion(trace.first, trace.at("end")))
    return False


class PairResults:
    """The verdict on the second model of a pair, and the views of it."""

    def __init__(self, request: Request, trace: Trace, inputs: Sequence[str]) -> None:
        self._request, self._inputs = request, inputs
        self._ids = {op.name: op.id for op in trace.first.ops()}

    @cached_property
    def _job(self) -> Verification:
        request = replace(self._request, other=None)
        with Verification(request, self._inputs, self._request.other, VerifySettings()) as job:
            job.run()
        return job

    @cached_property
    def analysis(self) -> ConversionAnalysis | None:
        """The analysis, if the second model is a conversion that can be aligned with the first."""
        with suppress(GraphscopeError):
            if (check := self._job.conversion) and check.verdict.analysis.candidates:
                return check.verdict.analysis
        return None

    def explain(self, page: Page, width: int) -> None:
        """Write the verdict, with the plot of error against depth after a conversion's culprit."""
        if (analysis := self.analysis) is None or self._job.conversion is None:
            return self._job.explain(page)
        self._job.conversion.verdict.explain(
            page, lambda: plot_error_by_depth(page, analysis, width)
        )

    def overlay(self, analysis: ConversionAnalysis, *, is_cumulative: bool) -> Overlay:
        """Each op's error so far; or else the error that it adds, on the original's operands."""
        added = {each.op.id: each.local_error for each in analysis.candidates}
        graph, errors = analysis.original.graph, errors_so_far(analysis) if is_cumulative else added
        names = {key: graph.op(key).name for key in errors}
        amounts = {
            self._ids[names[k]]: min(e, 9.9) for k, e in errors.items() if names[k] in self._ids
        }
        culprit = self._ids.get(analysis.culprit.op.name) if analysis.culprit else None
        title = "error so far" if is_cumulative else "error that each op adds"
        return Overlay(title, "error", amounts, first_wrong=[culprit] if culprit else [])

    def explain_tensor(
        self, page: Page, analysis: ConversionAnalysis, op: Op, port: int, width: int
    ) -> None:
        """Describe one of the first model's tensors, against the range that the second gives it."""
        pair, graph = analysis.pair, analysis.original.graph
        op = graph.op(op.name)
        value = [each for each in (*op.outputs, *op.inputs) if each is not None][port]
        data = pair.original.data(value, pair.first.data)
        error = errors_so_far(analysis).get(graph.producer(value).id)
        twin = "as shown" + ("" if error is None else f"; its twin is off by {percent(error)}")
        explain_tensor(page, data, twin, Tolerance(0))
        if isinstance(data, np.ndarray):
            plot_against_range(page, analysis, op, value, width)
