"""GraphPass and its decorator. A pass is a function of an Editor, with a name and a stage."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.ir.steps import CodeLocation
from graphscope.rewrite.editor import Editor

STAGES = ("prepare", "simplify", "assign", "partition", "lower")


@dataclass(frozen=True)
class GraphPass:
    """A pass: its function, the stage that it runs in, and how it is supervised."""

    name: str
    stage: str
    doc: str
    function: Callable[[Editor], None]
    source: CodeLocation | None
    backend: str | None = None  # if it is a backend's, and so may edit only that one's ops
    budgeted: bool = True  # in steps
    runs_plugin_code: bool = False  # it runs a plugin's code, which may never return


def graph_pass(name: str, *, stage: str) -> Callable[[Callable[[Editor], None]], GraphPass]:
    """Make a pass of a function. This registers nothing: list the pass in a Plugin."""
    if stage not in STAGES:
        raise GraphscopeError(
            f"pass {name}: {stage!r} is not a stage; {did_you_mean(stage, STAGES)}"
        )

    def make(function: Callable[[Editor], None]) -> GraphPass:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise GraphscopeError(f"pass {name} must be a plain function, or it would never run.")
        return GraphPass(name, stage, doc_summary(function), function, source_location(function))

    return make


def doc_summary(function: Any) -> str:
    """Return the first paragraph of a function's docstring, on one line."""
    return " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())


def source_location(function: Any) -> CodeLocation | None:
    """Return the file and line that define a function, a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return None
    module = getattr(function, "__module__", None) or ""
    ours = module.startswith("graphscope.")
    file = f"{module.replace('.', '/')}.py" if ours else Path(code.co_filename).name
    return CodeLocation(file, code.co_firstlineno)
