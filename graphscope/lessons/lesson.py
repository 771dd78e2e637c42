"""Reading a lesson from its TOML file."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, brief_error, did_you_mean
from graphscope.base.files import read_bytes
from graphscope.compiler.options import Options
from graphscope.lessons.queries import FACTS, OP_FACTS, Query
from graphscope.request.sources import SAMPLE_PREFIX, Request
from graphscope.session.cursor import SIDES, VIEWS
from graphscope_samples import LESSONS

_TomlTable = Mapping[str, Any]
# The keys that each table may have, with their types.
_AT = (str, dict)
_LESSON_KEYS = {"title": str, "summary": str, "source": str, "options": dict, "page": list}
_PAGE_KEYS = {
    **dict.fromkeys(("text", "done", "hint", "view", "select"), str),
    **dict.fromkeys(("options", "goal", "answer", "choices"), dict),
    **{"at": _AT, "keep": bool},
}
_STEP_FILTERS = ("pass", "rule", "outcome", "reason", "op")
_QUERY_KEYS = {**dict.fromkeys(_STEP_FILTERS, str), "nth": int, "before": bool}
_GOAL_KEYS = {"at": _AT, **dict.fromkeys(("select", "view", "side", "option", "verdict"), str)}
_ANSWER_KEYS = {"fact": str, "at": _AT, "op": str}
_OPTION_KEYS = {each.name: object for each in fields(Options)}
_ALLOWED_VALUES: dict[str, Sequence[str]] = {
    "view": VIEWS,
    "side": SIDES,
    "fact": list(FACTS),
    "option": list(_OPTION_KEYS),
    "outcome": ("applied", "refused", "failed"),
    "verdict": ("right", "wrong"),
}
_TYPE_NAMES = {str: "text", dict: "a table", list: "a list", bool: "true or false", int: "a number"}


@dataclass(frozen=True)
class LessonPage:
    """One page of a lesson: its text, what the TUI shows, and an optional goal or question."""

    text: str
    request: Request
    at: Query | None = None
    view: str = "ops"
    select: str | None = None
    keep: bool = False  # keep the learner's vetoes and fixes from the page before
    goal: _TomlTable = field(default_factory=dict)
    answer: _TomlTable = field(default_factory=dict)
    choices: Mapping[str, str] = field(default_factory=dict)
    hint: str = ""
    done: str = ""  # shown in place of `text` once the page is solved

    @property
    def is_task(self) -> bool:
        """Whether the page has a goal to reach or a question to answer."""
        return bool(self.goal or self.answer)


@dataclass(frozen=True)
class Lesson:
    """A titled sequence of pages. `name` is a built-in lesson's name, or else the file's path."""

    name: str
    title: str
    summary: str
    pages: Sequence[LessonPage]


def load_lesson(name: str, plugins: Sequence[str] = ()) -> Lesson:
    """Load and check a lesson, given a built-in one's name or number, or a file's path.

    `plugins` are added to the options of every page.
    """
    numbered = {str(number): each for number, each in enumerate(LESSONS, start=1)}
    name = numbered.get(name, name)
    path = LESSONS.get(name, Path(name))
    if not path.exists() and not path.suffix:
        raise GraphscopeError(f"there is no lesson named {name!r}; {did_you_mean(name, LESSONS)}")
    data = read_bytes(path)
    try:
        top = tomllib.loads(decode_text(data, errors="strict"))
        _check_table(top, _LESSON_KEYS, "title", "source", "page")
        pages = [_parse_page(n, page, top, path, plugins) for n, page in enumerate(top["page"], 1)]
    except (ValueError, RecursionError, GraphscopeError) as error:
        message = f"{path}: {brief_error(error)}".removesuffix(".")
        raise GraphscopeError(message if "?" in str(error) else f"{message}.") from None
    return Lesson(name, top["title"], top.get("summary", ""), pages)


def _parse_page(
    number: int, page: Any, top: _TomlTable, path: Path, plugins: Sequence[str]
) -> LessonPage:
    """Check one `[[page]]` table and build its page. `top` is the lesson's top-level table."""
    try:
        page = _check_table(page, _PAGE_KEYS, "text")
        goal = _check_table(page.get("goal", {}), _GOAL_KEYS)
        answer = _check_table(page["answer"], _ANSWER_KEYS, "fact") if "answer" in page else {}
        for table in (page, goal, answer):
            if isinstance(table.get("at"), dict):
                _check_table(table["at"], _QUERY_KEYS)
        if (goal and answer) or (page.get("choices") and not answer):
            raise GraphscopeError("a page has either a goal, or an answer and perhaps choices")
        if answer.get("fact") in OP_FACTS and "op" not in answer:
            raise GraphscopeError(f"the fact {answer['fact']!r} needs an op")
        labels = list(page.get("choices", {}).values())
        if len(labels) > 9 or not all(isinstance(label, str) for label in labels):
            raise GraphscopeError("choices takes up to nine texts")
        options = _check_table({**top.get("options", {}), **page.get("options", {})}, _OPTION_KEYS)
        request = _make_request(top["source"], Options(**options), path.parent, plugins)
    except GraphscopeError as error:
        raise GraphscopeError(f"page {number}: {error}") from None
    return LessonPage(request=request, **{k: v for k, v in page.items() if k != "options"})


def _make_request(source: str, options: Options, folder: Path, plugins: Sequence[str]) -> Request:
    """Build what a page compiles, resolving file names against the lesson's folder.

    A lesson may come from anyone, so the only plugins that it may name are the samples.
    """
    for name in options.plugins:
        if not str(name).startswith(SAMPLE_PREFIX):
            raise GraphscopeError(f"a lesson cannot load {name}, as that runs code; use --plugin")
    backends = [str(folder / b) if b.endswith(".toml") else b for b in map(str, options.backends)]
    source = source if source.startswith(SAMPLE_PREFIX) else str(folder / source)
    return Request(source, options).with_options(
        backends=backends, plugins=[*options.plugins, *plugins]
    )


def _check_table(table: Any, types: Mapping[str, Any], *required: str) -> _TomlTable:
    """Return a TOML table after checking its keys, their types and their allowed values."""
    if not isinstance(table, dict):
        raise GraphscopeError("it should be a table")
    for key, value in table.items():
        if key not in types:
            raise GraphscopeError(f"{key!r} is not a key here; {did_you_mean(key, types)}")
        if not isinstance(value, types[key]):
            raise GraphscopeError(f"{key} takes {_TYPE_NAMES.get(types[key], 'a STEP or a table')}")
        if (allowed := _ALLOWED_VALUES.get(key)) and value not in allowed:
            raise GraphscopeError(f"{value!r} is not a valid {key}; {did_you_mean(value, allowed)}")
    for key in (key for key in required if not table.get(key)):
        raise GraphscopeError(f"{key} is missing")
    return table
