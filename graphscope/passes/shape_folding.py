"""Replaces what a model computes from shapes by constants, or by a shorter computation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from graphscope.ir.records import Op, Value
from graphscope.ir.types import Array, Dim, Type
from graphscope.ops.inference.shape_values import is_concrete
from graphscope.ops.inference.single_op import SIZES_OPERAND
from graphscope.ops.inference.whole_graph import InferredTypes
from graphscope.passes.prepare import update_types
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor

_Segment = list[int] | tuple[int, int, int]  # constants; or a value, and a range of its axes


def fold_shapes(ed: Editor, follow_up: Callable[[], None]) -> None:
    """Fold shape computations until nothing changes.

    `follow_up` folds what this has made constant, which may in turn make more shapes known.
    """
    while _has_work(ed):
        _ShapeFolder(ed, update_types(ed)).run()
        last = ed.last_applied
        follow_up()
        if ed.last_applied is last:
            return


def _has_work(ed: Editor) -> bool:
    """Whether the graph has a Shape or Size op, or a value whose shape is not fully known."""
    if any(op.qualified_kind in ("Shape", "Size") for op in ed.graph.ops()):
        return True
    shapes = (value.shape for value in ed.graph.store.values.values())
    return any(shape is None or None in shape for shape in shapes)


class _ShapeFolder:
    """One sweep of shape folding, using the values that shape inference has worked out."""

    def __init__(self, ed: Editor, inferred: InferredTypes) -> None:
        self.ed, self.graph = ed, ed.graph
        self.types, self.data = inferred.symbolic_types, inferred.data

    def run(self) -> None:
        """Fold whole chains first, from the ops that use them, then the known parts of the rest."""
        nodes = list(self.graph.all_nodes())
        users = [op for op in nodes if not any(value in self.data for value in op.outputs)]
        links = [op for op in nodes if any(value in self.data for value in op.outputs)]
        for node in (*users, *reversed(links)):
            for position in range(len(node.inputs)):
                if node in self.graph:
                    self.fold_operand(self.graph.op(node.id), position)

    def fold_operand(self, op: Op, position: int) -> None:
        """Simplify one operand of an op, if it is computed from shapes."""
        value = op.inputs[position] if position < len(op.inputs) else None
        if value is None or value not in self.data:
            return
        data = self.data[value]
        gives_sizes = data.ndim == 1 and SIZES_OPERAND.get(op.qualified_kind) == position
        if not gives_sizes and not is_concrete(data):
            return
        chain = self.chain(value)
        if not any(each.kind in ("Shape", "Size") for each in chain):
            return
        if is_concrete(data):
            with self.ed.step("fold-shape", *chain):
                constant = self.ed.builder(chain[0]).const(data, self.graph.value(value).name)
                self.ed.mutator.replace_uses(value, constant)
                self.ed.mutator.remove_if_unused(chain[-1])
        else:
            self.fold_sizes(op, position, data, chain)

    def fold_sizes(self, op: Op, position: int, data: Array, chain: list[Op]) -> None:
        """Simplify an operand that is a partly symbolic shape.

        The op is dropped if it changes nothing, or else given a constant target or a shorter chain.
        """
        sizes: list[Dim] = data.tolist()
        if op.kind in ("Expand", "Reshape") and self.keeps_shape(op):
            with self.ed.step("same-shape", *chain, op):
                self.ed.mutator.replace_uses(op.outputs[0], op.inputs[0])
                self.ed.mutator.remove_if_unused(op)
        elif op.kind == "Reshape" and (target := self.constant_target(op, sizes)):
            with self.ed.step("reshape-target", *chain, op):
                constant = self.ed.builder(op).const(np.array(target, np.int64), f"{op.name}_shape")
                attrs = {key: value for key, value in op.attrs.items() if key != "allowzero"}
                self.ed.mutator.update(op, inputs=(op.inputs[0], constant.id))
                self.ed.mutator.set_attrs(op, attrs)
                self.ed.mutator.remove_if_unused(chain[-1])
        elif segments := self.split_sizes(sizes, chain):
            with self.ed.step("shorten-sizes", *chain, op):
                first = self.ed.mutator.next_id
                short = self.build(self.ed.builder(chain[-1]), segments, f"{op.name}_sizes")
                made = (key for key in range(first, self.ed.mutator.next_id) if key in self.graph)
                if sum(self.graph.op(key).computes for key in made) >= len(chain):
                    return self.ed.cancel_step()
                inputs = (*op.inputs[:position], short.id, *op.inputs[position + 1 :])
                self.ed.mutator.update(op, inputs=inputs)
                self.ed.mutator.remove_if_unused(chain[-1])

    def keeps_shape(self, op: Op) -> bool:
        """Whether an op's result provably has the type of its first operand."""
        before, after = (self.types.get(value or -1) for value in (op.inputs[0], op.outputs[0]))
        return before is not None and before.shape is not None and before == after

    def chain(self, value: int) -> list[Op]:
        """Return the ops that compute a value from shapes, with the value's producer last."""
        found: dict[int, Op] = {}
        pending = [value]
        for each in pending:
            op = self.graph.producer(each)
            if op.computes and op.id not in found:
                found[op.id] = op
                if op.kind not in ("Shape", "Size"):
                    pending += [v for v in op.inputs if v is not None and v in self.data]
        return list(found.values())[::-1]

    def constant_target(self, op: Op, sizes: Sequence[Dim]) -> list[int] | None:
        """Write symbolic sizes as a Reshape's constant target, or return None if they cannot be.

        A 0 copies the operand's size, and a -1 takes what is left.
        """
        source = self.types.get(op.inputs[0] or -1, Type()).shape or ()
        if op.attr("allowzero") and 0 in sizes:
            return None
        target = [
            size if isinstance(size, int) else 0 if size and source[n : n + 1] == (size,) else None
            for n, size in enumerate(sizes)
        ]
        if None not in target:
            return [size or 0 for size in target]
        # A copied size may turn out to be 0, which would make a new -1 ambiguous.
        if target.count(None) == 1 and all(size is None or size > 0 for size in target):
            return [size or -1 for size in target]
        return None

    def split_sizes(self, sizes: Sequence[Dim], chain: Sequence[Op]) -> list[_Segment] | None:
        """Split sizes into runs of constants and slices of the shapes that the chain reads.

        Returns None if a symbolic size is in none of those shapes.
        """
        measured = [self.graph.value(op.inputs[0]).id for op in chain if op.kind == "Shape"]
        shapes = {value: self.types.get(value, Type()).shape or () for value in measured}
        for value, shape in shapes.items():
            if shape == tuple(sizes):
                return [(value, 0, len(shape))]
        segments: list[_Segment] = []
        for size in sizes:
            last = segments[-1] if segments else None
            if isinstance(last, tuple) and shapes[last[0]][last[2] : last[2] + 1] == (size,):
                segments[-1] = (last[0], last[1], last[2] + 1)
            elif isinstance(size, int) and isinstance(last, list):
                last.append(size)
            elif isinstance(size, int):
                segments.append([size])
            elif source := next((v for v, shape in shapes.items() if size and size in shape), None):
                axis = shapes[source].index(size)
                segments.append((source, axis, axis + 1))
            else:
                return None
        return segments

    def build(self, b: Builder, segments: Sequence[_Segment], name: str) -> Value:
        """Build the ops that concatenate these segments into one shape."""
        parts = [
            b.const(np.array(run, np.int64), f"{name}_known")
            if isinstance(run, list)
            else self.build_shape_slice(b, *run, name)
            for run in segments
        ]
        return parts[0] if len(parts) == 1 else b.op("Concat", *parts, name=name, axis=0)

    def build_shape_slice(self, b: Builder, value: int, start: int, end: int, name: str) -> Value:
        """Build the ops that give the dimensions of a value from `start` up to `end`."""
        opset, whole = self.graph.opset() or 0, end - start == len(self.types[value].shape or ())
        if whole or opset >= 15:
            bounds = {} if whole else {"start": start, "end": end}
            return b.op("Shape", value, name=f"{name}_shape", **bounds)
        shape = b.op("Shape", value, name=f"{name}_shape")
        if opset < 10:
            return b.op("Slice", shape, name=f"{name}_slice", starts=[start], ends=[end])
        limits = (b.const(np.array([n], np.int64), f"{name}_limit") for n in (start, end))
        return b.op("Slice", shape, *limits, name=f"{name}_slice")
