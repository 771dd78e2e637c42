"""Dynamo's graph breaks and recompiles, in our words."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch

from graphscope.external.inductor.events import GraphBreak, Recompile
from graphscope.formats.pytorch.origins import model_frame

_PLAIN_REASONS = {
    "Data-dependent branching": (
        "a branch on a tensor's value",
        "Use torch.where or torch.cond in place of the branch",
    ),
    "Unsupported Tensor.item() call with capture_scalar_outputs=False": (
        "a tensor's value is taken into Python",
        "Set torch._dynamo.config.capture_scalar_outputs = True",
    ),
}
_BUILTIN = re.compile(r"builtin operator `(\w+)`")
_FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/'\"`]+/)+")
_TYPE_GUARD = re.compile(r"___check_type_id\((.*), \d+\), type=<class '(.*)'>")
_ADDRESS = re.compile(r" at 0x\w+")


def current_graph() -> str:
    """The id of the graph that Dynamo is compiling, such as `0/1`; or "" outside Dynamo."""
    return str(torch._guards.CompileContext.current_compile_id() or "")


def describe_break(error: Any, code: dict[str, Any]) -> GraphBreak:
    """Describe the error for which Dynamo breaks the graph, in the function with this `code`."""
    text, kind = str(error), getattr(error, "gb_type", None) or type(error).__name__
    explanation, hint = (_first_sentence(text, label) for label in ("Explanation", "Hint"))
    reason, advice = _PLAIN_REASONS.get(kind, (explanation or kind, hint))
    if builtin := _BUILTIN.search(explanation):
        reason, advice = f"{builtin[1]} cannot be traced", "Move it out of the compiled function"
    stack = getattr(error, "real_stack", None) or ()
    frames = [(each.filename, str(each.lineno)) for each in stack]
    _, file, line = model_frame(frames or [(code["co_filename"], str(code["co_firstlineno"]))], ())
    return GraphBreak(current_graph(), reason, advice, file, line)


def describe_recompile(reasons: Sequence[str], code: Any) -> Recompile:
    """Describe why the function with this code object is compiled again."""
    guards = (
        re.sub(r"^\S+: ", "", each).partition("\n")[0].partition("  #")[0] for each in reasons
    )
    texts = list(
        dict.fromkeys(_TYPE_GUARD.sub(r"type(\1) is \2", _without_paths(each)) for each in guards)
    )
    # A module of torch's own has no line of the user's but its call.
    callers = takewhile(lambda each: "_dynamo" not in each.filename, traceback.extract_stack())
    frames = [(each.filename, str(each.lineno)) for each in callers]
    frames.append((code.co_filename, str(code.co_firstlineno)))
    _, file, line = model_frame(frames, ())
    return Recompile(current_graph(), texts, file, line)


def _first_sentence(text: str, label: str) -> str:
    found = re.search(rf"{label}: (.*?)(?:\.\s|\n|$)", text)
    return _without_paths(found[1]) if found else ""


def _without_paths(text: str) -> str:
    return _ADDRESS.sub("", _FOLDERS.sub("", text)).strip()[:300]
