"""Parses `--shape`, in our spelling and in those of trtexec and OpenVINO."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.types import Dim, Shape, format_shape

_NUMBER = r"[0-9]{1,18}"
_DYNAMIC = (
    rf"\?|-1|(?:{_NUMBER})?\.\.(?:{_NUMBER})?"  # OpenVINO's ranges, such as 1..8, stay dynamic
)
_DIM = re.compile(rf"{_NUMBER}|{_DYNAMIC}|[^\W\d]\w*")
# A name may itself hold any of `=`, `:` and `[`, so it takes all that it can.
_SEPARATED = re.compile(r"(?s)(?P<name>.+)(?P<sign>[=:])(?P<dims>[^=:]+)")
_BRACKETED = re.compile(r"(?s)(?P<name>[^\[].*)(?P<sign>)(?P<dims>\[[^\[]*\])")
# A comma that ends one input's shape: the next name follows, and then its own shape.
_NEXT_INPUT = re.compile(r"(?<=[\w?\])]),\s*(?=[^,\[\]()]+[=:\[])")


def parse_shapes(specs: Iterable[str], load: Callable[[], Graph]) -> dict[str, Shape]:
    """Parse the values of --shape into shapes by input name.

    `load` is called only if a shape names no input.
    """
    shapes: dict[str, Shape] = {}
    for spec in specs:
        named = [_parse_named(part) for part in _NEXT_INPUT.split(spec)]
        if not all(named):
            named = [_parse_named(spec)]  # those commas were part of a name
        if all(named):
            shapes.update(each for each in named if each)
        elif (shape := _parse_dims(spec)) and any(not isinstance(dim, str) for dim in shape):
            shapes[_only_input(load(), shape)] = shape
        else:
            raise GraphscopeError(
                f"--shape takes INPUT=1x3x300x300, INPUT:1x3x300x300 or INPUT[1,3,300,300], "
                f"or DIMENSION=128, not {spec!r}."
            )
    return shapes


def _parse_named(spec: str) -> tuple[str, Shape] | None:
    """Parse one input's name and shape, or give None."""
    for match in filter(None, (_SEPARATED.fullmatch(spec), _BRACKETED.fullmatch(spec))):
        name, text = match["name"], match["dims"]
        if match["sign"] == ":":  # trtexec quotes a name that holds a colon
            name, text = re.sub(r"^'(.+)'$", r"\1", name), "[]" if text == "scalar" else text
        if (shape := _parse_dims(text)) is not None:
            return name, shape
    return None


def _parse_dims(text: str) -> Shape | None:
    """Parse a shape, or give None. `?` or a name is dynamic; with commas, a name may hold an x."""
    inner = text.strip("[]() ")
    words = [word.strip() for word in re.split("," if "," in inner else "[x×]", inner)]
    if not inner:
        return () if text.strip() else None
    return tuple(map(_parse_dim, words)) if all(map(_DIM.fullmatch, words)) else None


def _parse_dim(word: str) -> Dim:
    """Parse one dimension."""
    return int(word) if word.isdigit() else None if re.fullmatch(_DYNAMIC, word) else word


def _only_input(graph: Graph, shape: Shape) -> str:
    """The name of the one input that a bare shape must be meant for."""
    inputs, where = graph.required_inputs(), graph.source.name
    if len(inputs) != 1:
        names = ", ".join(op.name for op in inputs) or "none"
        sizes = format_shape(shape).strip("[]").replace("×", "x")
        raise GraphscopeError(
            f"{where}: write --shape INPUT={sizes} to say which input it is (of {names})."
        )
    name, declared = inputs[0].name, graph.value(inputs[0].outputs[0]).shape
    if declared is not None and len(declared) != len(shape):
        raise GraphscopeError(
            f"{where}: --shape gives rank {len(shape)}, and {name!r} is {format_shape(declared)}; "
            "to change its rank, name it, as in --shape INPUT=1x3x300x300."
        )
    return name
