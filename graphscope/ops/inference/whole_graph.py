"""Type inference for a whole graph, op by op, through bodies and shape arithmetic."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array, Shape, Type, format_type, is_tensor, rank_only, static_shape
from graphscope.ops.dialects import dialect_of
from graphscope.ops.inference.shape_values import evaluate_shape_op, is_concrete
from graphscope.ops.inference.single_op import (
    SIZES_OPERAND,
    InferenceError,
    check_shape,
    infer_op,
    small_constants,
)
from graphscope.ops.inference.size_names import name_symbols
from graphscope.ops.inference.symbols import (
    BROADCASTING,
    DimSymbols,
    infer_reshape,
    label_of,
    with_labels,
)
from graphscope.ops.runtime.control_flow import branch_taken

_MAX_LOOP_TRIALS = 16  # for one Loop; nested loops would otherwise take exponential time


class InferredTypes(NamedTuple):
    """The result of inference: types and small computed tensors by value id, and the invalid ops.

    Dynamic dimensions in these types and tensors are the symbols of `symbols.py`.
    """

    graph: Graph
    symbolic_types: Mapping[int, Type]
    data: Mapping[int, Array]
    problems: list[tuple[Op, str]]

    @property
    def types(self) -> dict[int, Type]:
        """The types as the graph stores them, with names in place of symbols."""
        names = name_symbols(self.graph, self.symbolic_types, self.data)
        inputs = {op.outputs[0] for op in self.graph.inputs()}  # these stay as they are declared

        @cache
        def named(type_: Type) -> Type:
            return Type(type_.dtype, tuple(names.get(d) or label_of(d) for d in type_.shape or ()))

        return {
            value: with_labels(type_) if value in inputs or not type_.shape else named(type_)
            for value, type_ in self.symbolic_types.items()
        }


def infer_graph(graph: Graph) -> InferredTypes:
    """Infer the type of every value from the types of the graph's inputs.

    A type declared in the model, which may be stale, is used only where nothing can be inferred.
    """
    inference = TypeInference(graph)
    inference.infer_body(ROOT)
    for value in (graph.value(op.outputs[0]) for op in graph.inputs()):
        if not is_tensor(value.dtype):
            inference.types.pop(value.id, None)  # it keeps its declared sizes, which went unused
    types, data = inference.types.maps[0], inference.data.maps[0]
    return InferredTypes(graph, types, data, inference.problems)


class TypeInference:
    """The state of type inference over a graph, which advances one op at a time.

    A file reader that needs shapes while it builds a graph calls `visit` itself.
    """

    def __init__(self, graph: Graph, outer: TypeInference | None = None) -> None:
        """Start inference; with `outer`, a trial that sees its types and leaves them unchanged."""
        self.graph = graph
        self.symbols: DimSymbols = outer.symbols if outer else DimSymbols()
        self.types: ChainMap[int, Type] = outer.types.new_child() if outer else ChainMap()
        self.data: ChainMap[int, Array] = outer.data.new_child() if outer else ChainMap()
        self.problems: list[tuple[Op, str]] = []
        self.trials: Counter[int] = outer.trials if outer else Counter()

    def type_of(self, value: int | None) -> Type:
        """The type inferred for a value so far, or else its declared type."""
        if value is None:
            return Type()
        try:
            return self.types[value]
        except KeyError:
            type_ = self.types[value] = self.symbols.from_declared(self.graph.value(value).type)
            return type_

    def infer_body(self, body: int) -> list[Type]:
        """Infer each op of a body, and return the types of the body's outputs."""
        for op in self.graph.ops(body):
            self.visit(op)
        return [self.type_of(output.inputs[0]) for output in self.graph.outputs(body)]

    def visit(self, op: Op) -> None:
        """Infer and record the types of an op's results, or add the op to `problems`."""
        operands = [self.type_of(value) for value in op.inputs]
        try:
            types = self._infer_control(op) if op.bodies else self._infer_simple(op, operands)
        except InferenceError as error:
            shapes = ", ".join(format_type(with_labels(type_)) for type_ in operands[:3])
            self.problems.append((op, f"{error} (they are {shapes})"))
            return
        if types is None:
            types = [self._declared_result_type(value, operands) for value in op.outputs]
        for value, type_ in zip(op.outputs, types, strict=False):
            if value is not None and type_.dtype is not None:
                self.types.maps[0][value] = self.symbols.fill_unknown_dims(type_)

    def _declared_result_type(self, value: int | None, operands: Sequence[Type]) -> Type:
        """A result's declared type; only its rank if it is static and an operand is dynamic.

        Such sizes were declared before the inputs were made dynamic.
        """
        declared = self.type_of(value)
        dynamic = any(static_shape(type_.shape) is None for type_ in operands if type_.shape)
        return rank_only(declared) if dynamic and static_shape(declared.shape) else declared

    def _operand_data(self, op: Op) -> dict[int, Array]:
        """The data of the op's operands that are small constants or were evaluated, by position."""
        data = small_constants(self.graph, op)
        for known in reversed(self.data.maps):
            data |= {n: known[v] for n, v in enumerate(op.operands) if v and v in known}
        return data

    def _infer_simple(self, op: Op, operands: list[Type]) -> list[Type] | None:
        """Infer the result types of an op without bodies, and evaluate any shape arithmetic."""
        data = self._operand_data(op)
        concrete = {n: array for n, array in data.items() if is_concrete(array)}
        types = infer_op(self.graph, op, operands, concrete)
        if not types or not dialect_of(op).is_standard:
            return types
        if (shape := self._symbolic_shape(op, [t.shape for t in operands], data)) is not None:
            inferred = types[0].shape
            if inferred is not None and len(inferred) == len(shape):
                pairs = zip(shape, inferred, strict=True)
                shape = tuple(b if a is None or isinstance(b, int) else a for a, b in pairs)
            check_shape(shape)
            types[0] = Type(types[0].dtype, shape)
        if results := evaluate_shape_op(self.graph, op, operands, data, types):
            self.data |= {v: r for v, r in zip(op.outputs, results, strict=True) if v is not None}
        return types

    def _symbolic_shape(
        self, op: Op, shapes: Sequence[Shape | None], data: Mapping[int, Array]
    ) -> Shape | None:
        """The first result's shape where onnx would lose symbols, or else None.

        That is where symbols broadcast together, or arrive as an operand's data.
        """
        known = [shape for shape in shapes if shape is not None]
        if op.kind in BROADCASTING and len(known) == len(shapes):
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
                return infer_reshape(shapes[0], sizes, bool(op.attr("allowzero")))
            except ValueError as error:
                raise InferenceError(str(error)) from None
        if op.kind == "Expand":
            return None if shapes[0] is None else self.symbols.broadcast([shapes[0], sizes])
        if op.kind == "Resize":
            stretches = op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
            return sizes if sizes and stretches and not op.attr("axes") else None
        return sizes

    def _infer_control(self, op: Op) -> list[Type] | None:
        """Infer the result types of an If, Loop or Scan from its bodies.

        Any other op with bodies gives None, once its bodies are inferred.
        """
        operands = [self.type_of(value) for value in op.operands]
        kind = op.qualified_kind
        if kind == "Loop" and len(op.bodies) == 1:
            return self._infer_loop(op, operands[2:])
        if kind == "If" and (condition := self._operand_data(op).get(0)) is not None:
            if condition.size == 1 and (body := branch_taken(op, condition)) is not None:
                return self.infer_call(op, body, [])  # the other may not even fit these shapes
        scans = kind == "Scan" and (self.graph.opset() or 0) >= 9
        input_types = _scan_body_input_types(op, operands) if scans else []
        results = [self.infer_call(op, body, input_types) for _, body in op.bodies]
        if kind == "If" and len(results) == 2:
            return [_join_types(a, b) for a, b in zip(*results, strict=False)]
        if scans:
            carried = len(operands) - op.attr("num_scan_inputs", 0)
            items = results[0][carried:]
            axes = op.attr("scan_output_axes") or (0,) * len(items)
            return operands[:carried] + [_stacked(t, a) for t, a in zip(items, axes, strict=False)]
        return None

    def _infer_loop(self, op: Op, state: list[Type]) -> list[Type]:
        """Infer a Loop's result types, widening those of its carried values to a fixed point.

        A carried value may change shape between iterations, so sizes are forgotten until none does.
        """
        while True:
            self.trials[op.id] += 1
            if self.trials[op.id] > _MAX_LOOP_TRIALS:
                state = [Type(type_.dtype) for type_ in state]
            trial = TypeInference(self.graph, self)
            results = trial.infer_call(op, op.bodies[0][1], [Type(), Type(), *state])[1:]
            wider = [
                _join_types(before, Type(before.dtype, after.shape))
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

    def infer_call(self, op: Op, body: int, input_types: list[Type]) -> list[Type]:
        """Infer one body of `op` for these input types, and return the types of its outputs."""
        outer = op.captured
        given = iter(input_types)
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
                self.types[value] = self.symbols.fill_unknown_dims(rank_only(declared))
            elif type_.dtype is not None and (is_tensor(type_.dtype) or declared.dtype is None):
                self.types[value] = self.symbols.fill_unknown_dims(type_)
        return self.infer_body(body)


def _scan_body_input_types(op: Op, operands: list[Type]) -> list[Type]:
    """The input types of a Scan's body: the state, then each sequence without its scanned axis."""
    carried = len(operands) - op.attr("num_scan_inputs", 0)
    input_types, scanned = operands[:carried], operands[carried:]
    axes = op.attr("scan_input_axes") or (0,) * len(scanned)
    for (dtype, shape), axis in zip(scanned, axes, strict=False):
        if shape:
            axis %= len(shape)
            shape = shape[:axis] + shape[axis + 1 :]
        input_types.append(Type(dtype, shape))
    return input_types


def _join_types(a: Type, b: Type) -> Type:
    """What is known of a value that has either of two types."""
    if a.dtype != b.dtype:
        return Type()
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Type(a.dtype)
    dims = (x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    return Type(a.dtype, tuple(dims))


def _stacked(item: Type, axis: int) -> Type:
    """The type of an unknown number of items stacked along a new axis."""
    if item.shape is None:
        return item
    axis %= len(item.shape) + 1
    shape = (*item.shape[:axis], None, *item.shape[axis:])
    check_shape(shape)
    return Type(item.dtype, shape)
