"""Looking up a lesson's steps and answers in the trace.

Lessons never give a step's number, so a new pass or rule does not break them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from graphscope.base.errors import GraphscopeError
from graphscope.draw.scene.frame import Frame
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow_op, steps_about_op
from graphscope.trace.query import count_removed_and_added, ops_named

Query: TypeAlias = str | Mapping[str, Any]  # a STEP as `--at` takes it, or a table of filters
OP_FACTS: dict[str, Callable[[Frame, Op], object]] = {
    "kind": lambda frame, op: op.kind,
    "readers": lambda frame, op: len(frame.graph.readers(op.outputs[0])),
    "backend": lambda frame, op: frame.model.island_of[op.id].backend,
    "island-size": lambda frame, op: len(frame.model.island_of[op.id].ops),
    "has-slot": lambda frame, op: "yes" if op.outputs[0] in frame.model.slots else "no",
}
_STEP_FACTS: dict[str, Callable[[Frame, Step], object]] = {
    "rule": lambda frame, step: step.name,
    "outcome": lambda frame, step: step.outcome,
    "reason": lambda frame, step: step.reason.code if step.reason else "none",
    "removed": lambda frame, step: count_removed_and_added([step])[0],
    "added": lambda frame, step: count_removed_and_added([step])[1],
    "hops": lambda frame, step: len(frame.hops),
}
_GRAPH_FACTS: dict[str, Callable[[Frame], object]] = {
    "ops": lambda frame: len(frame.graph.ops()),
    "islands": lambda frame: len(frame.model.islands),
    "slots": lambda frame: len(frame.model.slots),
}
FACTS = (*_GRAPH_FACTS, *_STEP_FACTS, *OP_FACTS)


def matching_positions(index: TraceIndex, query: Query) -> list[int]:
    """Every position that matches a query, or only its `nth`. Raises if there is none."""
    trace = index.trace
    if isinstance(query, str):
        return [trace.position(query)]
    history = set(steps_about_op(index, op_id_named(index, query["op"]))) if "op" in query else None

    def matches(step: Step) -> bool:
        own = {
            "pass": trace.pass_of(step.number).name,
            "rule": step.name,
            "outcome": step.outcome,
            "reason": step.reason and step.reason.code,
        }
        same = all(query.get(key, value) == value for key, value in own.items())
        return same and (history is None or step.number in history)

    found = [step.number - query.get("before", False) for step in trace.steps if matches(step)]
    if nth := query.get("nth"):
        found = found[nth - (nth > 0) :][:1] if abs(nth) <= len(found) else []
    if not found:
        wanted = ", ".join(f"{key} = {value}" for key, value in query.items())
        raise GraphscopeError(f"no step of this compilation matches {{{wanted}}}.")
    return found


def op_id_named(index: TraceIndex, name: str) -> int:
    """The id of the first op with this name in the trace."""
    return ops_named(index.trace, name)[0].id


def evaluate_fact(index: TraceIndex, name: str, position: int, op_name: str | None = None) -> str:
    """Compute one of FACTS at a position, as text. Facts about an op need `op_name`."""
    frame = Frame.at(index, position)
    if name in _GRAPH_FACTS:
        return str(_GRAPH_FACTS[name](frame))
    try:
        if name in _STEP_FACTS and frame.step is not None:
            return str(_STEP_FACTS[name](frame, frame.step))
        key = follow_op(index, op_id_named(index, op_name), position) if op_name else None
        return str(OP_FACTS[name](frame, frame.graph.op(key or -1)))
    except LookupError:
        raise GraphscopeError(f"the fact {name!r} does not apply at step {position}.") from None
