"""One tensor as it is computed at a step, and as the untouched model computes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.pipeline import ASKED_FOR
from graphscope.compiler.program import Program
from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.islands import slot_name
from graphscope.ir.records import INPUT, OUTPUT, OWN_DOMAIN, ROOT, Op
from graphscope.ops.runtime.batches import split_items
from graphscope.plugin import Backend
from graphscope.trace.model import Trace


def untouched_position(trace: Trace) -> int:
    """After the passes that only say which model is meant."""
    return max((run.end for run in trace.passes if run.name in ASKED_FOR), default=0)


def compute(graph: Graph, value: int, backends: Sequence[Backend], feeds: Mapping[str, Any]) -> Any:
    """On the backends that its ops have by then; of the first item, if it runs item by item.
    Only what it needs is run, so a later op that fails does not hide it."""
    if (tensor := graph.constant(value)) is not None:
        return tensor.array()
    writer = graph.origin(value)
    if writer.body != ROOT:
        owner = graph.outermost(writer)
        raise GraphscopeError(
            f"{writer.name} runs inside {owner.name}, perhaps many times or never; "
            f"look at the operands and results of {owner.name}."
        )
    value = value if value in writer.outputs else writer.outputs[0] or value
    needed, part = {writer.id}, graph.copy()
    for op in reversed(graph.nodes(ROOT)):
        if op.id in needed:
            needed.update(graph.producer(each).id for each in op.inputs if each is not None)
        elif not op.is_a(INPUT):
            for inner in (op, *(each for _, body in op.bodies for each in graph.all_nodes(body))):
                part.store.write("op", inner.id, None)
        part.store.write("fact", (op.id, PerItem.__name__), None)
    part.store.write("op", -value, Op(-value, slot_name(value), OUTPUT, OWN_DOMAIN, (value,)))
    return Program(part, backends).run(split_items(graph, feeds)[0])[slot_name(value)]


def counterpart(trace: Trace, value: int, position: int) -> int | None:
    """The value of the untouched model whose readers this one has taken over, if there is one."""
    start = untouched_position(trace)
    first = trace.at(start).store.values
    for step in reversed(trace.steps[start:position]):
        if value in first:
            break
        if not any(c.key == value and c.table == "value" and not c.before for c in step.changes):
            continue
        ops = [(c.before, c.after) for c in step.changes if c.table == "op"]
        rewired = (
            was
            for old, new in ops
            if isinstance(old, Op)
            and isinstance(new, Op)
            and replace(old, inputs=new.inputs) == new
            for was, now in zip(old.inputs, new.inputs, strict=False)
            if now == value
        )
        if (older := next(rewired, None)) is None:
            return None
        value = older
    return value if value in first else None
