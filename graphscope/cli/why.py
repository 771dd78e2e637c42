"""`graphscope why`."""

from __future__ import annotations

from typing import Annotated

import typer

from graphscope.cli import options as shared
from graphscope.cli.output import deliver, json_bytes, page_width, text_bytes, traced, working
from graphscope.debug.lineage import find_op, lineage_of
from graphscope.debug.rule_verdicts import RuleJudge
from graphscope.views.explain_rules import (
    explain_history,
    explain_near,
    explain_verdict,
    why_op_report,
)
from graphscope.views.page import Page
from graphscope.workspace.sources import Request


@shared.compiles()
def why(
    request: Request,
    op: Annotated[str, typer.Argument(metavar="OP", help="An op, or the tensor that it writes.")],
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="How far this rule's pattern got.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Explain which rules fired at an op, and what stopped those that nearly did."""
    with traced(request) as trace:
        lineage = lineage_of(trace, find_op(trace, op))
        with working(f"Matching rules at {op}"):
            judge = RuleJudge(trace, request.pipeline, lineage)
            verdicts = [judge.judge(rule)] if rule else judge.near()
        if json:
            deliver(json_bytes(why_op_report(trace, lineage, verdicts)))
            return
        page = Page(page_width())
        explain_history(page, trace, lineage)
        if rule:
            explain_verdict(page, verdicts[0])
        else:
            explain_near(page, verdicts)
        deliver(text_bytes(page.lines))
