"""Float16 inside a device's islands, with conversions at their edges."""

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
from graphscope.ir.types import Array, Type, is_tensor
from graphscope.ops.inference.single_op import InferenceError, infer_op
from graphscope.ops.own import is_layer
from graphscope.ops.schema import schema_of
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

WIDE, NARROW = "float32", "float16"
_MOVING = "Concat Flatten Identity Reshape Slice Split Squeeze Transpose Unsqueeze".split()
_MAX_NARROW = float(np.finfo(NARROW).max)


def convert_precision(devices: Collection[str]) -> GraphPass:
    @graph_pass("convert-precision", stage="lower")
    def apply(ed: Editor) -> None:
        """Hold weights and results as float16 on the device, and convert at its islands' edges."""
        for island in IslandModel(ed.graph).islands.values():
            if island.backend in devices:
                _Island(ed, island).convert()

    return apply


class _Island:
    def __init__(self, ed: Editor, island: LiveIsland) -> None:
        self.ed, self.graph, self.island = ed, ed.graph, island
        self.narrowed: list[int] = []
        self.copies: dict[int, int] = {}  # of each value, in the other precision

    def convert(self) -> None:
        ed, graph, wide = self.ed, self.graph, set()
        ops = [graph.op(op.id) for op in self.island.ops]  # as earlier islands have rewired them
        indices: set[int | None] = set()
        for op in ops:
            if _handles_indices(graph, op, indices):
                wide.add(op.id)
                indices.update(op.outputs)
            elif refusal := _must_stay_wide(graph, op):
                wide.add(op.id)
                with ed.step("convert", op):
                    ed.refuse(refusal)
        values = (v for op in ops for v in (*op.inputs, *op.outputs))
        inside = {op.id for op in ops}
        narrow = inside - wide
        floats = {v for v in values if v is not None and graph.value(v).dtype == WIDE}
        with ed.step("convert", *ops, island=self.island.label, to=NARROW):
            ed.mutator.step.within_one_island = True
            first_new = ed.mutator.next_id
            for value in sorted(floats):
                self.narrow_if_ours(value, narrow)
            for op in ops:
                self.retype(op, floats, op.id in narrow)
            for value in self.narrowed:
                for reader in graph.readers(value):
                    if reader.id not in inside and reader.id < first_new:
                        copy = self.copy(value, graph.producer(value))
                        inputs = tuple(copy if v == value else v for v in reader.inputs)
                        ed.mutator.update(reader, inputs=inputs)
            if not ed.mutator.step.changes:
                ed.cancel_step()

    def narrow_if_ours(self, value: int, narrow: set[int]) -> None:
        """A constant that only we read, and only as float16, needs no copy."""
        graph, tensor = self.graph, self.graph.constant(value)
        reads = (
            (op, n) for op in graph.readers(value) for n, v in enumerate(op.inputs) if v == value
        )
        if tensor and all(op.id in narrow and _takes_narrow(graph, op, n) for op, n in reads):
            attrs = MappingProxyType({"value": _narrowed(tensor)})
            self.ed.mutator.update(graph.producer(value), attrs=attrs)
            self.ed.mutator.set_type(value, NARROW, tensor.shape)

    def retype(self, op: Op, floats: set[int], narrow: bool) -> None:
        from graphscope.ops.proto import DTYPE_CODES

        ed, graph, inputs = self.ed, self.graph, list(op.inputs)
        for n, value in enumerate(op.inputs):
            wanted = NARROW if narrow and _takes_narrow(graph, op, n) else WIDE
            if value is not None and value in floats and graph.value(value).dtype != wanted:
                inputs[n] = self.copy(value, op)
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

    def copy(self, value: int, near: Op) -> int:
        from graphscope.ops.proto import DTYPE_CODES

        if value not in self.copies:
            dtype = NARROW if self.graph.value(value).dtype == WIDE else WIDE
            b, name = self.ed.builder(near), f"{self.graph.producer(value).name}_f{dtype[-2:]}"
            if tensor := self.graph.constant(value):
                self.copies[value] = b.const_from_tensor(_narrowed(tensor), name).id
            else:
                self.copies[value] = b.op("Cast", value, to=DTYPE_CODES[dtype], name=name).id
        return self.copies[value]


def _narrowed(tensor: Tensor) -> Tensor:
    def load() -> Array:
        with np.errstate(over="ignore"):
            return tensor.array().astype(NARROW)

    narrow = Tensor(NARROW, tensor.shape, load)
    narrow.source_metadata = tensor.source_metadata
    return narrow


def _takes_narrow(graph: Graph, op: Op, position: int) -> bool:
    schema = schema_of(graph, op)
    if schema is None or is_layer(op):
        return schema is not None
    formal = schema.inputs[min(position, len(schema.inputs) - 1)]
    return f"tensor({NARROW})" in formal.types


def _result_dtypes(graph: Graph, op: Op) -> list[str | None]:
    types = [Type() if value is None else graph.value(value).type for value in op.inputs]
    try:
        results = None if op.bodies else infer_op(graph, op, types, {})
    except InferenceError:
        results = None
    return [type_.dtype for type_ in results or ()]


def _handles_indices(graph: Graph, op: Op, indices: Collection[int | None]) -> bool:
    """Caffe holds indices as floats, and float16 is exact only up to 2048."""
    if op.kind == "Cast":
        ends = (graph.value(value).dtype for value in (op.inputs[0], op.outputs[0]))
        return not {"int32", "int64"}.isdisjoint(ends)
    data = op.inputs if op.kind == "Concat" else op.inputs[:1]
    return op.kind == "CTCGreedyDecoder" or (op.kind in _MOVING and any(v in indices for v in data))


def _must_stay_wide(graph: Graph, op: Op) -> Refusal | None:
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
