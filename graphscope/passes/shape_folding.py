"""Replacing what a model computes from shapes by constants, or by the shortest way to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MappingProxyType

import numpy as np

from graphscope.ir.records import Op, Value
from graphscope.ir.types import Array, Dim, Type
from graphscope.ops.inference.shape_values import is_concrete
from graphscope.ops.inference.single_op import SIZES_OPERAND
from graphscope.ops.inference.whole_graph import Inferred
from graphscope.passes.prepare import update_types
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor

_Run = list[int] | tuple[int, int, int]  # constants; or a value, and a range of its axes


def fold_shapes(ed: Editor, follow_up: Callable[[], None]) -> None:
    """`follow_up` folds what this has made constant, which may in turn settle more shapes."""
    while _has_work(ed):
        _Folder(ed, update_types(ed)).run()
        last = ed.last_applied
        follow_up()
        if ed.last_applied is last:
            return


def _has_work(ed: Editor) -> bool:
    if any(op.qualified_kind in ("Shape", "Size") for op in ed.graph.ops()):
        return True
    shapes = (value.shape for value in ed.graph.store.values.values())
    return any(shape is None or None in shape for shape in shapes)


class _Folder:
    def __init__(self, ed: Editor, inferred: Inferred) -> None:
        self.ed, self.graph = ed, ed.graph
        self.types, self.data = inferred.exact, inferred.data

    def run(self) -> None:
        """Whole chains first, from the ops that use them; then known parts of what is left."""
        nodes = list(self.graph.all_nodes())
        users = [op for op in nodes if not any(value in self.data for value in op.outputs)]
        links = [op for op in nodes if any(value in self.data for value in op.outputs)]
        for node in (*users, *reversed(links)):
            for position in range(len(node.inputs)):
                if node in self.graph:
                    self.fold_operand(self.graph.op(node.id), position)

    def fold_operand(self, op: Op, position: int) -> None:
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
        sizes: list[Dim] = data.tolist()
        if op.kind in ("Expand", "Reshape") and self.keeps_shape(op):
            with self.ed.step("same-shape", *chain, op):
                self.ed.mutator.replace_uses(op.outputs[0], op.inputs[0])
                self.ed.mutator.remove_if_unused(op)
        elif op.kind == "Reshape" and (target := self.constant_target(op, sizes)):
            with self.ed.step("reshape-target", *chain, op):
                constant = self.ed.builder(op).const(np.array(target, np.int64), f"{op.name}_shape")
                attrs = {key: value for key, value in op.attrs.items() if key != "allowzero"}
                self.ed.mutator.update(
                    op, inputs=(op.inputs[0], constant.id), attrs=MappingProxyType(attrs)
                )
                self.ed.mutator.remove_if_unused(chain[-1])
        elif runs := self.runs(sizes, chain):
            with self.ed.step("shorten-sizes", *chain, op):
                first = self.ed.mutator.next_id
                short = self.build(self.ed.builder(chain[-1]), runs, f"{op.name}_sizes")
                made = (key for key in range(first, self.ed.mutator.next_id) if key in self.graph)
                if sum(self.graph.op(key).computes for key in made) >= len(chain):
                    return self.ed.cancel_step()
                inputs = (*op.inputs[:position], short.id, *op.inputs[position + 1 :])
                self.ed.mutator.update(op, inputs=inputs)
                self.ed.mutator.remove_if_unused(chain[-1])

    def keeps_shape(self, op: Op) -> bool:
        before, after = (self.types.get(value or -1) for value in (op.inputs[0], op.outputs[0]))
        return before is not None and before.shape is not None and before == after

    def chain(self, value: int) -> list[Op]:
        """The ops that compute a value from shapes, with the value's own op last."""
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
        """A 0 copies the operand's size, and a -1 takes what is left."""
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

    def runs(self, sizes: Sequence[Dim], chain: Sequence[Op]) -> list[_Run] | None:
        """The sizes as stretches of constants, and of the shapes that the chain reads."""
        measured = [self.graph.value(op.inputs[0]).id for op in chain if op.kind == "Shape"]
        shapes = {value: self.types.get(value, Type()).shape or () for value in measured}
        for value, shape in shapes.items():
            if shape == tuple(sizes):
                return [(value, 0, len(shape))]
        runs: list[_Run] = []
        for size in sizes:
            last = runs[-1] if runs else None
            if isinstance(last, tuple) and shapes[last[0]][last[2] : last[2] + 1] == (size,):
                runs[-1] = (last[0], last[1], last[2] + 1)
            elif isinstance(size, int):
                runs[-1:] = [[*last, size]] if isinstance(last, list) else [*runs[-1:], [size]]
            elif home := next((v for v, shape in shapes.items() if size and size in shape), None):
                axis = shapes[home].index(size)
                runs.append((home, axis, axis + 1))
            else:
                return None
        return runs

    def build(self, b: Builder, runs: Sequence[_Run], name: str) -> Value:
        parts = [
            b.const(np.array(run, np.int64), f"{name}_known")
            if isinstance(run, list)
            else self.measure(b, *run, name)
            for run in runs
        ]
        return parts[0] if len(parts) == 1 else b.op("Concat", *parts, name=name, axis=0)

    def measure(self, b: Builder, value: int, start: int, end: int, name: str) -> Value:
        opset, whole = self.graph.opset() or 0, end - start == len(self.types[value].shape or ())
        if whole or opset >= 15:
            bounds = {} if whole else {"start": start, "end": end}
            return b.op("Shape", value, name=f"{name}_shape", **bounds)
        shape = b.op("Shape", value, name=f"{name}_shape")
        if opset < 10:
            return b.op("Slice", shape, name=f"{name}_slice", starts=[start], ends=[end])
        limits = (b.const(np.array([n], np.int64), f"{name}_limit") for n in (start, end))
        return b.op("Slice", shape, *limits, name=f"{name}_slice")
