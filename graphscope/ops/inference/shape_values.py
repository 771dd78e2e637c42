"""Compile-time evaluation of the small tensors that a model computes from shapes.

One that is not wholly known is an array of objects: ints, symbols, and None for unknown.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array, Dim, Shape, Type, numpy_dtype, static_shape
from graphscope.ops.inference.single_op import SMALL_SIZE
from graphscope.ops.inference.symbols import is_symbol
from graphscope.ops.runtime.interpret import run_op

_SIZE_DTYPES = ("int32", "int64")
# Ops that only move elements, with the operands that they move them from.
DATA_MOVEMENT = {
    "Concat": slice(None),
    "Where": slice(1, 3),
    **dict.fromkeys(("Gather", "Identity", "Reshape", "Slice", "Split"), slice(1)),
    **dict.fromkeys(("Squeeze", "Transpose", "Unsqueeze"), slice(1)),
}
_ELEMENTWISE = frozenset({"Abs", "Add", "Div", "Max", "Min", "Mod", "Mul", "Neg", "Sub"})
_SHAPE_ARITHMETIC = frozenset(
    {"And", "Cast", "Ceil", "ConstantOfShape", "Equal", "Floor", "Greater", "GreaterOrEqual"}
    | {"Less", "LessOrEqual", "Not", "Or", "Range", "ReduceProd", *DATA_MOVEMENT, *_ELEMENTWISE}
)


def is_concrete(array: Array) -> bool:
    """Whether an evaluated array holds only numbers, and no symbols or unknowns."""
    return bool(array.dtype != object)


def shape_op_dims(op: Op, shape: Shape) -> Shape:
    """The dimensions that a Shape op returns for an operand of this shape."""
    return shape[op.attr("start", 0) : op.attr("end")]


def evaluate_shape_op(
    graph: Graph, op: Op, types: Sequence[Type], data: Mapping[int, Array], results: Sequence[Type]
) -> list[Array] | None:
    """Compute the results of a Shape, a Size or an op of shape arithmetic, or return None.

    `data` holds what is known of the operands, by position.
    """
    if op.kind in ("Shape", "Size"):
        shape = types[0].shape
        if shape is not None and op.kind == "Shape":
            return [_as_concrete(np.array(shape_op_dims(op, shape), object), "int64")]
        sizes = static_shape(shape)
        if sizes is None or math.prod(sizes) >= 1 << 63:
            return None
        return [np.array(math.prod(sizes), np.int64)]
    if op.kind not in _SHAPE_ARITHMETIC or not data or not all(map(is_small, results)):
        return None
    if "string" in (type_.dtype for type_ in (*types, *results)):
        return None
    operands: list[Array | None] = []
    for n, value in enumerate(op.inputs):
        if value is None or n in data:
            operands.append(data.get(n))
        elif op.kind == "Concat" and types[n].dtype in _SIZE_DTYPES and is_small(types[n]):
            operands.append(np.full(static_shape(types[n].shape) or (), None, object))
        else:
            return None
    try:
        if all(operand is None or is_concrete(operand) for operand in operands):
            return run_op(graph, op, operands)
        found = _evaluate_symbolic(graph, op, operands, results[0].dtype)
    except GraphscopeError:
        return None  # running the model will report it
    return found and [_as_concrete(r, str(t.dtype)) for r, t in zip(found, results, strict=True)]


def _evaluate_symbolic(
    graph: Graph, op: Op, operands: list[Array | None], dtype: str | None
) -> list[Array] | None:
    """Evaluate an op on operands that hold symbols or unknowns, or return None."""
    given = [operand for operand in operands if operand is not None]
    if op.kind == "Equal":
        verdicts = np.asarray(np.frompyfunc(_dims_equal, 2, 1)(*given), object)
        return None if None in verdicts.ravel().tolist() else [verdicts]
    if dtype not in _SIZE_DTYPES:
        return None
    if op.kind == "Cast":
        return given
    if op.kind in DATA_MOVEMENT:
        return evaluate_moves(graph, op, operands)
    if op.kind not in _ELEMENTWISE or any(v.dtype.kind not in "Oi" for v in given):
        return None
    columns = np.broadcast_arrays(*(operand.astype(object) for operand in given))
    known = [np.asarray(np.frompyfunc(lambda d: type(d) is int, 1, 1)(c), bool) for c in columns]
    numbers = [np.where(k, c, 1).astype(dtype) for k, c in zip(known, columns, strict=True)]
    (result,) = run_op(graph, op, numbers)
    return [np.where(np.all(known, axis=0), result.astype(object), np.array(None))]


def evaluate_moves(graph: Graph, op: Op, operands: list[Array | None]) -> list[Array] | None:
    """Evaluate an op that only moves elements, such as Gather, on symbolic operands.

    It runs the kernel on the elements' positions, and sees where each one lands.
    """
    pool: list[Dim] = []
    for n in range(len(operands))[DATA_MOVEMENT[op.kind]]:
        if (operand := operands[n]) is not None:
            operands[n] = len(pool) + np.arange(operand.size).reshape(operand.shape)
            pool += operand.ravel().tolist()
    if not all(operand is None or is_concrete(operand) for operand in operands):
        return None
    elements = np.array(pool, object)
    return [np.asarray(elements[places], object) for places in run_op(graph, op, operands)]


def _dims_equal(a: Dim, b: Dim) -> bool | None:
    """Whether two dimensions are equal, or None if that is only known at run time."""
    if a is None or b is None:
        return None
    if a == b or not (is_symbol(a) or is_symbol(b)):
        return a == b
    # No size is negative, which is what exporters test before an Expand.
    return False if any(isinstance(dim, int) and dim < 0 for dim in (a, b)) else None


def _as_concrete(array: Array, dtype: str) -> Array:
    """Convert an object array to `dtype` if it holds only ints, or else return it as it is."""
    if all(isinstance(item, int) for item in array.ravel().tolist()):
        return np.array(array.tolist()).astype(numpy_dtype(dtype)).reshape(array.shape)
    return array


def is_small(type_: Type) -> bool:
    """Whether the type has a static shape with few enough elements to evaluate."""
    shape = static_shape(type_.shape)
    return shape is not None and math.prod(filter(None, shape)) <= SMALL_SIZE
