"""`graphscope why`."""

from __future__ import annotations

from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.output import json_bytes, page_bytes, request_trace, spinner_while, write_output
from graphscope.request.inputs.matching import binding_for
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.why.questions import why_apart, why_model, why_op


@shared.with_compile_options()
def why(
    request: Request,
    op: Annotated[
        str | None, typer.Argument(metavar="[OP]", help="An op, or the tensor that it writes.")
    ] = None,
    other: Annotated[str | None, typer.Argument(metavar="[OP]", help="A second one.")] = None,
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Say why this rule did or did not match OP.")
    ] = None,
    inputs: shared.Inputs = None,
    json: shared.Json = False,
) -> None:
    """Explain why the model is cut into islands, and what would make fewer.

    An island is a group of ops that run together on one backend. With one OP, tell that op's
    history. With two, say why they are in different islands.
    """
    if rule is not None and (op is None or other is not None):
        raise GraphscopeError("--rule asks about one op, as in `why MODEL conv3 --rule conv-bn`.")
    with request_trace(request) as trace:
        page = Page(list_limit=20)
        with spinner_while(f"Looking into {request.source}"):
            if op is None:
                report = why_model(page, request, trace, binding=binding_for(trace, inputs or ()))
            elif other is None:
                report = why_op(page, request, trace, op, rule)
            else:
                report = why_apart(page, trace, op, other)
        write_output(json_bytes(report()) if json else page_bytes(page))
