"""The three questions of `why`. Each writes its answer on a page, and can give it as JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.ir.islands import IslandModel
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.lineage.history import final_op, find_op, history_of
from graphscope.trace.model import Trace
from graphscope.why.fixes import find_fixes
from graphscope.why.pages.history import explain_history, history_report
from graphscope.why.pages.partition import (
    apart_report,
    explain_apart,
    explain_partition,
    partition_report,
)
from graphscope.why.pages.rules import explain_near, explain_verdict
from graphscope.why.partition import Partition
from graphscope.why.rule_verdicts import RuleJudge
from graphscope.why.separation import separation

Report = Callable[[], dict[str, Any]]


def why_model(page: Page, request: Request, trace: Trace, *, fixes_first: bool = False) -> Report:
    now = Partition(trace.at("end"))
    if not now.count and not trace.header.backends:
        raise GraphscopeError(f"{request.source}: it shows no islands, so ask about an OP.")
    if trace.status == "ok" and not now.count and now.graph.ops():
        raise GraphscopeError(f"{request.source}: it has no islands, since `assign` did not run.")
    can_try = request.is_ours and trace.error is None
    fixes = find_fixes(trace, request.pipeline, now) if can_try else None
    explain_partition(page, trace, now, fixes, fixes_first=fixes_first)
    return lambda: partition_report(trace, now, fixes)


def why_op(page: Page, request: Request, trace: Trace, name: str, rule: str | None) -> Report:
    history, model = history_of(trace, find_op(trace, name)), IslandModel(trace.at("end"))
    judge = RuleJudge(trace, request.pipeline, history)
    if not (ours := bool(trace.header.backends)) and rule is not None:
        raise GraphscopeError(f"{request.source}: --rule asks about our own compiler's rules.")
    verdicts = [judge.judge(rule)] if rule is not None else judge.near() if ours else []
    if rule is None:
        explain_history(page, trace, history, model)
        explain_near(page, verdicts)
    else:
        explain_verdict(page, verdicts[0])
    return lambda: history_report(trace, history, model, verdicts)


def why_apart(page: Page, trace: Trace, *names: str) -> Report:
    model = IslandModel(trace.at("end"))
    a, b = (final_op(trace, model, name) for name in names)
    for name, op in zip(names, (a, b), strict=True):
        if name != op.name:
            page.paragraph(f"{name} ends up in {op.name}.", "soft")
    found = separation(trace, model, a, b)
    explain_apart(page, trace, model, a, b, found)
    return lambda: apart_report(model, a, b, found)
