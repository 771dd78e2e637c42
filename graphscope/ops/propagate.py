"""Types for a whole graph: each op's inference in order, through bodies and shape arithmetic."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphscope.ir.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array, Dim, Type, is_tensor, static_shape
from graphscope.ops.infer import SMALL, InferenceError, infer_op, small_constants
from graphscope.ops.interpret import run_op
from graphscope.ops.schema import is_random

# Ops that exporters use to compute a shape. Their small results are worked out as we go.
_SHAPE_ARITHMETIC = frozenset(
    {"Abs", "Add", "Cast", "Ceil", "Concat", "ConstantOfShape", "Div", "Equal", "Floor", "Gather"}
    | {"Identity", "Max", "Min", "Mod", "Mul", "Neg", "Range", "ReduceProd", "Reshape", "Slice"}
    | {"Split", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where"}
)


class Inferred(NamedTuple):
    types: Mapping[int, Type]
    problems: list[tuple[Op, str]]


def infer_graph(graph: Graph) -> Inferred:
    """Types follow from the inputs. A type declared in the model, which may be stale, is used
    only where nothing can be inferred."""
    walk = _Walk(graph)
    walk.body(ROOT)
    return Inferred(walk.types.maps[0], walk.problems)


class _Walk:
    def __init__(self, graph: Graph, outer: _Walk | None = None) -> None:
        """With `outer`, this is a trial: it sees what that walk knows, and leaves it as it is."""
        self.graph = graph
        self.types: ChainMap[int, Type] = outer.types.new_child() if outer else ChainMap()
        self.data: ChainMap[int, Array] = outer.data.new_child() if outer else ChainMap()
        self.problems: list[tuple[Op, str]] = []

    def type_of(self, value: int | None) -> Type:
        if value is None:
            return Type()
        return self.types.get(value) or self.graph.value(value).type

    def body(self, body: int) -> list[Type]:
        for op in self.graph.ops(body):
            try:
                types = self.control(op) if op.bodies else self.plain(op)
            except InferenceError as error:
                self.problems.append((op, str(error)))
                continue
            for value, type_ in zip(op.outputs, types or (), strict=False):
                if value is not None and type_.dtype is not None:
                    self.types[value] = type_
        return [self.type_of(output.inputs[0]) for output in self.graph.outputs(body)]

    def plain(self, op: Op) -> list[Type] | None:
        data = small_constants(self.graph, op)
        data |= {
            n: self.data[v] for n, v in enumerate(op.inputs) if v is not None and v in self.data
        }
        types = infer_op(self.graph, op, [self.type_of(value) for value in op.inputs], data)
        if types and not op.domain:
            self.evaluate(op, types, data)
        return types

    def evaluate(self, op: Op, types: list[Type], data: dict[int, Array]) -> None:
        if op.kind in ("Shape", "Size"):
            shape = static_shape(self.type_of(op.inputs[0]).shape)
            if shape is None:
                return
            data = {0: np.broadcast_to(np.zeros((), np.uint8), shape)}
        elif op.kind not in _SHAPE_ARITHMETIC or is_random(self.graph, op):
            return
        shapes = [static_shape(type_.shape) for type_ in types]
        if any(shape is None or math.prod(shape) > SMALL for shape in shapes):
            return
        if any(value is not None and n not in data for n, value in enumerate(op.inputs)):
            return
        try:
            results = run_op(self.graph, op, [data.get(n) for n in range(len(op.inputs))])
        except GraphscopeError:
            return  # running the model will report it
        self.data |= {v: r for v, r in zip(op.outputs, results, strict=True) if v is not None}

    def control(self, op: Op) -> list[Type] | None:
        operands = [self.type_of(value) for value in op.operands]
        kind = "" if op.domain else op.kind
        if kind == "Loop" and len(op.bodies) == 1:
            return self.loop(op, operands[2:])
        scans = kind == "Scan" and (self.graph.opset() or 0) >= 9
        formals = _scan_formals(op, operands) if scans else []
        results = [self.enter(op, body, formals) for _, body in op.bodies]
        if kind == "If" and len(results) == 2:
            return [_either(a, b) for a, b in zip(*results, strict=False)]
        if scans:
            carried = len(operands) - op.attr("num_scan_inputs", 0)
            items = results[0][carried:]
            axes = op.attr("scan_output_axes") or (0,) * len(items)
            return operands[:carried] + [_stacked(t, a) for t, a in zip(items, axes, strict=False)]
        return None

    def loop(self, op: Op, state: list[Type]) -> list[Type]:
        """A carried value may change shape from turn to turn, so forget sizes until none does."""
        while True:
            trial = _Walk(self.graph, self)
            _, *results = trial.enter(op, op.bodies[0][1], [Type(), Type(), *state]) or [Type()]
            wider = [
                _either(before, Type(before.dtype, after.shape))
                for before, after in zip(state, results, strict=False)
            ]
            if wider == state:
                break
            state = wider
        self.types.update(trial.types.maps[0])
        self.problems += trial.problems
        return state + [_stacked(type_, 0) for type_ in results[len(state) :]]

    def enter(self, op: Op, body: int, formals: list[Type]) -> list[Type]:
        outer = op.captured
        given = iter(formals)
        for node in self.graph.inputs(body):
            (value,) = node.outputs
            assert value is not None
            if "capture" in node.attrs:
                source = outer[node.attrs["capture"]]
                self.types[value] = self.type_of(source)
                if source is not None and source in self.data:
                    self.data[value] = self.data[source]
            elif (type_ := next(given, Type())).dtype is not None:
                declared = self.graph.value(value)
                if type_.shape is None and declared.shape is not None:
                    type_ = Type(type_.dtype, (None,) * len(declared.shape))
                if is_tensor(type_.dtype) or declared.dtype is None:
                    self.types[value] = type_
        return self.body(body)


def _scan_formals(op: Op, operands: list[Type]) -> list[Type]:
    carried = len(operands) - op.attr("num_scan_inputs", 0)
    scanned = operands[carried:]
    formals = operands[:carried]
    for type_, axis in zip(
        scanned, op.attr("scan_input_axes") or (0,) * len(scanned), strict=False
    ):
        shape = type_.shape
        if shape:
            axis %= len(shape)
            shape = shape[:axis] + shape[axis + 1 :]
        formals.append(Type(type_.dtype, shape))
    return formals


def _either(a: Type, b: Type) -> Type:
    """What is known of a value that has one of two types."""
    if a.dtype != b.dtype:
        return Type()
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Type(a.dtype)
    return Type(
        a.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    )


def _stacked(item: Type, axis: int) -> Type:
    if item.shape is None:
        return item
    shape: list[Dim] = list(item.shape)
    shape.insert(axis % (len(shape) + 1), None)
    return Type(item.dtype, tuple(shape))
