"""The child process that answers the TUI's slow questions, with the command line's code.

A recording carries no weights, so it compiles the request for itself; but another compiler's trace
it loads from where the recording saved it.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.base.progress import progress_to
from graphscope.base.wording import plural, printable
from graphscope.compiler.program import Program
from graphscope.describe.ops import list_changes, list_changes_by_module
from graphscope.describe.steps import explain_other_changes
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.overlay import Overlay
from graphscope.explain import questions as why
from graphscope.explain.answer import Question, answer_why
from graphscope.explain.outcome import CompileSummary
from graphscope.explain.pages.outcomes import compare_compilations
from graphscope.external.inductor.summary import ScriptSummary
from graphscope.formats.onnx.torch_metadata import exported_path
from graphscope.ir.facts import SourceModule
from graphscope.ir.records import Op
from graphscope.ops.dialects import require_model
from graphscope.precision.analysis import ConversionAnalysis
from graphscope.request.inputs.matching import binding_for, possible_input_files
from graphscope.request.output_files import flatten_outputs
from graphscope.request.sources import Request, runnable_graph
from graphscope.rewrite.failures import describe_error
from graphscope.run.page import explain_run
from graphscope.run.profile import profile_run
from graphscope.run.profile_page import explain_profile
from graphscope.session.bookmarks import Bookmark
from graphscope.session.children import receive_request
from graphscope.session.conversion import PairResults, is_conversion
from graphscope.session.exports import export_step
from graphscope.session.overlays import overlay_to_data
from graphscope.session.questions import Reply
from graphscope.session.shared_trace import load_shared_trace
from graphscope.session.values import TraceValues
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.verification.bug_report import write_bug_report
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings
from graphscope.verification.report_folder import check_report_folder
from graphscope.verification.script_check import ScriptVerification
from graphscope.verification.script_report import write_script_report

_PROGRESS_SECONDS = 0.5  # between two reports of progress


class QuestionHandler:
    """Answers the TUI's questions about one request.

    Each question is a public method, which the TUI names. It writes its answer on `page` and in
    `facts`, and yields a progress message before each slow stage.
    """

    def __init__(self, request: Request, inputs: Sequence[str], shared_folder: str | None) -> None:
        self._request, self._inputs, self._shared_folder = request, inputs, shared_folder

    def answer(self, method: str, arguments: Mapping[str, Any]) -> Iterator[Reply]:
        """Call the method for a question; yield a reply at each stage, and then the answer."""
        self.page, self.facts = Page(list_limit=200), dict[str, Any]()
        work: Callable[..., Iterator[str]] = getattr(self, method)
        error = ""
        try:
            if "_trace" not in vars(self) and method not in ("verify", "reduce", "find_source"):
                yield Reply(doing="Loading" if self._shared_folder else "Compiling")
                self._trace  # noqa: B018
            for doing in work(**arguments):
                yield self._reply(doing=doing)
        except GraphscopeError as failure:
            error = str(failure)
        except Exception as failure:  # the session must outlive any one question
            error = f"{self._request.source}: {describe_error(failure)}."
        yield self._reply(error=error)

    def _reply(self, doing: str = "", error: str = "") -> Reply:
        """The page so far as a reply."""
        return Reply(self.page.blocks, self.facts, doing, error)

    def why_model(self) -> Iterator[str]:
        """Explain why the model has the islands that it has, with fixes."""
        yield "Trying fixes"
        self.page.compact = True
        answer_why(
            self._request, self._trace, Question(), self._inputs, page=self.page, offers_fix=False
        )

    def why_op(self, op: int, rule: str | None) -> Iterator[str]:
        """Explain what happened to an op, or why `rule` did not apply to it."""
        yield "Looking"
        why.why_op(self.page, self._request, self._trace, self._op(op).name, rule)

    def why_apart(self, ops: Sequence[int]) -> Iterator[str]:
        """Explain why two ops are in different islands."""
        yield "Looking"
        why.why_apart(self.page, self._request, self._trace, *(self._op(key).name for key in ops))

    def changes(self, first: int, last: int) -> Iterator[str]:
        """List what changed between two positions of the trace."""
        yield "Comparing"
        frame = Frame(self._trace.at(last), self._trace.at(first))
        list_changes_by_module(self.page, self._trace, frame.diff)
        list_changes(self.page, frame.diff)
        explain_other_changes(self.page, self._trace, frame)
        if not self.page.blocks:
            self.page.paragraph("Nothing changed.")

    def values(
        self, position: int, op: int, port: int, plane: int | None, errors: bool, width: int
    ) -> Iterator[str]:
        """Show one of an op's tensors at a position, compared with the untouched model's."""
        yield "Running"
        subject = self._trace.at(position).op(self._op(op).id)
        is_original = any(op.name == subject.name for op in self._trace.first.ops())
        if analysis := is_original and not position and self._conversion():
            return self._pair.explain_tensor(self.page, analysis, subject, port, width)
        self.facts |= self._values.explain(self.page, position, subject, port, plane, errors, width)

    def errors(self, position: int) -> Iterator[str]:
        """Measure how far each op's results are from the untouched model's."""
        yield "Running both"
        if analysis := self._conversion():
            overlay = self._pair.overlay(analysis, is_cumulative=True)
        else:
            overlay = self._values.error_overlay(position)
        self.facts["overlay"] = overlay_to_data(overlay)

    def compare_results(self, width: int) -> Iterator[str]:
        """Verify the second model of a pair against the first, and colour a conversion's errors."""
        yield "Running both, and searching for a culprit"
        self._pair.explain(self.page, width)
        if analysis := self._pair.analysis:
            self.facts["overlay"] = overlay_to_data(
                self._pair.overlay(analysis, is_cumulative=False)
            )

    @cached_property
    def _pair(self) -> PairResults:
        return PairResults(self._request, self._trace, self._inputs)

    def _conversion(self) -> ConversionAnalysis | None:
        """The analysis of the trace's two models, if the second is a conversion of the first."""
        return self._pair.analysis if is_conversion(self._request, self._trace) else None

    def run(self, position: int) -> Iterator[str]:
        """Run the graph at a position, and show its outputs and the costs of its parts."""
        yield "Running"
        require_model(self._trace.first)
        graph, feeds = runnable_graph(self._trace, position), self._values.feeds_at(position)
        program = Program(graph, self._request.backends_for(self._trace))
        results, profile = profile_run(program, feeds, self._trace, graph)
        explain_run(self.page, graph, dict(flatten_outputs(results)))
        explain_profile(self.page, profile)
        seconds = {cost.op.id: cost.seconds for cost in profile.ops}
        self.facts["overlay"] = overlay_to_data(Overlay("CPU time", "seconds", seconds))

    def find_source(self, file: str) -> Iterator[str]:
        """Find the path that one of the model's source files had when it was exported."""
        yield "Looking"
        if self._request.is_script:
            return
        graph = self._request.graph()
        noted = (
            op for op in graph.ops() if (note := graph.fact(op, SourceModule)) and note.file == file
        )
        self.facts["path"] = next((exported_path(op.source_metadata) for op in noted), "")

    def try_options(self, changes: Mapping[str, Any]) -> Iterator[str]:
        """Compile again with changed options, and compare the two outcomes."""
        yield "Compiling with the change"
        requests = self._request, self._request.with_options(**changes)
        if self._request.is_script:
            yield from self._try_on_script(requests)
            return
        traces = self._trace, requests[1].trace()
        outcomes = [CompileSummary.of(each, binding_for(each, self._inputs)) for each in traces]
        compare_compilations(self.page, *outcomes)
        yield "Running both"
        for request, trace, outcome in zip(requests, traces, outcomes, strict=True):
            self._judge(request, trace, outcome)
        self.page = Page()
        compare_compilations(self.page, *outcomes)

    def _try_on_script(self, requests: Sequence[Request]) -> Iterator[str]:
        """Run a script under each request, and compare the outcomes for the graph on screen."""
        outcomes, graph = [], ScriptSummary.of_trace(self._trace).graph
        for request, doing in zip(requests, ("as it is", "with the change"), strict=True):
            yield f"Running the script {doing}"
            (job := ScriptVerification(replace(request, graph_id=graph))).run(blames=False)
            outcomes.append(outcome := CompileSummary.of(job.trace, binding_for(job.trace, ())))
            outcome.outputs, outcome.detail = (
                ("wrong", job.wrong.wrong) if job.wrong else ("right", "")
            )
        compare_compilations(self.page, *outcomes)

    def verify(self) -> Iterator[str]:
        """Verify the compilation, and report the culprit of any difference."""
        yield "Verifying"
        if self._request.is_script:
            return self._verify_script()
        with Verification(
            self._request, self._inputs, None, VerifySettings(), self._shared_trace
        ) as job:
            job.run()
            job.explain(self.page)
        self.facts["right"] = job.finding is None
        self.facts["workaround"] = list(job.finding.workaround) if job.finding else []
        self.facts["text"] = job.finding and f"{job.finding.difference.text}."
        if job.finding is not None and (step := job.finding.step) is not None:
            self.facts["culprit"] = Bookmark.at(job.suspect.trace, step.number)

    def _verify_script(self) -> None:
        """Verify a script's graphs. The culprit's step is marked only in the graph on screen."""
        (job := ScriptVerification(self._request)).run()
        summary = ScriptSummary.of_trace(job.trace)
        is_on_screen = summary.graph == (self._request.graph_id or summary.graphs[0].id)
        job.explain(self.page, offers_command=not is_on_screen)
        self.facts |= {
            "right": job.wrong is None,
            "workaround": [],
            "text": job.wrong and f"{job.wrong.wrong}.",
        }
        if job.step is not None and is_on_screen:
            self.facts["culprit"] = Bookmark.at(job.trace, job.step.number)

    def reduce(self, folder: str) -> Iterator[str]:
        """Verify, cut the model down to its fault, and write a bug report to `folder`."""
        check_report_folder(
            Path(folder), [Path(self._request.source), *possible_input_files(self._inputs)]
        )
        yield "Verifying"
        if self._request.is_script:
            (script := ScriptVerification(self._request)).run(reduces=True)
            result = write_script_report(script, Path(folder))
            return self.page.paragraph(result[0].upper() + result[1:])
        with Verification(
            self._request, self._inputs, None, VerifySettings(), self._shared_trace
        ) as job:
            job.run()
            if job.finding is not None:
                yield "Cutting the model down"
                job.suspect.reduce(job.finding, job.baseline)
            if job.finding is None or job.finding.smallest_case is None:
                raise GraphscopeError(f"There is nothing to reduce, so {folder} was not written.")
            write_bug_report(Path(folder), job.suspect, job.finding, anonymous=False)
        size = plural(len(job.finding.smallest_case.nodes), "op")
        self.page.paragraph(f"Wrote a model of {size} to {folder}, with a test and report.md.")

    def export(
        self, path: str, position: int, view: str, around: int | None, module: str | None
    ) -> Iterator[str]:
        """Write the graph at a position to a file."""
        yield "Exporting"
        export_step(self._trace, position, Path(path), view, around, module)
        self.page.paragraph(f"Wrote {path}")

    @cached_property
    def _trace(self) -> Trace:
        return self._shared_trace or self._request.trace()

    @cached_property
    def _shared_trace(self) -> Trace | None:
        folder = self._shared_folder
        return load_shared_trace(Path(folder), self._request) if folder else None

    def _op(self, key: int) -> Op:
        """Return the op with this id, or raise if the model has changed since the recording."""
        if key not in self._trace.known_ops:
            raise GraphscopeError(f"{self._request.source} compiles differently now; press R.")
        return self._trace.known_ops[key]

    @cached_property
    def _values(self) -> TraceValues:
        return TraceValues(self._request, self._trace, self._inputs)

    def _judge(self, request: Request, trace: Trace, outcome: CompileSummary) -> None:
        """Run the compiled graph, and record in `outcome` whether its outputs are right."""
        outcome.outputs = "fails"
        if trace.error is None:
            try:
                program = Program(trace.at("end"), request.backends_for(trace))
                found = self._values.baseline.judge(program.run)
            except GraphscopeError as error:
                outcome.outputs, outcome.detail = "not run", printable(str(error))
            else:
                outcome.outputs, outcome.detail = ("wrong", found.text) if found else ("right", "")


def main() -> None:
    """Answer questions from the parent process until it ends this one."""
    request, channel = receive_request()
    warnings.simplefilter("ignore", GraphscopeWarning)  # the recording has shown them
    handler = QuestionHandler(request, *channel.get())
    stage, sent_at = Reply(), time.monotonic()

    def send(reply: Reply) -> None:
        nonlocal sent_at
        channel.outgoing.write(reply.encode())
        channel.outgoing.flush()
        sent_at = time.monotonic()

    def send_progress(doing: str) -> None:
        if stage.doing and time.monotonic() - sent_at > _PROGRESS_SECONDS:
            send(Reply(facts=stage.facts, doing=f"{stage.doing}: {printable(doing)}"))

    with progress_to(send_progress):
        while True:
            for reply in handler.answer(*channel.get()):
                stage = Reply(facts=dict(reply.facts), doing=reply.doing)
                send(reply)
