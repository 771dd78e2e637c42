"""A pass is a function of an Editor, with a name and a stage."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.rewrite.editor import Editor

STAGES = ("prepare", "simplify", "assign", "partition", "lower")


@dataclass(frozen=True)
class GraphPass:
    name: str
    stage: str
    doc: str
    function: Callable[[Editor], None]


def graph_pass(name: str, *, stage: str) -> Callable[[Callable[[Editor], None]], GraphPass]:
    """Make a pass of a function. This registers nothing: list the pass in a Plugin."""
    if stage not in STAGES:
        raise GraphscopeError(f"pass {name}: {stage!r} is not a stage; {suggestion(stage, STAGES)}")
    return lambda function: GraphPass(name, stage, summary(function), function)


def summary(function: Any) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
