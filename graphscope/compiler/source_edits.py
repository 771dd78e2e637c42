"""Carries chosen steps of a compilation back to the source model, and leaves the rest of it alone.

Rewrites work on a simplified graph, where their operands are constants. A user wants their own
model back, with only those edits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, ROOT, Op, Value
from graphscope.ir.steps import Step
from graphscope.rewrite.editor import Editor


class SourceEditor:
    """Edits a source graph to match `result`, which `steps` made of it, in chosen places.

    Both graphs have the same ids for what the steps left alone. The editor must make no id that
    the steps have used.
    """

    def __init__(self, ed: Editor, result: Graph, steps: Iterable[Step]) -> None:
        self._ed, self._source, self._result = ed, ed.graph, result
        self._steps = [step for step in steps if step.outcome == "applied"]
        self._successors: dict[int, tuple[int, Step]] = {}  # of each value that was replaced
        for step in self._steps:
            self._successors |= {old: (new, step) for old, new in step.replaced}
        self._equals: dict[int, list[int]] = {}  # the source's values for each of the result's
        for value in (v for op in self._source.nodes(ROOT) for v in op.outputs if v is not None):
            self._equals.setdefault(self._chain(value)[0], []).append(value)
        self._changed: dict[int, Step] = {}
        self._built: dict[int, int] = {}  # the source's present value for each of the result's

    def carry_steps(self, is_chosen: Callable[[Step], bool]) -> None:
        """Make the edits of the chosen steps, in steps of the same names."""
        chosen = [step for step in self._steps if is_chosen(step)]
        for step in chosen:
            self._changed |= dict.fromkeys(_changed_ops(step), step)
        for op in self._result.nodes(ROOT):
            if op.id in self._changed and op.computes and self._is_in_source(op):
                self._edit_in_place(op, self._changed[op.id])
                continue
            for value in (v for v in op.outputs if v in self._equals and v is not None):
                for old in self._equals[value]:
                    own = (step for step in self._chain(old)[1] if is_chosen(step))
                    if cause := next(own, None):
                        self._replace(old, value, cause.name, cause)

    def carry_foldings(self, is_wanted: Callable[[Op], bool], name: str) -> None:
        """Remove the wanted ops whose results became constants, or other values of the source."""
        for op in [op for op in reversed(self._source.ops(ROOT)) if is_wanted(op)]:
            for old in (v for v in op.outputs if v is not None and self._source.is_used(v)):
                value = self._chain(old)[0]
                if value != old and value in self._result.store.values:
                    if self._result.constant(value) or value in self._source.store.values:
                        self._replace(old, value, name, None)

    def _is_in_source(self, op: Op) -> bool:
        """Whether the source has this op, and not in a branch that the steps inlined."""
        return op in self._source and self._source.op(op.id).body == ROOT

    def _chain(self, value: int) -> tuple[int, list[Step]]:
        """The value that took this one's place in the end, and the steps on the way."""
        steps = []
        while value in self._successors:
            value, step = self._successors[value]
            steps.append(step)
        return value, steps

    def _replace(self, old: int, value: int, name: str, cause: Step | None) -> None:
        """Put a copy of one of the result's values in the place of one of the source's."""
        if old not in self._source.store.values:  # it went with its last reader
            return
        producer, mutator = self._source.producer(old), self._ed.mutator
        with self._ed.step(name, producer):
            mutator.step.source = cause.source if cause else None
            if self._result.producer(value).id in self._changed:
                self._built.pop(value, None)  # each of two merged duplicates keeps its own name
                new = self._copy(self._result.producer(value), producer.rank, value)
            else:
                new = self._build(value, producer.rank)
            mutator.replace_uses(old, new)
            mutator.remove_if_unused(producer)

    def _edit_in_place(self, op: Op, cause: Step) -> None:
        """Give an op of the source the operands and attributes that it has in the result."""
        old, mutator = self._source.op(op.id), self._ed.mutator
        with self._ed.step(cause.name, old):
            mutator.step.source = cause.source
            inputs = tuple(value and self._build(value, op.rank) for value in op.inputs)
            mutator.update(old, inputs=inputs, attrs=op.attrs)
            for orphan in mutator.release_operands(old.inputs):
                mutator.remove_if_unused(orphan)

    def _build(self, value: int, rank: int) -> int:
        """Return the source's value for one of the result's, making it if there is none."""
        producer, present = self._result.producer(value), self._source.store.values
        is_new = producer.id in self._changed and not self._is_in_source(producer)
        equals = [] if is_new else self._equals.get(value, [])
        if producer.is_a(CONSTANT):  # and not the ops that it was folded from
            equals = [each for each in equals if each in present and self._source.constant(each)]
        known = (each for each in (self._built.get(value), *equals) if each in present)
        return next(known, None) or self._copy(producer, rank, value)

    def _copy(self, op: Op, rank: int, wanted: int) -> int:
        """Copy an op of the result into the source, and return the copy of one of its results."""
        mutator = self._ed.mutator
        inputs = tuple(value and self._build(value, rank) for value in op.inputs)
        if op.computes and op.domain and self._source.opset(op.domain) is None:
            mutator.write(
                "model", ROOT, replace(self._source.model, opsets=self._result.model.opsets)
            )
        outputs = [value and mutator.new_id() for value in op.outputs]
        name = mutator.names.unique(op.name) if op.computes else op.name
        for old, new in zip(op.outputs, outputs, strict=True):
            if old is not None and new is not None:
                mutator.put(Value(new, name, *self._result.value(old).type))
                self._built[old] = new
        fields = {"inputs": inputs, "outputs": tuple(outputs), "rank": rank, "name": name}
        mutator.put(replace(op, id=mutator.new_id(), **fields))  # type: ignore[arg-type]
        return self._built[wanted]


def _changed_ops(step: Step) -> Iterable[int]:
    """Yield the id of each op that a step made, or edited other than by rewiring it."""
    rewired = set(step.replaced)
    for _, _, before, after in step.changes:
        if isinstance(after, Op) and isinstance(before, Op):
            pairs = {
                pair
                for pair in zip(before.inputs, after.inputs, strict=False)
                if pair[0] != pair[1]
            }
            if before.attrs != after.attrs or not pairs <= rewired:
                yield after.id
        elif isinstance(after, Op):
            yield after.id
