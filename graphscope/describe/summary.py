"""Summarizes a step or a pass in one line, for lists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from graphscope.base.wording import plural, printable
from graphscope.draw.terminal.picture import short_backend
from graphscope.ir.decisions import (
    MergeAttempt,
    as_assignment,
    as_merge,
    as_store,
    emitted_function,
    placing_backend,
)
from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.islands import IslandModel, island_label
from graphscope.ir.names import short_kind
from graphscope.ir.records import Change, Island, created_ops
from graphscope.ir.steps import Step
from graphscope.text.page import Page
from graphscope.text.palette import backend_hue
from graphscope.text.spans import Line, Span, shorten
from graphscope.trace.model import Trace
from graphscope.trace.query import count_removed_and_added, ops_in_step
from graphscope.trace.sections import PassRun

OUTCOME_SIGNS = {
    "applied": Span("✓", "good"),
    "refused": Span("✗", "bad"),
    "failed": Span("!", "bad!"),
}


class StepSummary(NamedTuple):
    """A step in one line: what it did, to what, and with what result."""

    action: str
    subject: str  # the first thing to drop when there is no room
    result: Line
    subject_ink: str = "soft"


class SummaryCache:
    """A cache of a trace's summaries: `of_step(number)` and `of_pass(run)`.

    A step or a pass can concern every op of the model, so making one can be slow.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._passes: dict[tuple[str, int, int], Line] = {}
        self.of_step = lru_cache(maxsize=512)(lambda n: summarize_step(trace, trace.steps[n - 1]))

    def of_pass(self, run: PassRun) -> Line:
        """The summary of a pass, or … while it is still running."""
        if self._trace.status == "unfinished" and run is self._trace.passes[-1]:
            return [Span("…", "wire")]
        key = run.name, run.offset, run.end
        if key not in self._passes:
            self._passes[key] = summarize_pass(self._trace, run)
        return self._passes[key]


def summarize_step(trace: Trace, step: Step) -> StepSummary:
    """Describe a step in one line."""
    backend = printable(placing_backend(step) or "")
    code = [Span(printable(step.reason.code), "bad")] if step.reason else None
    if merge := as_merge(step):
        size = [Span(plural(sum(merge.sizes), "op"), "wire")]
        place = [*trace.header.backends, backend].index(backend)
        sweep = "" if merge.sweep is None else f"#{merge.sweep} "
        label = printable(sweep + merge_label(merge))
        return StepSummary(label, short_backend(backend), code or size, backend_hue(backend, place))
    if as_assignment(step) and step.reason is None:
        who = "nobody" if backend == UNSUPPORTED else backend
        return StepSummary(f"{who} takes", "", [Span(plural(len(step.about), "op"), "wire")])
    ops = ops_in_step(trace, step)
    count = [Span(plural(len(ops), "op"), "wire")]
    if store := as_store(step):
        return StepSummary(f"{island_label(store.number)} stores", printable(store.result), count)
    if function := emitted_function(step):
        return StepSummary("write", shorten(printable(function), 36), count)
    if as_assignment(step):
        kinds = dict.fromkeys(printable(short_kind(op.kind)) for op in ops)
        return StepSummary(f"{backend}: no {', '.join(kinds)}", "", count)
    name = printable(_inferred_label(step) if trace.pass_of(step.number).inferred else step.name)
    subject = printable(ops[0].name) if ops and ops[0].name != step.name else ""
    removed, added = count_removed_and_added([step])
    if code or removed or added:
        return StepSummary(name, subject, code or _format_op_counts(removed, added))
    if not ops:
        return StepSummary(name, "", [Span(plural(len(step.changes), "value"), "wire")])
    return StepSummary(name, backend or (subject if len(ops) == 1 else ""), count)


def _inferred_label(step: Step) -> str:
    """Label an inferred step by the kind of op that it makes most, since it has no name."""
    if kinds := [short_kind(op.kind) for op in created_ops(step.changes) if op.computes]:
        return f"→ {max(kinds, key=kinds.count)}"
    if step.reason:
        return "failed" if step.outcome == "failed" else "not fused"
    return "remove" if any(count_removed_and_added([step])) else "change"


def merge_label(merge: MergeAttempt) -> str:
    """Name the two islands of a merge, as in `I3 + I4`."""
    return " + ".join(map(island_label, merge.numbers))


def summarize_pass(trace: Trace, run: PassRun) -> Line:
    """Give a pass's result in a few cells, such as its change in ops or in islands."""
    outcomes = Counter(step.outcome for step in run.steps)
    if outcomes["failed"]:
        return [Span("failed", "bad!")]
    if not outcomes["applied"]:
        return [Span(f"{outcomes['refused']} refused" if run.steps else "no change", "wire")]
    if assignments := [s for s in run.steps if as_assignment(s) and s.outcome == "applied"]:
        return [Span(f"{len(assignments)} used", "wire")]
    if all(map(as_store, run.steps)):
        return [Span(f"{len(run.steps)} stored", "wire")]
    changes = [change for step in run.steps for change in step.changes if change.table == "island"]
    if changes and not any(count_removed_and_added(run.steps)):
        before, after = _island_counts(trace, run, changes)
        return [Span(f"{before} → {after}", "wire")]
    removed, added = count_removed_and_added(run.steps)
    text = f"{added - removed:+}" if removed != added else plural(len(run.steps), "step")
    return [Span(text, "wire")]


def _island_counts(trace: Trace, run: PassRun, changes: Sequence[Change]) -> tuple[int, int]:
    """Count the islands before and after a pass that made these changes to them."""
    made = [change.after for change in changes if isinstance(change.after, Island)]
    if run.inferred:  # a snapshot's clusters replace all the earlier ones
        return len(changes) - len(made), len(made)
    earlier = trace.steps[: run.offset]
    if any(change.table == "island" for step in earlier for change in step.changes):
        before = len(IslandModel(trace.at(run.offset)).islands)
    else:  # each op with a backend is an island, and counting those needs no replay
        before = sum(len(s.about) for s in earlier if as_assignment(s) and s.outcome == "applied")
        since = dropwhile(lambda step: not as_assignment(step), earlier)
        removed, added = count_removed_and_added(step for step in since if not as_assignment(step))
        before += added - removed
    return before, before - sum(len(merge.parts) - 1 for merge in made)


def _format_op_counts(removed: int, added: int) -> Line:
    """Format the numbers of ops removed and added, as in `-2 +1`."""
    gone = [Span(f"-{removed}", "bad")] if removed else []
    return [*gone, *([Span(f"{' ' if gone else ''}+{added}", "good")] if added else [])]


def list_passes(page: Page, trace: Trace) -> None:
    """Write a row for each pass that has steps, with what they add up to."""
    runs = [run for run in trace.passes if run.steps]
    summaries = ("".join(span.text for span in summarize_pass(trace, run)) for run in runs)
    rows: list[list[str | Span]] = [
        [run.name, f"{len(run.steps):,}", Span(text, "soft")]
        for run, text in zip(runs, summaries, strict=True)
    ]
    if shown := list(page.limited(rows)):
        page.table(shown, right=(1,), header=["pass", "steps", "result"])
