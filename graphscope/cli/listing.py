"""`graphscope list`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from graphscope.backends import builtin_backends, choose_backends
from graphscope.backends.catalogue import supported_kinds
from graphscope.cli import options as shared
from graphscope.cli.output import deliver, json_bytes, text_bytes
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import plan
from graphscope.ir.names import printable
from graphscope.plugin import Backend
from graphscope.views.reports import SCHEMA
from graphscope.views.text import Span
from graphscope_samples import SAMPLES

_Rows = list[dict[str, Any]]


def listing(
    what: Annotated[
        Literal["passes", "rules", "backends", "ops", "samples"],
        typer.Argument(help="What to list."),
    ],
    backend: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_TOML", help="For ops and backends: only these backends."),
    ] = None,
    json: shared.Json = False,
) -> None:
    """List what is available."""
    rows = _LISTS[what](backend or [])
    if json:
        deliver(json_bytes({"schema": SCHEMA, what: rows}))
        return
    cells = [[_cell(key, value) for key, value in row.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([c.ljust(w) for c, w in zip(row, widths, strict=True)] for row in cells)
    deliver(
        text_bytes([Span(name, "text!"), Span("  ".join(["", *rest]))] for name, *rest in padded)
    )


def _cell(key: str, value: Any) -> str:
    if key == "runs_on":
        return f"runs on {value}" if value else ""
    return printable(", ".join(value) if isinstance(value, list) else value)


def _passes(_: list[str]) -> _Rows:
    passes = plan(Options(freeze=True)).passes
    return [{"name": each.name, "stage": each.stage, "description": each.doc} for each in passes]


def _rules(_: list[str]) -> _Rows:
    return [{"name": each.name, "description": each.doc} for each in plan(Options()).rules]


def _backends(specs: list[str]) -> _Rows:
    return [
        {"name": each.name, "runs_on": each.runs_on, "description": each.description}
        for each in _chosen(specs)
    ]


def _ops(specs: list[str]) -> _Rows:
    takers: dict[str, list[str]] = {}
    for each in _chosen(specs):
        for kind in supported_kinds(each):
            takers.setdefault(kind, []).append(each.name)
    return [{"name": kind, "backends": names} for kind, names in sorted(takers.items())]


def _samples(_: list[str]) -> _Rows:
    return [{"name": each.name, "description": each.description} for each in SAMPLES.values()]


def _chosen(specs: list[str]) -> list[Backend]:
    known = builtin_backends()
    return choose_backends(specs, known)[: len(set(specs))] if specs else known


_LISTS: dict[str, Callable[[list[str]], _Rows]] = {
    "passes": _passes,
    "rules": _rules,
    "backends": _backends,
    "ops": _ops,
    "samples": _samples,
}
