"""Compiles for one item of a batch, where no op mixes the items."""

from __future__ import annotations

from graphscope.base.errors import WeightsError
from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ops.batch_independence import find_sizes_operand, why_items_mix
from graphscope.ops.own import standard_kind
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import graph_pass


@graph_pass("split-batch", stage="simplify")
def split_batch(ed: Editor) -> None:
    """Compile for one item of the batch, to be run once for each, if every op allows it."""
    graph = ed.graph
    fed = [op for op in graph.required_inputs() if graph.is_used(op.outputs[0])]
    shapes = [graph.value(op.outputs[0]).shape or () for op in fed]
    batch = next((shape[0] for shape in shapes if len(shape) > 1), None)
    if not isinstance(batch, int) or batch < 2:
        return
    inputs = [op for op, shape in zip(fed, shapes, strict=True) if shape[:1] == (batch,)]
    batched = {graph.value(op.outputs[0]).id for op in inputs}
    for op in graph.ops(ROOT):
        if batched.isdisjoint(op.inputs):
            continue
        if cause := _why_not_split(graph, op, batched, batch):
            text = f"the batch of {batch} stays whole: {op.name} ({op.kind}) {cause}"
            ed.record_refusal("split-batch", Refusal("mixes-items", text), op, batch=batch)
            return
        batched.update(value for value in op.outputs if value is not None)
    with ed.step("split-batch", *inputs, batch=batch):
        for op in graph.ops(ROOT):
            if not batched.isdisjoint(op.inputs):
                _resize_to_one_item(ed, op, batch)
        for op in inputs:
            _divide_dim(ed, graph.value(op.outputs[0]), 0, batch)
            ed.set_fact(op, PerItem(batch))
        for op in (op for op in graph.outputs() if op.inputs[0] in batched):
            ed.set_fact(op, PerItem(batch, _is_detection(graph.producer(op.inputs[0]))))
            if "shape" in op.attrs:
                ed.mutator.set_attrs(op, {**op.attrs, "shape": graph.value(op.inputs[0]).shape})


def _is_detection(op: Op) -> bool:
    return standard_kind(op) == "DetectionOutput"


def _why_not_split(graph: Graph, op: Op, batched: set[int], batch: int) -> str | None:
    """Say why an op cannot run on one item of the batch at a time, or return None if it can."""
    if _is_detection(op) and any(reader.computes for reader in graph.readers(op.outputs[0])):
        return "packs the rows of all items together, and other ops read them"
    try:
        if cause := why_items_mix(graph, op, [value in batched for value in op.inputs]):
            return cause
    except WeightsError:
        return "has constant operands that cannot be read"
    for value in () if _is_detection(op) else (graph.value(v) for v in op.outputs if v is not None):
        rows = value.shape[0] if value.shape else None
        if not isinstance(rows, int) or rows % batch:
            return "has a result whose first axis does not divide among the items"
    return None


def _resize_to_one_item(ed: Editor, op: Op, batch: int) -> None:
    """Divide the batch out of an op's result shapes, and out of its constant target shape."""
    if (position := find_sizes_operand(ed.graph, op)) is not None:
        tensor = ed.graph.constant(op.inputs[position])
        assert tensor is not None
        sizes = tensor.array().copy()
        if sizes[0] > 1:
            sizes[0] //= batch
            own = ed.builder(op).const(sizes, f"{op.name}_item_shape").id
            ed.mutator.update(op, inputs=(*op.inputs[:position], own, *op.inputs[position + 1 :]))
            ed.mutator.release_operands(op.inputs)
    for value in (ed.graph.value(v) for v in op.outputs if v is not None):
        _divide_dim(ed, value, 2 if _is_detection(op) else 0, batch)


def _divide_dim(ed: Editor, value: Value, axis: int, batch: int) -> None:
    """Divide one static dimension of a value's shape by the batch size."""
    if value.shape is not None and isinstance(rows := value.shape[axis], int):
        shape = (*value.shape[:axis], rows // batch, *value.shape[axis + 1 :])
        ed.mutator.set_type(value, value.dtype, shape)
