"""Questions about steps and the ops in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.compiler.options import Options
from graphscope.ir.binding import Shapes, SizeBinding, declared_input_shapes, resolve_shapes
from graphscope.ir.decisions import as_merge
from graphscope.ir.graph import Graph
from graphscope.ir.records import Change, Island, Op
from graphscope.ir.steps import Step
from graphscope.ir.types import Shape
from graphscope.trace.dataflow import Dataflow
from graphscope.trace.model import StepGraph, Trace


def is_rule_step(trace: Trace, step: Step) -> bool:
    """Whether a rule made the step, and not a pass that gave its own step a rule's name."""
    if step.name not in trace.header.rules:
        return False
    return step.source is None or step.source != trace.pass_of(step.number).source


def resets_islands(changes: Iterable[Change]) -> bool:
    """Whether the changes remove existing islands.

    A snapshot with other clusters drops every island, and makes them anew.
    """
    return any(change.table == "island" and change.before for change in changes)


def subject_ids(step: Step) -> tuple[int, ...]:
    """The ids that a step is about; for a merge attempt, its edge's producer and consumer."""
    return (merge.producer, merge.consumer) if (merge := as_merge(step)) else step.about


def subject_names(trace: Trace, step: Step) -> list[str]:
    """The names of the ops that a step is about."""
    return [trace.known_ops[key].name for key in subject_ids(step) if key in trace.known_ops]


def ops_in_step(trace: Trace, step: Step) -> list[Op]:
    """The ops that a step is about, and the computing ops that it made or removed."""
    ids: Iterable[int] = subject_ids(step)
    if not ids:
        ids = [p for c in step.changes if isinstance(c.after, Island) for p in c.after.parts]
    found = {key: trace.known_ops[key] for key in ids if key in trace.known_ops}
    return list((found | {op.id: op for op, _ in _added_and_removed(step)}).values())


def ops_named(trace: Trace, name: str) -> list[Op]:
    """Find the computing ops that ever had this name, or else such inputs, outputs and constants.

    Raises, with a suggestion, if there are none.
    """
    named = [op for op in trace.known_ops.values() if op.name == name]
    if not named:
        names = [op.name for op in trace.known_ops.values() if op.computes]
        containing = [each for each in names if name in each]
        ending = [each for each in containing if each.endswith(name)] or containing
        closest = " or ".join(map(repr, ending[:3]))
        hint = f"did you mean {closest}?" if closest else did_you_mean(name, names)
        raise GraphscopeError(f"{trace.source.name} has no op named {name!r}; {hint}")
    return [op for op in named if op.computes] or named


def find_stand_in(trace: Trace, graph: Graph, name: str) -> list[Op]:
    """Find the one op that stands for the named op in a graph from `trace.at`.

    That is the op itself, what it became, or what it will be made from. If it has no such kin, its
    nearest descendant in the dataflow stands in.
    """
    assert isinstance(graph, StepGraph)
    named = sorted(ops_named(trace, name), key=lambda op: op not in graph)
    flows = ((Dataflow(trace.at(trace.lineage.lifetime(op.id)[0])), op) for op in named)
    descendants = (each for flow, op in flows for each in flow.descendants(op.id))
    for op in chain(named, descendants):
        if (key := trace.lineage.follow(op.id, graph.position)) is not None:
            return [graph.op(key)]
    raise GraphscopeError(f"{trace.source.name}: nothing is left of {name} at that step.")


def count_removed_and_added(steps: Iterable[Step]) -> tuple[int, int]:
    """How many computing ops the steps removed, and how many they added."""
    edits = [was_added for step in steps for _, was_added in _added_and_removed(step)]
    return edits.count(False), edits.count(True)


def _added_and_removed(step: Step) -> Iterator[tuple[Op, bool]]:
    """Yield each computing op that a step added (with True) or removed (with False)."""
    for change in step.changes:
        op = change.before or change.after
        if isinstance(op, Op) and op.computes and not (change.before and change.after):
            yield op, change.before is None


def size_binding(trace: Trace, fed: Shapes | None = None) -> SizeBinding:
    """Bind a trace's dynamic dimensions: as `fed` inputs or its --shape do, or by default."""
    declared, given = declared_input_shapes(trace.first), dict[str, Shape]()
    with suppress(GraphscopeError):  # a trace file's header may hold anything
        asked = Options(shapes=trace.header.options.get("shapes")).input_shapes()
        given = resolve_shapes(declared, asked)
    for name, shape in given.items():
        old = declared.get(name, ())
        pairs = zip(old if len(old) == len(shape) else shape, shape, strict=True)
        declared[name] = tuple(was if isinstance(now, int) else now for was, now in pairs)
    return SizeBinding.of(declared, given, fed or {})


def is_of_provider(trace: Trace) -> bool:
    """Whether a trace shows the partitioner of one of ONNX Runtime's execution providers."""
    return "partitions" in trace.header.options


def is_of_script(trace: Trace) -> bool:
    """Whether a trace shows one of the graphs that Inductor compiled for a script."""
    return "script" in trace.header.options
