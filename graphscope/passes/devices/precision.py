"""Converts a device's islands to float16, with Casts at their inputs and outputs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from graphscope.base.errors import WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, is_tensor
from graphscope.ops.inference.single_op import InferenceError, infer_op
from graphscope.ops.own import is_layer
from graphscope.ops.schema import schema_of
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

WIDE, NARROW = "float32", "float16"
_DATA_MOVEMENT = "Concat Flatten Identity Reshape Slice Split Squeeze Transpose Unsqueeze".split()
_MAX_NARROW = float(np.finfo(NARROW).max)


def convert_precision(devices: Collection[str]) -> GraphPass:
    """Make the pass that converts the islands of these devices to float16."""

    @graph_pass("convert-precision", stage="lower")
    def apply(ed: Editor) -> None:
        """Hold weights and results as float16 on the device, and convert at its islands' edges."""
        for island in IslandModel(ed.graph).islands.values():
            if island.backend in devices:
                _Float16Converter(ed, island).convert()

    return apply


class _Float16Converter:
    """Converts one island to float16."""

    def __init__(self, ed: Editor, island: LiveIsland) -> None:
        self.ed, self.graph, self.island = ed, ed.graph, island
        self.narrowed: list[int] = []
        self.copies: dict[int, int] = {}  # of each value, in the other precision

    def convert(self) -> None:
        """Convert the island in one step, leaving in float32 the ops that need it."""
        ed, graph, wide = self.ed, self.graph, set()
        ops = [graph.op(op.id) for op in self.island.ops]  # as earlier islands have rewired them
        indices: set[int | None] = set()
        for op in ops:
            if _handles_indices(graph, op, indices):
                wide.add(op.id)
                indices.update(op.outputs)
            elif refusal := _float16_refusal(graph, op):
                wide.add(op.id)
                ed.record_refusal("convert", refusal, op)
        values = (v for op in ops for v in (*op.inputs, *op.outputs))
        inside = {op.id for op in ops}
        narrow = inside - wide
        floats = {v for v in values if v is not None and graph.value(v).dtype == WIDE}
        with ed.step("convert", *ops, island=self.island.label, to=NARROW):
            ed.mutator.step.within_one_island = True
            first_new = ed.mutator.next_id
            for value in sorted(floats):
                self.narrow_constant(value, narrow)
            for op in ops:
                self.retype(op, floats, op.id in narrow)
            for value in self.narrowed:
                for reader in graph.readers(value):
                    if reader.id not in inside and reader.id < first_new:
                        copy = self.converted(value, graph.producer(value))
                        inputs = tuple(copy if v == value else v for v in reader.inputs)
                        ed.mutator.update(reader, inputs=inputs)
            if not ed.mutator.step.changes:
                ed.cancel_step()

    def narrow_constant(self, value: int, narrow: set[int]) -> None:
        """Convert a constant in place if it is read only as float16, by the ops in `narrow`."""
        graph, tensor = self.graph, self.graph.constant(value)
        reads = (
            (op, n) for op in graph.readers(value) for n, v in enumerate(op.inputs) if v == value
        )
        if tensor and all(op.id in narrow and _takes_float16(graph, op, n) for op, n in reads):
            self.ed.mutator.set_attrs(graph.producer(value), {"value": _to_float16(tensor)})
            self.ed.mutator.set_type(value, NARROW, tensor.shape)

    def retype(self, op: Op, floats: set[int], narrow: bool) -> None:
        """Give an op its operands in the precision that it runs in, and update its result types."""
        from graphscope.ops.proto import DTYPE_CODES

        ed, graph, inputs = self.ed, self.graph, list(op.inputs)
        for n, value in enumerate(op.inputs):
            wanted = NARROW if narrow and _takes_float16(graph, op, n) else WIDE
            if value is not None and value in floats and graph.value(value).dtype != wanted:
                inputs[n] = self.converted(value, op)
        new = replace(op, inputs=tuple(inputs))
        if narrow and op.qualified_kind == "Cast" and op.attr("to") == DTYPE_CODES[WIDE]:
            new = replace(new, attrs=MappingProxyType({**op.attrs, "to": DTYPE_CODES[NARROW]}))
        if new == op and not floats.intersection(op.inputs):
            return
        if new != op:
            ed.mutator.put(new)
            ed.mutator.release_operands(op.inputs)
        for value, dtype in zip(op.outputs, _result_dtypes(graph, new), strict=False):
            if value is not None and value in floats and dtype == NARROW:
                ed.mutator.set_type(value, NARROW, graph.value(value).shape)
                self.narrowed.append(value)

    def converted(self, value: int, near: Op) -> int:
        """Return a value in the other precision, creating its Cast or constant on first use."""
        from graphscope.ops.proto import DTYPE_CODES

        if value not in self.copies:
            dtype = NARROW if self.graph.value(value).dtype == WIDE else WIDE
            b, name = self.ed.builder(near), f"{self.graph.producer(value).name}_f{dtype[-2:]}"
            if tensor := self.graph.constant(value):
                self.copies[value] = b.const_from_tensor(_to_float16(tensor), name).id
            else:
                self.copies[value] = b.op("Cast", value, to=DTYPE_CODES[dtype], name=name).id
        return self.copies[value]


def _to_float16(tensor: Tensor) -> Tensor:
    """Return a float16 version of a tensor, which is converted only when it is read."""

    def load() -> Array:
        with np.errstate(over="ignore"):
            return tensor.array().astype(NARROW)

    narrow = Tensor(NARROW, tensor.shape, load)
    narrow.source_metadata = tensor.source_metadata
    return narrow


def _takes_float16(graph: Graph, op: Op, position: int) -> bool:
    """Whether an op's schema allows float16 for the operand at this position."""
    schema = schema_of(graph, op)
    if schema is None or is_layer(op):
        return schema is not None
    formal = schema.inputs[min(position, len(schema.inputs) - 1)]
    return f"tensor({NARROW})" in formal.types


def _result_dtypes(graph: Graph, op: Op) -> list[str | None]:
    """Infer the dtypes of an op's results, or return [] if they cannot be inferred."""
    try:
        results = None if op.bodies else infer_op(graph, op, graph.types(op.inputs), {})
    except InferenceError:
        results = None
    return [type_.dtype for type_ in results or ()]


def _handles_indices(graph: Graph, op: Op, indices: Collection[int | None]) -> bool:
    """Whether an op makes or moves indices that are held as floats, and so must stay float32.

    Caffe holds indices as floats, and float16 is exact only up to 2048.
    """
    if op.kind == "Cast":
        dtypes = (graph.value(value).dtype for value in (op.inputs[0], op.outputs[0]))
        return not {"int32", "int64"}.isdisjoint(dtypes)
    data = op.inputs if op.kind == "Concat" else op.inputs[:1]
    moves_them = op.kind in _DATA_MOVEMENT and any(v in indices for v in data)
    return moves_them or op.kind == "CTCGreedyDecoder"


def _float16_refusal(graph: Graph, op: Op) -> Refusal | None:
    """Return why an op must stay in float32, or None if it can run in float16."""
    dtypes = _result_dtypes(graph, op)
    if any(dtype and not is_tensor(dtype) for dtype in dtypes):
        return Refusal("dtype", f"{op.name} stays in {WIDE}, as it makes a sequence or an optional")
    if not dtypes:
        text = f"{op.name} stays in {WIDE}, as the types of its results cannot be inferred"
        return Refusal("dtype", text)
    for value in () if op.kind == "Clip" else op.inputs:  # a bound may well become infinite
        tensor = graph.constant(value)
        try:
            data = np.abs(tensor.array()) if tensor and tensor.dtype == WIDE else np.zeros(0)
        except WeightsError:
            continue
        if (largest := data.max(initial=0, where=np.isfinite(data))) > _MAX_NARROW:
            name = graph.value(value).name
            text = f"{op.name} stays in {WIDE}, as {name} holds {largest:.3g}, beyond {NARROW}"
            return Refusal("not-finite", text)
    return None
