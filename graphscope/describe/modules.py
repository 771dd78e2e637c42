"""Describes modules, and the module and source line of an op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from graphscope.base.wording import plural
from graphscope.draw.scene.frame import Frame
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.ir.steps import CodeLocation
from graphscope.modules.module_map import module_map
from graphscope.modules.origins import Origin, path_pattern
from graphscope.modules.tree import Module, common_module
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first
from graphscope.trace.model import Trace

_KINDS = {
    "stack": "Repeated layers.",
    "block": "The file names no module here; this one was found by its repeats.",
    "part": "These ops are closed only to save room.",
}
_OPS_SCANNED = 500  # for a module's source line


def explain_origin(page: Page, trace: Trace, ops: Sequence[Op], label_width: int = 0) -> None:
    """Write the modules and source lines of some ops, as far as they are known."""
    origins = [module_map(trace).origin(op.id) for op in ops[:_OPS_SCANNED] if op.computes]
    named = {each.module: each.module_class for each in origins if each.module}
    if named:
        texts = [path + f" ({name})" * bool(name) for path, name in named.items()]
        page.field("module", join_first(texts, 3), label_width=label_width)
    if lines := dict.fromkeys(str(each.source) for each in origins if each.source):
        page.field("source", join_first(list(lines), 3), label_width=label_width)


def module_of_ops(trace: Trace, ops: Sequence[Op]) -> str:
    """The path of the innermost named or repeated module that holds these ops."""
    homes = [module_map(trace).home(op.id) for op in ops[:_OPS_SCANNED] if op.computes]
    around = reduce(common_module, homes).lineage() if homes else ()
    return next((each.path for each in around if each.kind in ("named", "block")), "")


def modules_phrase(trace: Trace, ops: Sequence[Op]) -> str:
    """Name the modules that hold most of some ops, with `*` for a layer's number."""
    paths = (module_map(trace).origin(op.id).module for op in ops)
    counts = Counter(path_pattern(path) for path in paths if path)
    return join_first([path for path, _ in counts.most_common()], 2)


def origin_report(trace: Trace, op: Op) -> dict[str, Any]:
    """An op's module, its class and its source line, as JSON."""
    origin = module_map(trace).origin(op.id) if op.id in trace.known_ops else Origin()
    source = origin.source and origin.source._asdict()
    return {"module": origin.module, "module_class": origin.module_class, "source": source}


def source_of_module(frame: Frame, module: Module) -> CodeLocation | None:
    """The source line of the first op in a module that has one."""
    keys = frame.table.flow.ids[frame.table.in_order(frame.table.span(module))[:_OPS_SCANNED]]
    origins = sorted(map(frame.modules.origin, keys.tolist()), key=lambda each: len(each.scopes))
    return next((each.source for each in origins if each.source), None)


def explain_module(page: Page, frame: Frame, module: Module) -> None:
    """Write what a module is, what it holds, and where that runs."""
    table = frame.table
    span = table.span(module)
    page.paragraph(module.path, "text!")
    if module.kind in _KINDS:
        page.paragraph(_KINDS[module.kind], "soft")
    if module.module_class:
        page.field("class", module.module_class)
    if source := source_of_module(frame, module):
        page.field("source", str(source))
    islands = table.island_count(span)
    page.field(
        "holds",
        plural(table.count(module), "op") + f" in {plural(islands, 'island')}" * bool(islands),
    )
    reasons = Counter(table.reasons[span].tolist())
    if causes := [(code, count) for code, count in reasons.most_common() if code >= 0]:
        page.heading("declined")
    for code, count in page.limited(causes):
        page.paragraph(table.codes.reasons[code], lead=Span(f"{count:>3} ", "bad"))
    page.heading("kinds (enter opens)")
    for kind, count in page.limited(table.commonest_kinds(span)):
        page.row(Span(f"{count:>3} ", "wire"), Span(short_kind(kind)))
