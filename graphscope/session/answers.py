"""The child process that answers the TUI's slow questions, with the command line's code.

It compiles the request for itself, since a recording carries no weights.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.base.wording import plural, printable
from graphscope.compiler.program import Program
from graphscope.describe.ops import list_changes
from graphscope.describe.steps import explain_other_changes
from graphscope.draw.scene.frame import Frame
from graphscope.ir.records import Op
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.probe import Feeds, build_as_placed, probe
from graphscope.numerics.tensor_page import explain_tensor, slice_count
from graphscope.numerics.tolerance import DEFAULT_RTOL, Tolerance
from graphscope.numerics.untouched import untouched_position, untouched_value
from graphscope.ops.dialects import require_model
from graphscope.request.inputs.matching import possible_input_files
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.output_files import flatten_outputs
from graphscope.request.sources import Request, converts_precision, runnable_graph
from graphscope.rewrite.failures import describe_error
from graphscope.run.page import explain_run
from graphscope.run.profile import profile_islands
from graphscope.session.bookmarks import Bookmark
from graphscope.session.children import receive_request
from graphscope.session.exports import export_step
from graphscope.session.questions import Reply
from graphscope.text.page import Page
from graphscope.text.terminal import TerminalText
from graphscope.trace.model import Trace
from graphscope.verify.bug_report import check_report_folder, write_bug_report
from graphscope.verify.reference import Reference, ReferenceRun, VerifySettings
from graphscope.verify.verification import Verification, run_on_seeded_inputs, settings_for
from graphscope.why import questions as why
from graphscope.why.outcome import CompileSummary
from graphscope.why.pages.outcomes import compare_compilations

WIDTH = 74  # what an 80-column terminal has room for


class QuestionHandler:
    """Answers the TUI's questions about one request.

    Each question is a public method, which the TUI names. It writes its answer on `page` and in
    `facts`, and yields a progress message before each slow stage.
    """

    def __init__(self, request: Request, inputs: Sequence[str]) -> None:
        self._request, self._inputs = request, inputs
        self._tensor = lru_cache(maxsize=8)(self._probe_value)

    def answer(self, method: str, arguments: Mapping[str, Any]) -> Iterator[Reply]:
        """Call the method for a question; yield a reply at each stage, and then the answer."""
        self.page, self.facts = Page(list_limit=200), dict[str, Any]()
        work: Callable[..., Iterator[str]] = getattr(self, method)
        error = ""
        try:
            if "_trace" not in vars(self) and method not in ("verify", "reduce"):
                yield Reply(doing="Compiling")
                self._trace  # noqa: B018
            for doing in work(**arguments):
                yield self._reply(doing=doing)
        except GraphscopeError as failure:
            error = str(failure)
        except Exception as failure:  # the session must outlive any one question
            error = f"{self._request.source}: {describe_error(failure)}."
        yield self._reply(error=error)

    def _reply(self, doing: str = "", error: str = "") -> Reply:
        """Render the page so far as a reply."""
        text = TerminalText(WIDTH, self.page)
        return Reply(text.lines, text.choices, self.facts, doing, error)

    def why_model(self) -> Iterator[str]:
        """Explain why the model has the islands that it has, with fixes."""
        yield "Trying fixes"
        why.why_model(self.page, self._request, self._trace, fixes_first=True)

    def why_op(self, op: int, rule: str | None) -> Iterator[str]:
        """Explain what happened to an op, or why `rule` did not apply to it."""
        yield "Looking"
        why.why_op(self.page, self._request, self._trace, self._op(op).name, rule)

    def why_apart(self, ops: Sequence[int]) -> Iterator[str]:
        """Explain why two ops are in different islands."""
        yield "Looking"
        why.why_apart(self.page, self._trace, *(self._op(key).name for key in ops))

    def changes(self, first: int, last: int) -> Iterator[str]:
        """List what changed between two positions of the trace."""
        yield "Comparing"
        frame = Frame(self._trace.at(last), self._trace.at(first))
        list_changes(self.page, frame.diff)
        explain_other_changes(self.page, self._trace, frame)
        if not self.page.blocks:
            self.page.paragraph("Nothing changed.")

    def values(self, position: int, op: int, port: int, plane: int, errors: bool) -> Iterator[str]:
        """Show one of an op's tensors at a position, compared with the untouched model's.

        `port` counts through the op's results, and then its operands.
        """
        yield "Running"
        subject = self._trace.at(position).op(self._op(op).id)
        value = [each for each in (*subject.outputs, *subject.inputs) if each is not None][port]
        array, start = self._tensor(position, value), untouched_position(self._trace)
        expected: Any = "the untouched model has no matching value"
        if position <= start:
            expected = "this is the untouched model"
        elif (original := untouched_value(self._trace, value, position)) is not None:
            expected = self._tensor(start, original)
        rtol = DEFAULT_RTOL["float16" if converts_precision(self._trace) else "float32"]
        explain_tensor(self.page, array, expected, Tolerance(rtol), plane, errors)
        self.facts["planes"] = slice_count(array)

    def run(self, position: int) -> Iterator[str]:
        """Run the graph at a position, and show its outputs and the cost of each island."""
        yield "Running"
        graph = runnable_graph(self._trace, position)
        program = Program(graph, self._request.backends_for(self._trace))
        results, costs = profile_islands(program, self._feeds_at(position))
        explain_run(self.page, graph, dict(flatten_outputs(results)), costs)

    def try_options(self, changes: Mapping[str, Any]) -> Iterator[str]:
        """Compile again with changed options, and compare the two outcomes."""
        yield "Compiling with the change"
        requests = self._request, self._request.with_options(**changes)
        traces = self._trace, requests[1].trace()
        outcomes = [CompileSummary.of(trace) for trace in traces]
        compare_compilations(self.page, *outcomes)
        yield "Running both"
        for request, trace, outcome in zip(requests, traces, outcomes, strict=True):
            self._judge(request, trace, outcome)
        self.page = Page()
        compare_compilations(self.page, *outcomes)

    def verify(self) -> Iterator[str]:
        """Verify the compilation, and report the culprit of any difference."""
        yield "Verifying"
        with Verification(self._request, self._inputs, None, VerifySettings()) as job:
            job.run()
            job.explain(self.page)
        self.facts["right"] = job.finding is None
        self.facts["text"] = job.finding and f"{job.finding.difference.text}."
        if job.finding is not None and (step := job.finding.step) is not None:
            self.facts["culprit"] = Bookmark.at(job.suspect.trace, step.number)

    def reduce(self, folder: str) -> Iterator[str]:
        """Verify, cut the model down to its fault, and write a bug report to `folder`."""
        check_report_folder(
            Path(folder), [Path(self._request.source), *possible_input_files(self._inputs)]
        )
        yield "Verifying"
        with Verification(self._request, self._inputs, None, VerifySettings()) as job:
            job.run()
            if job.finding is not None:
                yield "Cutting the model down"
                job.suspect.reduce(job.finding, job.baseline)
            if job.finding is None or job.finding.smallest_case is None:
                raise GraphscopeError(f"There is nothing to reduce, so {folder} was not written.")
            write_bug_report(Path(folder), job.suspect, job.finding, anonymous=False)
        size = plural(len(job.finding.smallest_case.nodes), "op")
        self.page.paragraph(f"Wrote a model of {size} to {folder}, with a test and report.md.")

    def export(self, path: str, position: int, view: str, around: int | None) -> Iterator[str]:
        """Write the graph at a position to a file."""
        yield "Exporting"
        export_step(self._trace, position, Path(path), view, around)
        self.page.paragraph(f"Wrote {path}")

    @cached_property
    def _trace(self) -> Trace:
        return self._request.trace()

    def _op(self, key: int) -> Op:
        """Return the op with this id, or raise if the model has changed since the recording."""
        if key not in self._trace.known_ops:
            raise GraphscopeError(f"{self._request.source} compiles differently now; press R.")
        return self._trace.known_ops[key]

    @cached_property
    def _baseline(self) -> ReferenceRun:
        """The untouched model's run on the user's inputs, or else on seeded ones."""
        graph = self._trace.at(untouched_position(self._trace))
        reference = Reference(graph, settings_for(self._request))
        return reference.run(self._feeds) if self._inputs else run_on_seeded_inputs(reference)[0]

    @cached_property
    def _feeds(self) -> Feeds:
        """The inputs for the untouched model and every later step."""
        if not self._inputs:
            with suppress(GraphscopeError):  # what comes before a failing op can still be shown
                return self._baseline.feeds
        return self._make_feeds(untouched_position(self._trace))

    def _feeds_at(self, position: int) -> Feeds:
        """Return the input arrays that the graph at a step of the trace can be run on.

        Before --shape and --uint8 have been applied, the graph takes other inputs.
        """
        is_early = position < untouched_position(self._trace)
        return self._make_feeds(position) if is_early else self._feeds

    def _make_feeds(self, position: int) -> Feeds:
        """Read the user's inputs for the graph at a position, or else seed some."""
        graph, files = self._trace.at(position), self._inputs
        return read_feeds_widening_uint8(graph, files) if files else seeded_feeds(graph)

    def _probe_value(self, position: int, value: int) -> Any:
        """Compute a value at a position, on the backends that its ops have by then."""
        graph = runnable_graph(self._trace, position)
        require_model(graph)
        feeds = self._feeds_at(position) if graph.constant(value) is None else {}
        build = partial(build_as_placed, graph, self._request.backends_for(self._trace))
        return probe(graph, [value], feeds, build)[value]

    def _judge(self, request: Request, trace: Trace, outcome: CompileSummary) -> None:
        """Run the compiled graph, and record in `outcome` whether its outputs are right."""
        outcome.outputs = "fails"
        if trace.error is None:
            try:
                program = Program(trace.at("end"), request.backends_for(trace))
                found = self._baseline.judge(lambda: program.run(self._feeds))
            except GraphscopeError as error:
                outcome.outputs, outcome.detail = "not run", printable(str(error))
            else:
                outcome.outputs, outcome.detail = ("wrong", found.text) if found else ("right", "")


def main() -> None:
    """Answer questions from the parent process until it ends this one."""
    request, channel = receive_request()
    warnings.simplefilter("ignore", GraphscopeWarning)  # the recording has shown them
    handler = QuestionHandler(request, channel.get())
    while True:
        for reply in handler.answer(*channel.get()):
            channel.outgoing.write(json.dumps(vars(reply), default=str).encode() + b"\n")
            channel.outgoing.flush()
