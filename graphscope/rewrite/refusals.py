"""Refusals that many passes and rules share, and the exception that carries one."""

from __future__ import annotations

from typing import Any

from graphscope.base.errors import WeightsError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Refusal


class QuietRefusal(Refusal):
    """A refusal that is too common to record as a step, though `why` can still give it.

    For example, most Muls are not by 1.
    """


class Declined(Exception):
    """Raised by a rule's helper to refuse the rewrite on the rule's behalf."""

    def __init__(self, reason: Refusal) -> None:
        super().__init__(reason.text)
        self.reason = reason


def declined(code: str, text: str, *, quiet: bool = False, **details: Any) -> Declined:
    """Make the exception that refuses a rewrite. With `quiet`, no step records the refusal."""
    return Declined((QuietRefusal if quiet else Refusal)(code, text, **details))


def not_constant(graph: Graph, value: int) -> Refusal:
    """Make the refusal for an operand that is not a constant, or is an overridable one."""
    if not graph.is_overridable(value):
        return Refusal("not-constant", f"{graph.value(value).name} is not a constant")
    name = graph.origin(value).name
    text = f"{name} is an input that a caller may override; --freeze makes it a constant"
    return Refusal("overridable", text, input=name)


def no_weights(error: WeightsError) -> Refusal:
    """Make the refusal for a rewrite whose weights cannot be read."""
    return Refusal("no-weights", brief_error(error))
