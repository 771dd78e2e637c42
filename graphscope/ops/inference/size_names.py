"""Names the dynamic dimensions of a whole graph after those of its inputs.

Inference gives a new, nameless symbol to each size that it cannot prove equal to an earlier one.
This works out a formula for it, such as `sequence_length` or `(height+1)//2`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.binding import named_dims
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.sizes import MAX_NAME, Size, is_at_least, larger, parse_size, smaller
from graphscope.ir.types import Array, DerivedDim, Dim, Type
from graphscope.ops.inference.shape_values import (
    DATA_MOVEMENT,
    evaluate_moves,
    is_small,
)
from graphscope.ops.inference.single_op import small_constants
from graphscope.ops.inference.size_rules import Sizes, result_sizes
from graphscope.ops.inference.symbols import is_symbol, label_of

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a // b,
    "Min": smaller,
    "Max": larger,
    "Equal": lambda a, b: True if a == b else False if _differ(a, b) else None,
}


def name_symbols(
    graph: Graph, types: Mapping[int, Type], data: Mapping[int, Array]
) -> dict[Dim, Dim]:
    """Return the name of each symbol in the inferred `types` for which there is a formula.

    `data` holds the small tensors that inference has evaluated.
    """
    namer = _SizeNamer(graph, types, data)
    for op in graph.ops() if namer.sizes else ():
        namer.visit(op)
    return namer.names


class _SizeNamer:
    """Follows sizes through a graph, in the shapes of values and in their data."""

    def __init__(self, graph: Graph, types: Mapping[int, Type], data: Mapping[int, Array]) -> None:
        self._graph, self._types, self._inferred_data = graph, types, data
        self._data: dict[int, Array] = {}
        self.sizes: dict[Dim, Size | None] = {}  # by symbol
        self.names: dict[Dim, Dim] = {}
        for op in graph.inputs():
            value = graph.value(op.outputs[0])
            symbols = types.get(value.id, Type()).shape or ()
            for symbol, name in zip(symbols, named_dims(op.name, value.shape or ()), strict=False):
                if is_symbol(symbol):
                    self.sizes[symbol] = parse_size(str(name))
                    self.names[symbol] = name if name == label_of(symbol) else DerivedDim(name)

    def visit(self, op: Op) -> None:
        """Name the symbols that first appear in an op's results, and evaluate it if it is small."""
        results = [self._types.get(value or -1, Type()) for value in op.outputs]
        if any(is_symbol(d) and d not in self.sizes for r in results for d in r.shape or ()):
            shapes = [self._shape(value) for value in op.operands]
            found = result_sizes(op, shapes, self._operand_data(op))
            for result, sizes in zip(results, [*found, *found[-1:] * len(results)], strict=False):
                self._name(result, sizes)
        if results and all(map(is_small, results)) and op.outputs[0] is not None:
            with suppress(GraphscopeError, TypeError, ValueError, ZeroDivisionError):
                for value, array in zip(op.outputs, self._evaluate(op, results[0]), strict=False):
                    self._data[value or -1] = array

    def _name(self, result: Type, sizes: Sizes) -> None:
        """Record the size of each new symbol of a result; failing that, its declared name's."""
        shape = result.shape or ()
        known = sizes if len(sizes) == len(shape) else [None] * len(shape)
        for symbol, size in zip(shape, known, strict=True):
            if is_symbol(symbol) and symbol not in self.sizes:
                label = label_of(symbol)
                if size is not None and len(name := str(size)) <= MAX_NAME:
                    self.sizes[symbol] = size
                    self.names[symbol] = label if name == label else DerivedDim(name)
                else:
                    self.sizes[symbol] = parse_size(str(label)) if label else None

    def _size(self, dim: Any) -> Any:
        """The formula of a symbol, if it has one. A number is itself."""
        return self.sizes.get(dim) if isinstance(dim, str) else dim

    def _shape(self, value: int | None) -> Sizes | None:
        shape = self._types.get(value or -1, Type()).shape
        return None if shape is None else [self._size(dim) for dim in shape]

    def _operand_data(self, op: Op) -> dict[int, Array]:
        """What is known of the data of an op's operands, by position."""
        known = small_constants(self._graph, op)
        for n, value in enumerate(op.operands):
            if (outer := self._graph.outer_value(value)) in self._data:
                known[n] = self._data[outer or -1]
        return known

    def _evaluate(self, op: Op, result: Type) -> list[Array]:
        """Compute an op of shape arithmetic on formulas; nothing if it is any other op."""
        kind, inferred = op.qualified_kind, self._inferred_data.get(op.outputs[0] or -1)
        if inferred is not None and inferred.dtype != object:
            return [self._inferred_data[value or -1] for value in op.outputs]
        if kind == "Shape" and (shape := self._shape(op.inputs[0])) is not None:
            return [np.array(shape[op.attr("start", 0) : op.attr("end")], object)]
        if kind == "CastLike" and result.dtype in ("int32", "int64"):
            known = (array for n, array in self._operand_data(op).items() if not n)
            return [array if array.dtype == object else array.astype(np.int64) for array in known]
        data = self._operand_data(op) if any(v in self._data for v in op.operands) else {}
        if not data or len(data) < sum(value is not None for value in op.operands):
            return []
        operands = [data.get(n) for n in range(len(op.operands))]
        if kind in DATA_MOVEMENT:
            return evaluate_moves(self._graph, op, operands) or []
        if result.dtype not in ("int32", "int64", "bool"):
            return []
        if kind == "Cast" and result.dtype != "bool":
            return [data[0]]
        if kind == "ReduceProd" and data[0].ndim == 1:
            return [np.full((1,) * len(result.shape or ()), data[0].prod(), object)]
        if kind in _ARITHMETIC and len(data) == 2:
            apply = np.frompyfunc(lambda a, b: _unless_unknown(kind, a, b), 2, 1)
            found = np.asarray(apply(data[0].astype(object), data[1].astype(object)), object)
            is_decided = kind == "Equal" and None not in found.ravel().tolist()
            return [found.astype(bool) if is_decided else found]
        return []


def _unless_unknown(kind: str, a: Any, b: Any) -> Any:
    """One element of an arithmetic op's result; None if it is unknown or has grown too long."""
    size = None if a is None or b is None else _ARITHMETIC[kind](a, b)
    return size if len(str(size)) <= MAX_NAME else None


def _differ(a: Size, b: Size) -> bool:
    return is_at_least(a, b + 1) or is_at_least(b, a + 1)
