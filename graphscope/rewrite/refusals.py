"""Reasons for not rewriting that many passes and rules share."""

from __future__ import annotations

from typing import Any

from graphscope.base.errors import WeightsError, one_line
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Refusal


class Everyday(Refusal):
    """A reason that `why` can give, but that is too common to be a step: most Muls are not by 1."""


class Declined(Exception):
    """Lets a rule's helper refuse on its behalf."""

    def __init__(self, reason: Refusal) -> None:
        super().__init__(reason.text)
        self.reason = reason


def declined(code: str, text: str, *, everyday: bool = False, **details: Any) -> Declined:
    return Declined((Everyday if everyday else Refusal)(code, text, **details))


def not_constant(graph: Graph, value: int) -> Refusal:
    if not graph.is_overridable(value):
        return Refusal("not-constant", f"{graph.value(value).name} is not a constant")
    name = graph.origin(value).name
    text = f"{name} is an input that a caller may override; --freeze makes it a constant"
    return Refusal("overridable", text, input=name)


def no_weights(error: WeightsError) -> Refusal:
    return Refusal("no-weights", one_line(error))
