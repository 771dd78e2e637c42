"""`graphscope why`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.destinations import parse_destination, require_model_file
from graphscope.cli.notes import note
from graphscope.cli.output import json_bytes, page_bytes, request_trace, spinner_while, write_output
from graphscope.explain.answer import Question, answer_why
from graphscope.ir.islands import IslandModel
from graphscope.request.code_files import files_read
from graphscope.request.sources import Request
from graphscope.trace.query import is_of_provider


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
    fix: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.onnx",
            parser=parse_destination,
            help="Write the model with the plan's changes, and no others.",
        ),
    ] = None,
    json: shared.Json = False,
) -> None:
    """Explain why the model is cut into islands, and how to change it to make fewer.

    An island is a group of ops that run together on one backend. With one OP, tell that op's
    history. With two, say why they are in different islands.
    """
    (question := Question(op, other, rule)).check()
    if fix is not None:
        _check_fix(request, fix, inputs or (), is_about_an_op=op is not None)
    with request.sharing_provider(), request_trace(request) as trace:
        if (
            trace.error is not None
            and is_of_provider(trace)
            and not IslandModel(trace.at("end")).islands
        ):
            return  # it has no islands to explain, and `request_trace` reports the failure
        with spinner_while(f"Looking into {request.source}"):
            page, report, answer = answer_why(
                request, trace, question, inputs or (), offers_fix=not fix
            )
        write_output(json_bytes(report()) if json else page_bytes(page))
        if fix is not None and answer and answer.plan and not answer.plan.last.error:
            with spinner_while(f"Writing {fix}"):
                result = answer.write_fixed_model(fix)
            note(result)


def _check_fix(
    request: Request, path: Path, inputs: Sequence[str], *, is_about_an_op: bool
) -> None:
    """Raise unless --fix can write this file, before any time is spent."""
    if is_about_an_op:
        raise GraphscopeError("--fix applies the plan for the whole model, so name no OP.")
    if not (request.uses_our_compiler or request.uses_provider):
        raise GraphscopeError(
            "--fix needs the model and a partitioner: --backend, --with PROVIDER or --provider-log."
        )
    require_model_file(path, files_read(request, inputs))
