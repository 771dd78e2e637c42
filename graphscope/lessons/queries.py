"""How a lesson finds its steps, and its answers: by asking the trace, never by a step's number."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from graphscope.base.errors import GraphscopeError
from graphscope.draw.scene.frame import Frame
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow, life_of
from graphscope.trace.query import op_counts, ops_named

Query: TypeAlias = str | Mapping[str, Any]
OF_AN_OP: dict[str, Callable[[Frame, Op], object]] = {
    "kind": lambda frame, op: op.kind,
    "readers": lambda frame, op: len(frame.graph.readers(op.outputs[0])),
    "backend": lambda frame, op: frame.model.of_op[op.id].backend,
    "island-size": lambda frame, op: len(frame.model.of_op[op.id].ops),
    "has-slot": lambda frame, op: "yes" if op.outputs[0] in frame.model.slots else "no",
}
_OF_A_STEP: dict[str, Callable[[Frame, Step], object]] = {
    "rule": lambda frame, step: step.name,
    "outcome": lambda frame, step: step.outcome,
    "reason": lambda frame, step: step.reason.code if step.reason else "none",
    "removed": lambda frame, step: op_counts([step])[0],
    "added": lambda frame, step: op_counts([step])[1],
    "hops": lambda frame, step: len(frame.hops),
}
_OF_A_GRAPH: dict[str, Callable[[Frame], object]] = {
    "ops": lambda frame: len(frame.graph.ops()),
    "islands": lambda frame: len(frame.model.islands),
    "slots": lambda frame: len(frame.model.slots),
}
FACTS = (*_OF_A_GRAPH, *_OF_A_STEP, *OF_AN_OP)


def positions_for(index: TraceIndex, query: Query) -> list[int]:
    """Every place that fits; with `nth`, the one."""
    trace = index.trace
    if isinstance(query, str):
        return [trace.position(query)]
    life = set(life_of(index, op_called(index, query["op"]))) if "op" in query else None

    def fits(step: Step) -> bool:
        own = {
            "pass": trace.pass_of(step.number).name,
            "rule": step.name,
            "outcome": step.outcome,
            "reason": step.reason and step.reason.code,
        }
        same = all(query.get(key, value) == value for key, value in own.items())
        return same and (life is None or step.number in life)

    found = [step.number - query.get("before", False) for step in trace.steps if fits(step)]
    if nth := query.get("nth"):
        found = found[nth - (nth > 0) :][:1] if abs(nth) <= len(found) else []
    if not found:
        wanted = ", ".join(f"{key} = {value}" for key, value in query.items())
        raise GraphscopeError(f"no step of this compilation fits {{{wanted}}}.")
    return found


def op_called(index: TraceIndex, name: str) -> int:
    return ops_named(index.trace, name)[0].id


def fact(index: TraceIndex, name: str, position: int, op_name: str | None = None) -> str:
    frame = Frame.at(index, position)
    if name in _OF_A_GRAPH:
        return str(_OF_A_GRAPH[name](frame))
    try:
        if name in _OF_A_STEP and frame.step is not None:
            return str(_OF_A_STEP[name](frame, frame.step))
        key = follow(index, op_called(index, op_name), position) if op_name else None
        return str(OF_AN_OP[name](frame, frame.graph.op(key or -1)))
    except LookupError:
        raise GraphscopeError(f"the fact {name!r} does not apply at step {position}.") from None
