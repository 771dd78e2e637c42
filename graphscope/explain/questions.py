"""`why` about one op, or two. Each answer is written on a page, and can be given as JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.explain.kernels import KernelAnswer
from graphscope.explain.pages import placement
from graphscope.explain.pages.history import explain_history, history_report
from graphscope.explain.pages.rules import explain_near_misses, explain_verdict
from graphscope.explain.rule_verdicts import RuleJudge
from graphscope.explain.separation import diagnose_separation
from graphscope.ir.islands import IslandModel
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.lineage.history import final_op, find_op, history_of
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script

Report = Callable[[], dict[str, Any]]


def why_op(page: Page, request: Request, trace: Trace, name: str, rule: str | None) -> Report:
    """Explain an op's history, or one rule's verdict on it; return a maker of the JSON."""
    history, model = history_of(trace, find_op(trace, name)), IslandModel(trace.at("end"))
    has_rules = bool(trace.header.backends) and not is_of_script(trace)
    if rule is None:
        verdicts = (
            RuleJudge(trace, request.pipeline, history).relevant_verdicts() if has_rules else []
        )
        explain_history(page, trace, history, model)
        explain_near_misses(page, verdicts)
    elif has_rules:
        verdicts = [RuleJudge(trace, request.pipeline, history).judge(rule)]
        explain_verdict(page, verdicts[0])
    else:
        raise GraphscopeError(f"{request.source}: --rule asks about our own compiler's rules.")
    return lambda: history_report(trace, history, model, verdicts)


def why_apart(page: Page, request: Request, trace: Trace, *names: str) -> Report:
    """Explain why two named ops are in different islands; return a maker of the JSON."""
    model = IslandModel(trace.at("end"))
    a, b = (final_op(trace, model, name) for name in names)
    for name, op in zip(names, (a, b), strict=True):
        if name != op.name:
            page.paragraph(f"{name} ends up in {op.name}.", "soft")
    if is_of_script(trace):
        found = KernelAnswer(request, trace).separation(a, b)
    else:
        found = diagnose_separation(trace, model, a, b)
    placement.explain_separation(page, trace, model, a, b, found)
    return lambda: placement.separation_report(model, a, b, found)
