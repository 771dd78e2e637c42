"""`graphscope list`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from graphscope.backends import choose_backends
from graphscope.backends.catalogue import execution_unit, supported_kinds
from graphscope.cli import options as shared
from graphscope.cli.output import json_bytes, spinner_while, text_bytes, write_output
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import known_backends, known_rewrites, plan
from graphscope.compiler.plugin_files import load_plugins
from graphscope.describe.json_reports import SCHEMA
from graphscope.formats.layered.layer_types import LAYER_TYPES
from graphscope.lessons.lesson import load_lesson
from graphscope.plugin import Backend
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.text.terminal import TerminalText
from graphscope_samples.catalogue import LESSON_JOBS, LESSONS, SAMPLES

_Rows = list[dict[str, Any]]


def listing(
    what: Annotated[
        Literal["passes", "rules", "rewrites", "backends", "ops", "samples", "lessons"],
        typer.Argument(help="What to list."),
    ],
    backend: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_TOML", help="For ops and backends: only these backends."),
    ] = None,
    plugin: shared.Plugins = None,
    json: shared.Json = False,
) -> None:
    """List what is available."""
    with spinner_while(f"Listing {what}", shown=False):
        plugins = load_plugins(plugin or ())
        rows = _LISTS[what](Options(backends=backend or [], plugins=plugins, freeze=True))
    if json:
        write_output(json_bytes({"schema": SCHEMA, what: rows}))
        return
    for row in (row for row in rows if "how" in row):
        how = row.pop("how")
        row["backends"] = [f"{n} ({how[n]})" if n in how else n for n in row["backends"]]
    cells = [[_cell(key, value) for key, value in row.items()] for row in rows]
    (page := Page()).table([[Span(name, "text!"), *rest] for name, *rest in cells])
    write_output(text_bytes(TerminalText(sys.maxsize, page).lines))  # a description is never cut


def _cell(key: str, value: Any) -> str:
    """Format one JSON field as a table's cell."""
    if key == "runs_on":
        return f"runs on {value}" if value else ""
    return ", ".join(value) if isinstance(value, list) else str(value)


def _passes(options: Options) -> _Rows:
    """The rows of `list passes`, in pipeline order."""
    passes = plan(options).passes
    return [{"name": each.name, "stage": each.stage, "description": each.doc} for each in passes]


def _rules(options: Options) -> _Rows:
    """The rows of `list rules`."""
    return [{"name": each.name, "description": each.doc} for each in plan(options).rules]


def _rewrites(options: Options) -> _Rows:
    """The rows of `list rewrites`."""
    rewrites = known_rewrites(load_plugins(options.plugins))
    return [{"name": each.name, "description": each.doc} for each in rewrites]


def _backends(options: Options) -> _Rows:
    """The rows of `list backends`."""
    return [
        {"name": each.name, "runs_on": each.runs_on, "description": each.description}
        for each in _selected_backends(options)
    ]


def _ops(options: Options) -> _Rows:
    """The rows of `list ops`: each op kind, and the backends that take it."""
    support: dict[str, dict[str, str | None]] = {}
    for each in _selected_backends(options):
        for kind in supported_kinds(each):
            support.setdefault(kind, {})[each.name] = execution_unit(each, kind)
    return [
        {"name": kind, "layers": list(LAYER_TYPES.get(kind, ())), "backends": list(notes)}
        | {"how": {name: note for name, note in notes.items() if note}}
        for kind, notes in sorted(support.items(), key=lambda item: item[0].casefold())
    ]


def _samples(options: Options) -> _Rows:
    """The rows of `list samples`."""
    return [{"name": each.name, "description": each.description} for each in SAMPLES.values()]


def _lessons(options: Options) -> _Rows:
    """The rows of `list lessons`."""
    lessons = map(load_lesson, LESSONS)
    return [
        {
            "name": each.name,
            "job": LESSON_JOBS[each.name],
            "title": each.title,
            "description": each.summary,
        }
        for each in lessons
    ]


def _selected_backends(options: Options) -> list[Backend]:
    """The backends that --backend names, or else all that are known."""
    known, specs = known_backends(load_plugins(options.plugins)), options.backends
    return choose_backends(specs, known)[: len(set(specs))] if specs else known


_LISTS: dict[str, Callable[[Options], _Rows]] = {
    "passes": _passes,
    "rules": _rules,
    "rewrites": _rewrites,
    "backends": _backends,
    "ops": _ops,
    "samples": _samples,
    "lessons": _lessons,
}
