"""Reading a lesson from its TOML file."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, one_line, suggestion
from graphscope.base.files import read_bytes
from graphscope.compiler.options import Options
from graphscope.lessons.queries import FACTS, OF_AN_OP, Query
from graphscope.request.sources import SAMPLE_PREFIX, Request
from graphscope.session.cursor import SIDES, VIEWS
from graphscope_samples import LESSONS

_Table = Mapping[str, Any]
_PLACE = (str, dict)
_TOP = {"title": str, "summary": str, "source": str, "options": dict, "page": list}
_PAGE = {
    **dict.fromkeys(("text", "done", "hint", "view", "select"), str),
    **dict.fromkeys(("options", "goal", "answer", "choices"), dict),
    **{"at": _PLACE, "keep": bool},
}
_QUERY = {
    **dict.fromkeys(("pass", "rule", "outcome", "reason", "op"), str),
    "nth": int,
    "before": bool,
}
_GOAL = {"at": _PLACE, **dict.fromkeys(("select", "view", "side", "option", "verdict"), str)}
_ANSWER = {"fact": str, "at": _PLACE, "op": str}
_OPTIONS = {each.name: object for each in fields(Options)}
_WORDS: dict[str, Sequence[str]] = {
    "view": VIEWS,
    "side": SIDES,
    "fact": list(FACTS),
    "option": list(_OPTIONS),
    "outcome": ("applied", "refused", "failed"),
    "verdict": ("right", "wrong"),
}
_TYPES = {str: "text", dict: "a table", list: "a list", bool: "true or false", int: "a number"}


@dataclass(frozen=True)
class LessonPage:
    text: str
    request: Request
    at: Query | None = None
    view: str = "ops"
    select: str | None = None
    keep: bool = False  # the learner's own vetoes and fixes
    goal: _Table = field(default_factory=dict)
    answer: _Table = field(default_factory=dict)
    choices: Mapping[str, str] = field(default_factory=dict)
    hint: str = ""
    done: str = ""


@dataclass(frozen=True)
class Lesson:
    name: str
    title: str
    summary: str
    pages: Sequence[LessonPage]


def load_lesson(name: str, plugins: Sequence[str] = ()) -> Lesson:
    """A built-in lesson by its name or its number, or a file."""
    numbered = dict(zip(map(str, range(1, len(LESSONS) + 1)), LESSONS, strict=True))
    name = numbered.get(name, name)
    path = LESSONS.get(name, Path(name))
    if not path.exists() and not path.suffix:
        raise GraphscopeError(f"there is no lesson named {name!r}; {suggestion(name, LESSONS)}")
    data = read_bytes(path)
    try:
        top = _checked(
            tomllib.loads(decode_text(data, errors="strict")), _TOP, "title", "source", "page"
        )
        pages = [_page(n, page, top, path, plugins) for n, page in enumerate(top["page"], start=1)]
    except (ValueError, RecursionError, GraphscopeError) as error:
        raise GraphscopeError(
            f"{path}: {one_line(error)}".removesuffix(".") + "." * ("?" not in str(error))
        ) from None
    return Lesson(name, top["title"], top.get("summary", ""), pages)


def _page(number: int, page: Any, top: _Table, path: Path, plugins: Sequence[str]) -> LessonPage:
    try:
        page = _checked(page, _PAGE, "text")
        goal = _checked(page.get("goal", {}), _GOAL)
        answer = _checked(page["answer"], _ANSWER, "fact") if "answer" in page else {}
        for place in (
            each["at"] for each in (page, goal, answer) if isinstance(each.get("at"), dict)
        ):
            _checked(place, _QUERY)
        if (goal and answer) or (page.get("choices") and not answer):
            raise GraphscopeError("a page has either a goal, or an answer and perhaps choices")
        if answer.get("fact") in OF_AN_OP and "op" not in answer:
            raise GraphscopeError(f"the fact {answer['fact']!r} needs an op")
        labels = list(page.get("choices", {}).values())
        if len(labels) > 9 or not all(isinstance(label, str) for label in labels):
            raise GraphscopeError("choices takes up to nine texts")
        options = _checked({**top.get("options", {}), **page.get("options", {})}, _OPTIONS)
        request = _request(top["source"], Options(**options), path.parent, plugins)
    except GraphscopeError as error:
        raise GraphscopeError(f"page {number}: {error}") from None
    return LessonPage(request=request, **{k: v for k, v in page.items() if k != "options"})


def _request(source: str, options: Options, folder: Path, plugins: Sequence[str]) -> Request:
    """Files are looked for beside the lesson. It may be a stranger's, so it cannot load code."""
    for each in (each for each in options.plugins if not str(each).startswith(SAMPLE_PREFIX)):
        raise GraphscopeError(
            f"a lesson cannot load {each}, as that runs code; give it with --plugin"
        )
    backends = [str(folder / b) if b.endswith(".toml") else b for b in map(str, options.backends)]
    source = source if source.startswith(SAMPLE_PREFIX) else str(folder / source)
    return Request(source, options).changed(backends=backends, plugins=[*options.plugins, *plugins])


def _checked(table: Any, types: Mapping[str, Any], *needed: str) -> _Table:
    if not isinstance(table, dict):
        raise GraphscopeError("it should be a table")
    for key, value in table.items():
        if key not in types:
            raise GraphscopeError(f"{key!r} is not a key here; {suggestion(key, types)}")
        if not isinstance(value, types[key]):
            raise GraphscopeError(f"{key} takes {_TYPES.get(types[key], 'a STEP or a table')}")
        if key in _WORDS and value not in _WORDS[key]:
            raise GraphscopeError(f"{value!r} is no {key}; {suggestion(value, _WORDS[key])}")
    for key in (key for key in needed if not table.get(key)):
        raise GraphscopeError(f"{key} is missing")
    return table
