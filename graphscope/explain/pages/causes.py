"""What cuts a model into islands: in words and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from graphscope.describe.modules import modules_phrase
from graphscope.explain.pages.placement import declined_report
from graphscope.explain.partition import Blocker, Partition
from graphscope.external.providers.reasons import BY_DESIGN, WITH_ANOTHER
from graphscope.ir.decisions import as_merge
from graphscope.ir.islands import split_reason
from graphscope.ir.names import count_kinds
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_provider, is_rule_step

_NAMES_WIDTH = 64  # columns for a list of op names
_MINOR = {
    WITH_ANOTHER: "Q/DQ ops go with those",
    BY_DESIGN: "Q/DQ at the inputs and outputs stay on the CPU by design",
}


def explain_causes(page: Page, trace: Trace, partition: Partition) -> None:
    """Write what splits the model: declined ops, refused merges and user islands."""
    blockers = partition.blockers()
    if blockers:
        page.heading("refused" if is_of_provider(trace) else "blocking ops")
    for blocker in page.limited([each for each in blockers if each.code not in _MINOR]):
        with page.link("ops", [op.id for op in blocker.ops]):
            _explain_blocker(page, trace, blocker)
    for code, text in _MINOR.items():
        if count := sum(len(each.ops) for each in blockers if each.code == code):
            page.paragraph(text, "soft", Span(f"{count:>4} ", "soft"))
    if refused := _refused_merges(trace):
        page.heading("refused merges")
    for code, reasons in refused.items():
        texts = list(dict.fromkeys(map(_describe_refused_merge, reasons)))
        page.paragraph(f"{code}: {'; '.join(texts[:4])}", lead=Span(f"{len(reasons):>4} ", "bad!"))
    if tags := dict.fromkeys(each.tag for each in partition.model.islands.values() if each.tag):
        page.heading("user islands")
        page.paragraph(f"--island keeps these from merging with the rest: {', '.join(tags)}")


def _explain_blocker(page: Page, trace: Trace, blocker: Blocker) -> None:
    """Write one reason, with the vendor's words, any rule that made its ops, and where they are."""
    layers = (layer for op in blocker.ops for layer in source_layers(trace, op))
    types = dict.fromkeys(layer.type for layer in layers)
    same = {each.casefold() for each in types} <= {op.kind.casefold() for op in blocker.ops}
    (ours, quoted), indent = split_reason(blocker.text), Span("     ")
    text = ours + ("" if same else f" (for {', '.join(types)} layers)")
    page.paragraph(text, lead=Span(f"{len(blocker.ops):>4} ", "bad!"))
    if len(kinds := Counter(op.kind for op in blocker.ops)) > 1:
        page.paragraph(count_kinds(kinds.most_common(), 6), lead=indent)
    if quoted:
        page.paragraph(quoted, "changed", indent)
    if rules := [rule for op in blocker.ops if (rule := _rule_that_made(trace, op))]:
        which = "them" if len(rules) == len(blocker.ops) else f"{len(rules):,} of them"
        names = " and ".join(dict.fromkeys(rules))
        page.paragraph(
            f"our own rule {names} made {'it' if not blocker.ops[1:] else which} of simpler ops",
            "changed",
            indent,
        )
    if modules := modules_phrase(trace, blocker.ops):
        page.paragraph(f"in {modules}", "wire", indent)
    if not page.compact:
        page.row(Span(f"     {_first_names(blocker.ops)}", "soft"))


def _first_names(ops: Sequence[Op]) -> str:
    """List as many names as fit a line. They are whole, so that they can be pasted."""
    names = [ops[0].name]
    for op in ops[1:]:
        if len(", ".join([*names, op.name])) > _NAMES_WIDTH:
            break
        names.append(op.name)
    return ", ".join(names + ["…"] * (len(names) < len(ops)))


def _rule_that_made(trace: Trace, op: Op) -> str | None:
    """The rule that brought an op's kind into the graph, if the model had other ops there."""
    kin = [each for each in trace.lineage.provenance.ancestry(op) if each.kind == op.kind]
    first = min(trace.lineage.lifetime(each.id)[0] for each in kin)
    return (
        trace.steps[first - 1].name
        if first and is_rule_step(trace, trace.steps[first - 1])
        else None
    )


def _describe_refused_merge(reason: Refusal) -> str:
    """Word a merge's refusal without its particulars, so that like refusals read the same."""
    if reason.code == "cycle":
        return "a path leaves the pair and comes back; `why MODEL A B` shows one"
    if reason.code == "island-too-large" and "limit" in reason.details:
        return f"max_island_ops is {reason.details['limit']}"
    return reason.text


def _refused_merges(trace: Trace) -> dict[str, list[Refusal]]:
    """The reasons for which merges were refused, by code, with the commonest code first."""
    by_code: dict[str, list[Refusal]] = {}
    for reason in (step.reason for step in trace.steps if step.reason and as_merge(step)):
        by_code.setdefault(reason.code, []).append(reason)
    return dict(sorted(by_code.items(), key=lambda item: -len(item[1])))


def causes_report(trace: Trace, partition: Partition) -> dict[str, Any]:
    """The declined ops and the refused merges, as JSON data."""
    return {
        "blockers": [
            declined_report(b.backend, b.code, b.text) | {"ops": [op.name for op in b.ops]}
            for b in partition.blockers()
        ],
        "refused_merges": {code: len(each) for code, each in _refused_merges(trace).items()},
        "host_ops": [
            {"name": op.name, "kind": op.kind, "reason": {"code": code, "text": text}}
            for op, code, text in partition.host_ops
        ],
    }
