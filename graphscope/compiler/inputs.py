"""Checks the inputs that a caller feeds against those that the graph declares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, brief_error, did_you_mean
from graphscope.ir.graph import Graph
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, dtype_name, format_shape, is_tensor, numpy_dtype


def bind_inputs(graph: Graph, inputs: Mapping[str, Any]) -> dict[int, Any]:
    """Check a caller's inputs, add the defaults, and return the data by value id."""
    where, nodes = graph.source.name, {op.name: op for op in graph.inputs()}
    if not isinstance(inputs, Mapping):
        example = f"{{{next(iter(nodes), 'x')!r}: array}}"
        raise GraphscopeError(f"{where}: run takes the inputs by name, as in {example}.")
    check_input_names(graph, inputs)
    bound = {}
    for name, op in nodes.items():
        value = graph.value(op.outputs[0])
        if name in inputs:
            bound[value.id] = convert_input(f"{where}: input {name!r}", value, inputs[name])
        elif "default" in op.attrs:
            if graph.is_used(value):
                bound[value.id] = op.attrs["default"].array()
        elif (value.dtype or "").startswith("optional("):
            bound[value.id] = None
        elif graph.is_used(value):
            raise GraphscopeError(f"{where}: input {name!r} was not given.")
    return bound


def check_input_names(graph: Graph, names: Iterable[str]) -> None:
    """Raise if one of the names is not an input of the graph."""
    known = dict.fromkeys(op.name for op in graph.inputs())
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known)
            raise GraphscopeError(f"{graph.source.name} has no input named {name!r}; {hint}")


def new_shapes(graph: Graph, bound: Mapping[int, Any]) -> dict[str, Shape] | None:
    """Return the input shapes to recompile for, or None if the data fits the graph's own.

    Dynamic dimensions stay dynamic, and each static one takes the size that was fed.
    """
    shapes, differs = {}, False
    for op in graph.inputs():
        value = graph.value(op.outputs[0])
        if value.shape is not None and is_tensor(value.dtype):
            fed = getattr(bound.get(value.id), "shape", value.shape)
            pairs = zip(value.shape, fed, strict=False)
            shapes[op.name] = tuple(given if isinstance(dim, int) else dim for dim, given in pairs)
            differs |= shapes[op.name] != value.shape
    return shapes if differs else None


def convert_input(what: str, value: Value, data: Any) -> Any:
    """Convert the data fed for an input to an array, or raise if its dtype or rank is wrong.

    `what` names the input in messages. Data that is not a tensor is returned as it is.
    """
    if (value.dtype or "").startswith("seq(") and not isinstance(data, list):
        raise GraphscopeError(f"{what} is a sequence, so it must be a list of arrays.")
    if value.dtype is None or not is_tensor(value.dtype):
        return data
    typed = isinstance(data, np.ndarray | np.generic)
    try:
        array = np.asarray(data, None if typed else numpy_dtype(value.dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise GraphscopeError(
            f"{what} is not an array of {value.dtype}: {brief_error(error)}."
        ) from None
    if not typed and array.dtype.kind in "iu" and not np.array_equal(array, data):
        raise GraphscopeError(f"{what} must be {value.dtype}, so it takes only whole numbers.")
    if dtype_name(array) != value.dtype:
        hint = "; --uint8 converts it" * ((value.dtype, array.dtype.name) == ("float32", "uint8"))
        raise GraphscopeError(f"{what} must be {value.dtype}, not {dtype_name(array)}{hint}.")
    if value.shape is not None and len(value.shape) != array.ndim:
        wanted, given = format_shape(value.shape), format_shape(array.shape)
        raise GraphscopeError(f"{what} must have shape {wanted}, not {given}.")
    return array.astype(numpy_dtype(value.dtype), copy=False)  # native byte order; str objects
