"""Types for a whole graph: each op's inference in order, through bodies and shape arithmetic."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array, Shape, Type, format_type, is_tensor, rank_only, static_shape
from graphscope.ops.dialects import dialect_of
from graphscope.ops.inference.shape_values import evaluate, is_concrete
from graphscope.ops.inference.single_op import (
    SIZES_OPERAND,
    InferenceError,
    check_shape,
    infer_op,
    small_constants,
)
from graphscope.ops.inference.symbols import Symbols, labelled, reshaped
from graphscope.ops.runtime.control_flow import branch_taken

_PATIENCE = 16  # trials of one Loop; loops within loops would otherwise take exponential time
_BROADCASTING = frozenset(
    {"Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max"}
    | {"Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor"}
)


class Inferred(NamedTuple):
    """By value id. Sizes in `exact` and `data` are the symbols of `symbols.py`."""

    exact: Mapping[int, Type]
    data: Mapping[int, Array]
    problems: list[tuple[Op, str]]

    @property
    def types(self) -> dict[int, Type]:
        return {value: labelled(type_) for value, type_ in self.exact.items()}


def infer_graph(graph: Graph) -> Inferred:
    """Types follow from the inputs. A type declared in the model, which may be stale, is used
    only where nothing can be inferred."""
    walk = Walk(graph)
    walk.body(ROOT)
    for value in (graph.value(op.outputs[0]) for op in graph.inputs()):
        if not is_tensor(value.dtype):
            walk.types.pop(value.id, None)  # it keeps its declared sizes, which went unused
    return Inferred(walk.types.maps[0], walk.data.maps[0], walk.problems)


class Walk:
    """Inference so far. A reader that needs shapes as it builds a graph calls `visit` itself."""

    def __init__(self, graph: Graph, outer: Walk | None = None) -> None:
        """With `outer`, this is a trial: it sees what that walk knows, and leaves it as it is."""
        self.graph = graph
        self.symbols: Symbols = outer.symbols if outer else Symbols()
        self.types: ChainMap[int, Type] = outer.types.new_child() if outer else ChainMap()
        self.data: ChainMap[int, Array] = outer.data.new_child() if outer else ChainMap()
        self.problems: list[tuple[Op, str]] = []
        self.trials: Counter[int] = outer.trials if outer else Counter()

    def type_of(self, value: int | None) -> Type:
        if value is None:
            return Type()
        try:
            return self.types[value]
        except KeyError:
            type_ = self.types[value] = self.symbols.declared(self.graph.value(value).type)
            return type_

    def body(self, body: int) -> list[Type]:
        for op in self.graph.ops(body):
            self.visit(op)
        return [self.type_of(output.inputs[0]) for output in self.graph.outputs(body)]

    def visit(self, op: Op) -> None:
        operands = [self.type_of(value) for value in op.inputs]
        try:
            types = self.control(op) if op.bodies else self.plain(op, operands)
        except InferenceError as error:
            shapes = ", ".join(format_type(labelled(type_)) for type_ in operands[:3])
            self.problems.append((op, f"{error} (they are {shapes})"))
            return
        if types is None:
            types = [self.unless_stale(value, operands) for value in op.outputs]
        for value, type_ in zip(op.outputs, types, strict=False):
            if value is not None and type_.dtype is not None:
                self.types[value] = self.symbols.completed(type_)

    def unless_stale(self, value: int | None, operands: Sequence[Type]) -> Type:
        """Fixed sizes that follow from free ones were declared before those were made free."""
        declared = self.type_of(value)
        free = any(static_shape(type_.shape) is None for type_ in operands if type_.shape)
        return rank_only(declared) if free and static_shape(declared.shape) else declared

    def data_of(self, op: Op) -> dict[int, Array]:
        computed = ((n, v) for n, v in enumerate(op.operands) if v is not None and v in self.data)
        return small_constants(self.graph, op) | {n: self.data[v] for n, v in computed}

    def plain(self, op: Op, operands: list[Type]) -> list[Type] | None:
        data = self.data_of(op)
        concrete = {n: array for n, array in data.items() if is_concrete(array)}
        types = infer_op(self.graph, op, operands, concrete)
        if not types or not dialect_of(op).is_standard:
            return types
        if (shape := self.symbolic_shape(op, [t.shape for t in operands], data)) is not None:
            inferred = types[0].shape
            if inferred is not None and len(inferred) == len(shape):
                pairs = zip(shape, inferred, strict=True)
                shape = tuple(b if a is None or isinstance(b, int) else a for a, b in pairs)
            check_shape(shape)
            types[0] = Type(types[0].dtype, shape)
        if results := evaluate(self.graph, op, operands, data, types):
            self.data |= {v: r for v, r in zip(op.outputs, results, strict=True) if v is not None}
        return types

    def symbolic_shape(
        self, op: Op, shapes: Sequence[Shape | None], data: Mapping[int, Array]
    ) -> Shape | None:
        """What onnx's inference loses: symbols that meet, or that arrive as data."""
        known = [shape for shape in shapes if shape is not None]
        if op.kind in _BROADCASTING and len(known) == len(shapes):
            return self.symbols.broadcast(known)
        if op.kind == "MatMul" and len(known) == 2 and min(map(len, known)) > 1:
            a, b = known
            return (*self.symbols.broadcast([a[:-2], b[:-2]]), a[-2], b[-1])
        position = SIZES_OPERAND.get(op.kind, -1)
        if position not in data or data[position].ndim != 1:
            return None
        sizes: Shape = tuple(data[position].tolist())
        if op.kind == "Reshape":
            try:
                return reshaped(shapes[0], sizes, bool(op.attr("allowzero")))
            except ValueError as error:
                raise InferenceError(str(error)) from None
        if op.kind == "Expand":
            return None if shapes[0] is None else self.symbols.broadcast([shapes[0], sizes])
        if op.kind == "Resize":
            stretches = op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
            return sizes if sizes and stretches and not op.attr("axes") else None
        return sizes

    def control(self, op: Op) -> list[Type] | None:
        operands = [self.type_of(value) for value in op.operands]
        kind = op.qualified_kind
        if kind == "Loop" and len(op.bodies) == 1:
            return self.loop(op, operands[2:])
        if kind == "If" and (condition := self.data_of(op).get(0)) is not None:
            if condition.size == 1 and (body := branch_taken(op, condition)) is not None:
                return self.enter(op, body, [])  # the other may not even fit these shapes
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
            self.trials[op.id] += 1
            if self.trials[op.id] > _PATIENCE:
                state = [Type(type_.dtype) for type_ in state]
            trial = Walk(self.graph, self)
            _, *results = trial.enter(op, op.bodies[0][1], [Type(), Type(), *state]) or [Type()]
            wider = [
                _either(before, Type(before.dtype, after.shape))
                for before, after in zip(state, results, strict=False)
            ]
            if wider == state:
                break
            state = wider
        self.types.update(trial.types.maps[0])
        self.data.update(trial.data.maps[0])
        self.problems += trial.problems
        # An optional may go in, and come out as what it holds.
        state = [Type(b.dtype or a.dtype, a.shape) for a, b in zip(state, results, strict=False)]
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
                continue
            type_, declared = next(given, None), self.graph.value(value).type
            if type_ is None:
                self.types[value] = self.symbols.completed(rank_only(declared))
            elif type_.dtype is not None and (is_tensor(type_.dtype) or declared.dtype is None):
                self.types[value] = self.symbols.completed(type_)
        return self.body(body)


def _scan_formals(op: Op, operands: list[Type]) -> list[Type]:
    carried = len(operands) - op.attr("num_scan_inputs", 0)
    formals, scanned = operands[:carried], operands[carried:]
    axes = op.attr("scan_input_axes") or (0,) * len(scanned)
    for (dtype, shape), axis in zip(scanned, axes, strict=False):
        if shape:
            axis %= len(shape)
            shape = shape[:axis] + shape[axis + 1 :]
        formals.append(Type(dtype, shape))
    return formals


def _either(a: Type, b: Type) -> Type:
    """What is known of a value that has one of two types."""
    if a.dtype != b.dtype:
        return Type()
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Type(a.dtype)
    dims = (x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    return Type(a.dtype, tuple(dims))


def _stacked(item: Type, axis: int) -> Type:
    if item.shape is None:
        return item
    axis %= len(item.shape) + 1
    shape = (*item.shape[:axis], None, *item.shape[axis:])
    check_shape(shape)
    return Type(item.dtype, shape)
