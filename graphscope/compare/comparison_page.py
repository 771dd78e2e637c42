"""A comparison of two models, as a page and as JSON."""

from __future__ import annotations

from collections import Counter
from typing import Any

from graphscope.base.wording import plural
from graphscope.compare.comparison import Comparison, OpEdit
from graphscope.describe.json_reports import SCHEMA, name_and_kind
from graphscope.describe.ops import format_attr, list_ops, value_label
from graphscope.ir.records import Op
from graphscope.ir.types import format_type
from graphscope.modules.origins import path_pattern, read_origins
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first

_MAX_MODULES = 4


def explain_comparison(page: Page, found: Comparison) -> None:
    """Write on `page` whether two graphs are equal, and each difference."""
    changed = _edits_by_op(found)
    if found.same:
        text = "The graphs have the same structure." if found.unread else "The graphs are equal."
        page.paragraph(text, lead=Span("✓ ", "good"))
    else:
        counts = f"{len(found.removed)} removed, {len(found.added)} added, {len(changed)} changed"
        text = f"The graphs differ: {counts}; {plural(len(found.weights), 'weight')} changed."
        page.paragraph(text, "text!", Span("✗ ", "bad"))
    if found.unread:
        text = f"{plural(found.unread, 'weight')} could not be compared: the data is missing."
        page.paragraph(text, lead=Span("! ", "changed"))
    for domain, was, now in found.opsets:
        page.field(f"opset {domain}".strip(), f"{was} → {now}")
    old, new = read_origins(found.matching.old), read_origins(found.matching.new)
    edited = [*found.added, *(op for op, _ in changed), *(edit.op for edit in found.weights)]
    origins = [*(old.get(op.id) for op in found.removed), *(new.get(op.id) for op in edited)]
    modules = Counter(each.module for each in origins if each and each.module)
    if len(modules) > _MAX_MODULES:
        modules = Counter(map(path_pattern, modules.elements()))
    if modules:
        texts = [f"{path} ({count:,})" for path, count in modules.most_common()]
        page.field("modules", join_first(texts, _MAX_MODULES))
    if lines := Counter(str(each.source) for each in origins if each and each.source):
        page.field("source", join_first([line for line, _ in lines.most_common()], _MAX_MODULES))
    list_ops(page, found.removed, "- ", "bad")
    list_ops(page, found.added, "+ ", "good")
    for op, edits in changed:
        list_ops(page, [op], "~ ", "changed")
        for edit in edits:
            lead = Span(f"  {edit['what']}  ", "wire")
            page.paragraph(f"{edit['before']} → {edit['after']}", lead=lead)
    if found.weights:
        page.heading("weights")
    for op, what, before, after, distance in found.weights:
        list_ops(page, [op], "~ ", "changed")
        a, b = format_attr(before), format_attr(after)
        text = f"{a} → {b}" if a != b else a
        if before.type == after.type:
            text += ", other data" if distance is None else f", differs by up to {distance:.3g}"
        page.paragraph(text, lead=Span(f"  {what}  ", "wire"))


def comparison_report(found: Comparison) -> dict[str, Any]:
    """The JSON form of a comparison."""

    weights = [
        name_and_kind(op)
        | {"what": what, "before": format_type(a.type), "after": format_type(b.type)}
        | {"max_abs_diff": distance}
        for op, what, a, b, distance in found.weights
    ]
    return {
        "schema": SCHEMA,
        "same": found.same,
        "removed": [name_and_kind(op) for op in found.removed],
        "added": [name_and_kind(op) for op in found.added],
        "changed": [name_and_kind(op) | {"edits": edits} for op, edits in _edits_by_op(found)],
        "weights": weights,
        "weights_not_compared": found.unread,
        "opsets": [{"domain": domain, "before": a, "after": b} for domain, a, b in found.opsets],
    }


def _edits_by_op(found: Comparison) -> list[tuple[Op, list[dict[str, str]]]]:
    """List each changed op with its edits, formatted as text."""
    grouped: dict[int, tuple[Op, list[dict[str, str]]]] = {}
    for edit in found.edits:
        grouped.setdefault(edit.op.id, (edit.op, []))[1].append(_format_edit(found, edit))
    return list(grouped.values())


def _format_edit(found: Comparison, edit: OpEdit) -> dict[str, str]:
    """Format an edit's two sides as text; an operand is named by its producer."""
    sides = (found.matching.old, edit.before), (found.matching.new, edit.after)
    was, now = (value_label(g, v) if edit.is_operand else format_attr(v) for g, v in sides)
    return {"what": edit.what, "before": was, "after": now}
