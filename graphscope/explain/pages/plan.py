"""A plan of changes to the model: in words and as JSON."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from graphscope.base.wording import plural
from graphscope.explain.partition import Partition
from graphscope.explain.plan.search import Plan, PlanEntry
from graphscope.external.providers.reasons import BY_DESIGN, WITH_ANOTHER
from graphscope.ir.islands import split_reason
from graphscope.ir.names import count_kinds
from graphscope.ops.data_dependent import data_dependent_ops
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first

_ROUNDING = 1e-5  # a relative error that is not worth a figure
_MAX_LEFT = 4  # reasons


def explain_plan(page: Page, plan: Plan, *, is_provider: bool, fix_command: str = "") -> None:
    """Write a plan's entries, what was rejected, and what is left on the host after it."""
    first = plan.first.partition
    if not first.host_ops and not plan.first.error:
        return
    how = f"each tried on {first.device}" if plan.is_tried else "predicted"
    if plan.entries or plan.rejected or is_provider or _is_needed_cut(first):
        page.heading(f"changes to the model, {how}" if plan.entries else "changes to the model")
    before = first
    for number, (entry, words) in enumerate(_with_options(plan), start=1):
        own = [word for cure in entry.cures for word in cure.words]
        with page.link("tick", [number, words, _changes(entry)]):
            page.paragraph(_action(entry), "text!", Span(f"{number:>2} ", "good!"))
            effect = _effect(before, entry.trial.partition, is_provider)
            page.paragraph(f"{effect}; {_outputs(entry)}", lead=Span("   "))
            page.command(shlex.join(own), label_width=3)
        before = entry.trial.partition
    if plan.entries:
        _explain_whole_plan(page, plan, is_provider)
    elif _is_needed_cut(first):
        _explain_needed_cut(page, first)
    elif is_provider and not plan.rejected:
        is_whole = all(code == BY_DESIGN for _, code, _ in first.host_ops)
        page.paragraph("Nothing should change." if is_whole else "No rewrite that we have helps.")
    for text in plan.rejected:
        page.paragraph(f"Left out: {text}.", "soft", Span(" ✗ ", "bad"))
    if plan.untried:
        page.paragraph(f"To save time, {plural(plan.untried, 'combination')} went untried.", "soft")
    if plan.entries and fix_command:
        page.gap()
        page.paragraph("To write the model with these changes, and no others:")
        page.command(fix_command, label_width=3)


def _explain_whole_plan(page: Page, plan: Plan, is_provider: bool) -> None:
    """Write what all the entries come to, and what stays on the host."""
    partitions = [plan.first.partition, *(entry.trial.partition for entry in plan.entries)]
    last, noun = partitions[-1], "partitions" if is_provider else "islands"
    counts = " → ".join(
        f"{each.partitions if is_provider else each.count:,}" for each in partitions
    )
    page.gap()
    text = f"{counts} {noun}, each change on top of those before."
    if not plan.entries[1:]:
        text = ""
    if is_provider and plan.is_tried:
        text += f" The result compiles on {last.device}."
    elif is_provider:
        text += " None of this was tried on the device. " + _unproven_kinds(plan)
    if text:
        page.paragraph(text.strip())
    if any(cure.sizes for entry in plan.entries for cure in entry.cures):
        page.paragraph("--shape or --inputs chooses other sizes.", "soft")
    left = [(op, text) for op, code, text in last.host_ops if code not in (BY_DESIGN, WITH_ANOTHER)]
    if not left:
        rest = ", but for Q/DQ at the inputs and outputs" * bool(last.host_ops)
        page.paragraph(f"Then the whole model is on {last.device}{rest}.", "good")
    elif is_provider:
        page.paragraph("That leaves on the CPU:")
        reasons = Counter(split_reason(text)[0] for _, text in left).most_common()
        for text, count in reasons[:_MAX_LEFT]:
            page.paragraph(text, lead=Span(f"{count:>4} ", "bad!"))
        if reasons[_MAX_LEFT:]:
            page.paragraph(
                f"… and {sum(n for _, n in reasons[_MAX_LEFT:]):,} more", "wire", Span("     ")
            )
    else:
        kinds = count_kinds(Counter(op.kind for op, _ in left).most_common(), 6)
        page.paragraph(f"That leaves off {last.device}: {kinds}.")


def _unproven_kinds(plan: Plan) -> str:
    """Say whether a log shows the kinds of op that a plan brings to the device being taken."""
    before, after = (
        {
            op.kind
            for each in p.model.islands.values()
            if each.backend == p.device
            for op in each.ops
        }
        for p in (plan.first.partition, plan.last.partition)
    )
    if unknown := sorted(after - before):
        return f"The log shows no {join_first(unknown, 6)} being taken, so that is assumed."
    return "The log shows ops of all the new kinds being taken."


def _is_needed_cut(partition: Partition) -> bool:
    """Whether the device has one partition, and the host only a tail whose sizes are the data's."""
    tail = data_dependent_ops(partition.graph)
    left = [op for op, code, _ in partition.host_ops if code not in (BY_DESIGN, WITH_ANOTHER)]
    return partition.partitions == 1 and bool(left) and all(op.id in tail for op in left)


def _explain_needed_cut(page: Page, partition: Partition) -> None:
    graph, tail = partition.graph, data_dependent_ops(partition.graph)
    cause = next(tail[op.id] for op, _, _ in partition.host_ops if op.id in tail)
    page.paragraph(
        f"This cut is needed, and nothing should change. The size of the result of {cause.name} "
        f"({cause.kind}) depends on the data, so it and what follows belong on the CPU, and the "
        "rest is one partition already. To leave that tail to your own code, cut it off:"
    )
    operands = (
        graph.value(v) for v in cause.operands if v is not None and graph.producer(v).computes
    )
    page.command(shlex.join(word for v in operands for word in ("--output", v.name)), label_width=3)


def _with_options(plan: Plan) -> Iterator[tuple[PlanEntry, list[str]]]:
    """Yield each entry with the options for it and all those before."""
    words: list[str] = []
    for entry in plan.entries:
        words = [*words, *(word for cure in entry.cures for word in cure.words)]
        yield entry, words


def _changes(entry: PlanEntry) -> dict[str, Any]:
    """The fields of Options that a plan changes, as they are after an entry."""
    options = entry.trial.options
    return {"rewrites": options.rewrites, "shapes": options.shapes, "freeze": options.freeze}


def _action(entry: PlanEntry) -> str:
    texts = [cure.describe(entry.trial) for cure in entry.cures]
    return "together: " * bool(texts[1:]) + "; ".join(texts)


def _effect(before: Partition, after: Partition, is_provider: bool) -> str:
    """Say how the count changes, and the device's share of the work if that does."""
    noun = "partition" if is_provider else "island"
    old, new = ((each.partitions if is_provider else each.count) for each in (before, after))
    text = f"{plural(old, noun)} → {new:,}" if old != new else f"still {plural(old, noun)}"
    if (shares := (before.share_text, after.share_text))[0] != shares[1]:
        return f"{text}; work on {after.device} {shares[0]} → {shares[1]}"
    if old == new:
        return f"{text}; ops on the host {len(before.host_ops):,} → {len(after.host_ops):,}"
    return text


def _outputs(entry: PlanEntry) -> str:
    """Say what the check on the CPU found."""
    change = entry.change
    if change.unchecked:
        return f"outputs not checked, as {change.unchecked}"
    if change.relative <= _ROUNDING and (entry.is_exact or not change.relative):
        return "same outputs" + " but for rounding" * bool(change.relative)
    return f"outputs move by {change.max_abs_error:.2g} of {change.largest:.2g}"


def plan_report(plan: Plan, *, is_provider: bool) -> list[dict[str, Any]]:
    """A plan's entries as JSON data."""
    reports, before = [], plan.first.partition
    for entry, words in _with_options(plan):
        after = entry.trial.partition
        text = f"{_action(entry)}: {_effect(before, after, is_provider)}; {_outputs(entry)}"
        counts = {"partitions": after.partitions, "island_count": after.count}
        reports.append(
            {"text": text, "options": words, "exact": entry.is_exact, "tried": plan.is_tried}
            | counts
        )
        before = after
    return reports
