"""Describes a step on a page: what was decided, and why."""

from __future__ import annotations

import shlex
from collections import Counter

from graphscope.base.wording import plural
from graphscope.describe.modules import explain_origin
from graphscope.describe.ops import (
    backend_phrase,
    explain_code,
    explain_island,
    format_attr,
    format_op_attr,
    format_value,
    list_changes,
    list_ops,
    stage_phrase,
    value_label,
)
from graphscope.describe.summary import merge_label
from graphscope.draw.scene.frame import Frame
from graphscope.draw.terminal.picture import short_backend
from graphscope.ir.decisions import (
    Assignment,
    MergeAttempt,
    StoredResult,
    as_assignment,
    as_merge,
    as_store,
    emitted_function,
    is_device_staging,
    traceback_of,
)
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.island_paths import Hop
from graphscope.ir.islands import LiveIsland, declined_reasons, island_label, split_reason
from graphscope.ir.records import CONSTANT
from graphscope.ir.steps import Step
from graphscope.ir.types import Type, format_type
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step, ops_in_step


def explain_step(page: Page, trace: Trace, frame: Frame, step: Step) -> None:
    """Write what a step decided and why, in the form that suits its type."""
    merge = as_merge(step)
    if step.outcome == "failed":
        _explain_failure(page, step)
    elif merge and step.reason is None:
        _explain_merge(page, trace, frame, merge)
    elif merge and frame.hops:
        _explain_cycle(page, frame, merge)
    elif assignment := as_assignment(step):
        _explain_assignment(page, trace, step, assignment)
    elif step.reason is not None:
        page.title("✗ Refused", "bad", merge_label(merge) if merge else step.name)
        page.paragraph(_as_sentence(step.reason.text))
        page.heading("where")
        list_ops(page, ops_in_step(trace, step))
        explain_origin(page, trace, ops_in_step(trace, step))
        _explain_purpose(page, trace, step)
    elif store := as_store(step):
        _explain_store(page, trace, step, store)
    elif function := emitted_function(step):
        page.title("✓ Written", "good", function)
        for island in dict.fromkeys(map(frame.model.island_of.get, step.about)):
            if island is not None:
                explain_code(page, frame, island)
    elif is_device_staging(step):
        _explain_staging(page, trace, frame, step)
    elif frame.diff.changes_ops:
        _explain_rewrite(page, trace, frame, step)
    else:
        page.title("✓ Applied", "good", step.name)
        for name, detail in step.details.items():
            page.field(name, format_attr(detail))
        explain_other_changes(page, trace, frame)
        _explain_purpose(page, trace, step)
    if step.veto and step.outcome == "applied":
        page.heading("to forbid it")
        page.paragraph(f"--veto {shlex.quote(step.veto)}", "soft")


def explain_other_changes(page: Page, trace: Trace, frame: Frame) -> None:
    """Write what a diff changed besides ops: islands, backends and types."""
    diff = frame.diff
    for island in page.limited(frame.merged_islands()):
        size = plural(len(island.ops), "op")
        page.field(island.label, f"{size} on {island.backend}", frame.hue(island.backend))
    takes_all = len(frame.model.islands) == 1 and trace.header.backends
    if diff.merges and takes_all and frame.step:
        page.paragraph("One backend takes every op, so there is nothing to keep apart.")
    affinities = (frame.graph.fact(op, Affinity) for op in diff.assigned)
    for backend, count in Counter(each.backend for each in affinities if each).items():
        page.field("assigned", f"{plural(count, 'op')} to {backend_phrase(trace, backend)}")
    if diff.retyped:
        page.paragraph(f"New types for {plural(len(diff.retyped), 'value')}:")
    for _, value in page.limited(diff.retyped):
        name = Span(f"{value_label(frame.graph, value.id):<9} ", "soft")
        page.row(
            name, Span(format_type(Type(value.dtype, page.short_shape(value.shape)))), elastic=0
        )


def _as_sentence(text: str) -> str:
    """Add a full stop, and a capital if the first word is surely not a name."""
    if text.partition(" ")[0] in ("the", "its", "only", "nothing"):
        text = text[0].upper() + text[1:]
    return f"{text}."


def _explain_purpose(page: Page, trace: Trace, step: Step) -> None:
    """Write the description and the source line of the rule or pass that made a step."""
    run = trace.pass_of(step.number)
    is_rule = is_rule_step(trace, step)
    doc = trace.header.rules[step.name] if is_rule else run.doc
    if doc or step.source:
        page.heading(f"rule {step.name}" if is_rule else f"pass {run.name}")
    if doc:
        page.paragraph(doc, "soft")
    if step.source:
        page.row(Span(str(step.source), "wire"), elastic=0)


def _explain_failure(page: Page, step: Step) -> None:
    """Write a failed step's error and traceback."""
    page.title("! Failed", "bad", step.name)
    if step.reason is not None:
        page.paragraph(step.reason.text)
        if traceback_of(step):
            page.heading("traceback")
        for line in traceback_of(step).splitlines():
            page.paragraph(line, "soft" if line.startswith(" ") else "text")


def _explain_rewrite(page: Page, trace: Trace, frame: Frame, step: Step) -> None:
    """Write the ops that a rewrite changed, why its rule matched, and what it made."""
    before, graph = frame.diff.before, frame.graph
    verdict = "✓ Inferred" if trace.pass_of(step.number).inferred else "✓ Rewritten"
    page.title(verdict, "good", step.name)
    for name, detail in step.details.items():
        page.field(name, format_attr(detail))
    if not (frame.diff.added or frame.diff.removed) and frame.diff.retyped:
        explain_other_changes(page, trace, frame)
    else:
        list_changes(page, frame.diff)
    explain_origin(
        page, trace, [op for op in frame.diff.added if op.computes] or ops_in_step(trace, step)
    )
    matched = [before.op(key) for key in step.about if key in before]
    if is_rule_step(trace, step) and len(matched) > 1:
        page.heading("why it matched")
        for op in matched[:-1]:
            readers = plural(len(before.readers(op.outputs[0])), "reader")
            page.check(f"{op.name} has {readers}{', so it stays' if op in graph else ''}")
        for op in matched:
            if count := sum(before.constant(value) is not None for value in op.inputs):
                page.check(f"{op.name} has {plural(count, 'constant')}")
    made = frame.diff.added
    old = (before.origin(v) for op in frame.diff.removed for v in op.inputs if v is not None)
    dropped = {(op.name, op.attrs["value"].type) for op in old if op.is_a(CONSTANT)}
    for op in ([op for op in made if op.computes] or made)[:3]:
        page.heading(op.name)
        for value in (value for value in op.outputs if value is not None):
            page.field("value" if op.is_a(CONSTANT) else "output", format_value(graph, value, page))
        for value in (value for value in op.inputs if value is not None):
            if (source := graph.producer(value)).is_a(CONSTANT) and source in made:
                is_new = (source.name, source.attrs["value"].type) not in dropped
                page.field("◇ new" if is_new else "◇ kept", format_value(graph, value, page))
        for name, attribute in op.attrs.items() if op.computes else ():
            if all(each.attr(name) != attribute for each in matched):
                page.field(name, format_op_attr(graph, op, name))
    _explain_purpose(page, trace, step)


def _explain_assignment(page: Page, trace: Trace, step: Step, assignment: Assignment) -> None:
    """Write which backend took or declined a step's ops."""
    backend, ops = assignment.backend, ops_in_step(trace, step)
    if step.reason is not None:
        page.title("✗ Declined", "bad", f"by {backend}")
        ours, quoted = split_reason(step.reason.text)
        page.paragraph(f"{ours}, so the next backend is asked.")
        if quoted:
            page.paragraph(quoted, "changed")
        page.heading(plural(len(ops), "op"))
        list_ops(page, ops)
        return
    if backend == UNSUPPORTED:
        page.title("✗ Unsupported", "bad", plural(len(ops), "op"))
        page.paragraph("No backend takes these. The model can be viewed, but not run.")
    else:
        page.title("✓ Assigned", "good", plural(len(ops), "op"))
        page.field("to", backend_phrase(trace, backend))
    page.heading("kinds")
    for kind, count in page.limited(Counter(op.kind for op in ops).most_common()):
        page.row(Span(f"{count:>4} ", "wire"), Span(kind))


def _explain_store(page: Page, trace: Trace, step: Step, store: StoredResult) -> None:
    """Write which result a step kept in memory and why, and the ops that compute it."""
    ops = ops_in_step(trace, step)
    page.title("✓ Stored", "good", f"{store.result}, by {island_label(store.number)}")
    page.field("because", store.cause)
    page.field("calls" if store.backend == "extern" else "loops", store.detail)
    explain_origin(page, trace, ops)
    page.heading(f"{plural(len(ops), 'op')} on {store.backend}")
    list_ops(page, ops)


def _explain_staging(page: Page, trace: Trace, frame: Frame, step: Step) -> None:
    """Write which unit of their device a step put its ops on."""
    ops = ops_in_step(trace, step)
    page.title("✓ Staged", "good", plural(len(ops), "op"))
    page.field("stage", stage_phrase(frame.graph, ops[0]) or "")
    page.heading("where")
    list_ops(page, ops)
    _explain_purpose(page, trace, step)


def _explain_merge(page: Page, trace: Trace, frame: Frame, merge: MergeAttempt) -> None:
    """Write which two islands were merged, the checks that they passed, and the result."""
    island = frame.model.island_of[merge.consumer]
    page.title("✓ Merged", "good", f"{merge_label(merge)} → {island.label}")
    producer, consumer = frame.graph.op(merge.producer), frame.graph.op(merge.consumer)
    page.field("via", f"{producer.name} → {consumer.name}")
    page.field("size", "{} + {} → {} ops".format(*merge.sizes, len(island.ops)))
    _explain_sweep(page, merge, "the next starts from the top")
    if page.compact:  # what changed matters more than what did not stop it
        _explain_slots(page, frame, island)
    page.heading("checks")
    page.check(f"same backend: {island.backend}")
    if island.tag:
        page.check(f"same user island: {island.tag}")
    page.check("no cycle after the merge")
    if not page.compact:
        _explain_slots(page, frame, island)
    explain_island(page, trace, frame, island)


def _explain_slots(page: Page, frame: Frame, island: LiveIsland) -> None:
    """Write, for each value between two merged islands, whether it still leaves the island."""
    page.heading("slots between them")
    for value in page.limited(frame.values_between_parts):
        slot, name = frame.model.slots.get(value), value_label(frame.graph, value)
        if slot is None:
            page.paragraph(f"{name} dropped: only {island.label} reads it", lead=Span("- ", "bad"))
            continue
        readers = list(dict.fromkeys(frame.model.islands[key].label for key in slot.readers))
        causes = ["it is a graph output"] * slot.is_output
        causes += [f"also read by {', '.join(readers[:8])}"] * bool(readers)
        page.paragraph(f"{name} kept: {', and '.join(causes)}", lead=Span("= ", "good"))


def _explain_sweep(page: Page, merge: MergeAttempt, consequence: str) -> None:
    """Write the number of a merge's sweep and what follows from it, if fusion works in sweeps."""
    if merge.sweep is not None:
        page.field("sweep", f"{merge.sweep}; {consequence}")


def _explain_cycle(page: Page, frame: Frame, merge: MergeAttempt) -> None:
    """Write the cycle that a refused merge would have made, and its cause."""
    page.title("✗ Refused", "bad", merge_label(merge))
    page.paragraph("The merged island would wait for its own output:")
    if not page.compact:
        page.gap()
    home = frame.hops[-1].island
    page.row(
        Span("╭─► ", "bad"),
        Span(merge_label(merge).replace(" ", ""), "text!"),
        Span(f" {short_backend(home.backend)}", frame.hue(home.backend)),
        Span(f"  {sum(merge.sizes)} ops", "wire"),
    )
    rows = [
        [
            Span(f"{'╰─' if hop is frame.hops[-1] else '│ '}{number}", "bad!"),
            Span(_hop_text(hop)),
            Span(hop.island.label, "text!"),
            Span(short_backend(hop.island.backend)[:8], frame.hue(hop.island.backend)),
        ]
        for number, hop in enumerate(frame.hops, start=1)
    ]
    page.table(rows, elastic=1)
    _explain_sweep(page, merge, "the pair is banned")
    page.heading("cause")
    if blocker := next((hop for hop in frame.hops if not hop.island.same_affinity(home)), None):
        _explain_blocker(page, frame, blocker, home)
    else:
        page.paragraph(f"{frame.hops[0].island.label} was refused a merge with its neighbours.")


def _hop_text(hop: Hop) -> str:
    """The two ends of a hop; if their names are paths, only the op that it leads to."""
    source, target = hop.link.source.name, hop.link.target.name
    return target if "/" in target else f"{source} → {target}"


def _explain_blocker(page: Page, frame: Frame, blocker: Hop, home: LiveIsland) -> None:
    """Write why the op that a hop leads to cannot be in the island `home`."""
    op, island = blocker.link.target, blocker.island
    if island.backend == home.backend:
        untagged = f"no user island, unlike {home.label}"
        where = f"the user island {island.tag}" if island.tag else untagged
        page.paragraph(f"{op.name} is in {where}.")
        return
    declined = declined_reasons(frame.graph, op)
    reason = next((text for backend, _, text in declined if backend == home.backend), None)
    where = "has no backend" if island.backend == UNSUPPORTED else f"runs on {island.backend}"
    page.paragraph(f"{op.name} {where}:")
    reason = reason or f"{island.backend} is preferred to {home.backend}"
    page.paragraph(reason, frame.hue(island.backend))
