"""What goes into a report, whatever its format: the answers, and the trace that they are about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from graphscope.base.errors import GraphscopeError
from graphscope.base.progress import progress_stage
from graphscope.explain.answer import Question, answer_why
from graphscope.explain.attention import is_of_transformer_optimiser
from graphscope.external.inferred_trace import TraceBuilder, trace_differences
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.precision.plots import plot_error_by_depth
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.sources import Request, load
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings
from graphscope.verification.script_check import NotChecked, ScriptVerification, refuse_for_script
from graphscope.verification.setup import Against
from graphscope.verification.suspects.saved_tensors import holds_tensors

VERDICT_TITLE = "Are the results right?"
_PLOT_CELLS = 80


class ReportSubject(NamedTuple):
    """What a report is about."""

    request: Request
    inputs: Sequence[InputSpec] = ()
    against: Against = None


@dataclass
class Content:
    """A trace, and the answers about it, each with its title."""

    trace: Trace
    answers: list[tuple[str, Page]] = field(default_factory=list)
    has_finding: bool = False
    wrong_ops: Collection[int] = ()  # by id in the trace's first graph
    wrong_step: int | None = None


def gather(
    subject: ReportSubject,
    settings: VerifySettings,
    on_trace: Callable[[Trace], object],
) -> Content:
    """Compile, verify and explain. `on_trace` is given the trace as soon as there is one."""
    request = subject.request
    if request.is_script:
        return _gather_for_script(subject, settings, on_trace)
    with request.sharing_provider():
        content = Content(_trace_of(subject))
        on_trace(content.trace)
        if content.trace.error is not None:
            (page := Page()).paragraph(content.trace.error, lead=Span("✗ ", "bad!"))
            content.answers.append(("The compilation failed", page))
        with progress_stage("verifying"):
            _add_verdict(content, subject, settings)
        with progress_stage("explaining the islands"):
            _add_causes(content, subject)
    return content


def _gather_for_script(
    subject: ReportSubject,
    settings: VerifySettings,
    on_trace: Callable[[Trace], object],
) -> Content:
    """The content for a script, which is run once. It shows the wrong graph, if one is."""
    given = {
        "--inputs": subject.inputs,
        "--against": subject.against,
        "A tolerance": settings != VerifySettings(),
    }
    refuse_for_script(name for name, value in given.items() if value)
    job, page = ScriptVerification(subject.request), Page()
    try:
        job.run()
    except NotChecked as error:
        page.paragraph(str(error), "changed")
    else:
        job.explain(page)
    content = Content(job.trace, [(VERDICT_TITLE, page)], job.wrong is not None)
    content.wrong_step = job.step.number if job.step else None
    on_trace(content.trace)
    _add_causes(content, subject)
    return content


def _trace_of(subject: ReportSubject) -> Trace:
    """The request's trace, or the differences to a second model. Saved tensors give no steps."""
    request, _, against = subject
    if against is None or request.is_trace:
        return request.trace()
    other = against if isinstance(against, Graph) else None
    if isinstance(against, str) and not holds_tensors(against):
        with suppress(GraphscopeError):  # which the verdict is about
            other = load(against)
    if other is not None:
        return trace_differences(request.graph(), other, Path(other.source.name).name)
    return TraceBuilder(request.graph()).finish()


def _add_verdict(content: Content, subject: ReportSubject, settings: VerifySettings) -> None:
    """Verify, and add the verdict; or, unless an option asks for one, why there is none."""
    request, page = subject.request, Page()
    is_wanted = subject.against is not None or settings != VerifySettings()
    try:
        if not is_wanted and (request.is_trace or request.provider_log):
            raise GraphscopeError(
                "it takes a model and its compiler to run, and this is a record of them."
            )
        with Verification(request, subject.inputs, subject.against, settings, content.trace) as job:
            job.run(needs_conversion=settings.tolerance is not None)
            _explain_job(page, job)
    except GraphscopeError as error:
        if is_wanted or subject.inputs:
            raise
        page.paragraph(f"The results were not checked: {error}", "changed")
    else:
        if finding := job.finding:
            names = {op.name for op in finding.ops}
            content.wrong_ops = [op.id for op in content.trace.first.ops() if op.name in names]
            content.has_finding, content.wrong_step = (
                True,
                finding.step.number if finding.step else None,
            )
    content.answers.append((VERDICT_TITLE, page))


def _explain_job(page: Page, job: Verification) -> None:
    """Write a verdict, with a conversion's plot, and with no path of this machine."""
    job.suspect.title = Path(job.suspect.title).name if job.against else job.suspect.title
    if job.conversion is None or job.conversion.verdict.analysis.unaligned or not job.finding:
        return job.explain(page)
    verdict = replace(job.conversion.verdict, title=Path(job.conversion.verdict.title).name)
    verdict.explain(page, lambda: plot_error_by_depth(page, verdict.analysis, _PLOT_CELLS))


def _add_causes(content: Content, subject: ReportSubject) -> None:
    """Add the answer of `why`, if the trace has more than one island or is about attention."""
    trace = content.trace
    if is_of_script(trace):
        page = answer_why(subject.request, trace, Question()).page
        return content.answers.append(("Why these graphs and kernels?", page))
    is_about_attention = is_of_transformer_optimiser(trace)
    islands = len(IslandModel(trace.at("end")).islands)
    is_cut = islands > 1 or (islands and subject.request.uses_provider)
    if subject.against is None and (is_about_attention or is_cut):
        page = answer_why(subject.request, trace, Question(), subject.inputs, offers_fix=False).page
        content.answers.append(
            ("Is attention fused?" if is_about_attention else "Why is it cut?", page)
        )
