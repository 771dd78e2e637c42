"""The answer of `why`, whichever question it is asked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphscope.base.errors import GraphscopeError
from graphscope.explain.attention import AttentionAnswer, is_of_transformer_optimiser
from graphscope.explain.kernels import KernelAnswer
from graphscope.explain.model_answer import PartitionAnswer
from graphscope.explain.questions import Report, why_apart, why_op
from graphscope.request.command_line import command_for, is_spellable
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script


class Question(NamedTuple):
    """What `why` is asked about: the model, one op, a rule at that op, or two ops."""

    op: str | None = None
    other: str | None = None
    rule: str | None = None

    def check(self) -> None:
        """Raise if the parts do not go together."""
        if self.op is None and self.other is not None:
            raise GraphscopeError("`other` is the second of two ops, so give `op` too.")
        if self.rule is not None and (self.op is None or self.other is not None):
            raise GraphscopeError(
                "--rule asks about one op, as in `why MODEL conv3 --rule conv-bn`."
            )


class WhyAnswer(NamedTuple):
    """An answer as a page, and a function that gives it as JSON data."""

    page: Page
    report: Report
    partition: PartitionAnswer | None = None  # if it is about the model's islands


def answer_why(
    request: Request,
    trace: Trace,
    question: Question,
    inputs: Sequence[InputSpec] = (),
    *,
    page: Page | None = None,
    offers_fix: bool = True,
) -> WhyAnswer:
    """Answer a question about a request's trace. `offers_fix` adds the command for --fix."""
    page = Page(list_limit=20) if page is None else page
    if question.op is not None and question.other is not None:
        return WhyAnswer(page, why_apart(page, request, trace, question.op, question.other))
    if question.op is not None:
        return WhyAnswer(page, why_op(page, request, trace, question.op, question.rule))
    if is_of_script(trace):
        (kernels := KernelAnswer(request, trace)).explain(page)
        return WhyAnswer(page, kernels.report)
    if is_of_transformer_optimiser(trace):
        (attention := AttentionAnswer(request, trace)).explain(page)
        return WhyAnswer(page, attention.report)
    partition, command = PartitionAnswer(request, trace, inputs), ""
    if offers_fix and is_spellable(request, inputs):
        words = (word for spec in inputs for word in ("--inputs", str(spec)))
        command = command_for(request, "why", *words, "--fix", "fixed.onnx")
    partition.explain(page, command)
    return WhyAnswer(page, partition.report, partition)
