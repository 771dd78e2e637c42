"""Checks that a graph is valid: local ones after each edit, and full ones on loading."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Change, Op, Value
from graphscope.ir.types import Type, format_type, numpy_dtype, types_agree

_SAFE_SEARCH_LIMIT = 24  # ops


def check_acyclic(graph: Graph) -> None:
    """Raise InvariantError if any body has a cycle."""
    for body in graph.store.bodies:
        graph.nodes(body)


def check_changes(graph: Graph, changes: Iterable[Change]) -> None:
    """Raise InvariantError if the changes left a dangling or out-of-scope reference.

    It takes time proportional to the changes, and does not look for cycles.
    """
    for change in changes:
        if change.table != "op":
            continue
        if isinstance(change.after, Op) and change.after in graph:
            _check_op(graph, graph.op(change.after.id))
        if isinstance(change.before, Op):
            for value in change.before.outputs:
                if graph.is_used(value) and value not in graph.store.links.producer:
                    reader = graph.readers(value)[0]
                    raise InvariantError(
                        f"{change.before.name} is gone, but {reader.name} still reads its result"
                    )


def check_same_type(graph: Graph, old: Value, new: Value) -> None:
    """Raise InvariantError if `new` has a type that conflicts with that of `old`."""
    if not types_agree(old.type, new.type):
        name, was, now = graph.producer(old).name, format_type(old.type), format_type(new.type)
        raise InvariantError(f"it would change the result of {name} from {was} to {now}")


def validate_type(dtype: Any, shape: Any) -> Type:
    """Validate a dtype and shape that a plugin gave, and convert them to a Type."""
    try:
        if dtype is not None and "(" not in str(dtype) and dtype != "string":
            dtype = numpy_dtype(dtype).name
        if isinstance(shape, str):
            raise TypeError
        dims = shape and [d if isinstance(d, str | None) else operator.index(d) for d in shape]
        return Type(dtype, None if shape is None else tuple(dims))
    except (TypeError, AttributeError):
        text = f'a type is like "float32" and (1, "n", None), not {dtype!r} and {shape!r}'
        raise InvariantError(text) from None


def check_rewiring(graph: Graph, old: int, new: int, readers: Sequence[Op]) -> None:
    """Raise InvariantError if making `readers` read `new` in place of `old` forms a cycle."""
    start, targets = graph.producer(new), {reader.id for reader in readers}
    if not start.inputs or new in graph.producer(old).inputs:
        return
    # What lies upstream of `old` is safe, and a replacement is nearly always made from that.
    upstream = _walk_upstream(graph, graph.producer(old), {})
    safe = {op.id for op in itertools.islice(upstream, _SAFE_SEARCH_LIMIT)}
    came_from: dict[int, Op | None] = dict.fromkeys(safe)
    for op in () if start.id in safe else _walk_upstream(graph, start, came_from):
        if op.id in targets:
            path = [op]
            while (after := came_from[path[-1].id]) is not None:
                path.append(after)
            names = " → ".join(each.name for each in (*path[:7], op))
            raise InvariantError(f"the edit would make a cycle: {names}")


def _walk_upstream(graph: Graph, start: Op, came_from: dict[int, Op | None]) -> Iterator[Op]:
    """Yield `start` and the computing ops that it depends on, breadth first.

    It skips the ops already in `came_from`, and records there the reader that led to each. This
    runs on every edit, so it must be lazy.
    """
    came_from[start.id] = None
    queue = [start]
    for op in queue:
        yield op
        for value in op.inputs:
            if value in graph.store.links.producer:
                source = graph.producer(value)
                if source.id not in came_from and source.computes:
                    came_from[source.id] = op
                    queue.append(source)


def _check_op(graph: Graph, op: Op) -> None:
    """Raise InvariantError unless the op's inputs, outputs and bodies exist and are in scope."""
    values, producers = graph.store.values, graph.store.links.producer
    for value in op.inputs:
        if value is None:
            continue
        if value not in values or value not in producers:
            raise InvariantError(f"{op.name} reads a value that nothing writes")
        if graph.producer(value).body != op.body:
            raise InvariantError(f"{op.name} reads {values[value].name} from another body")
    for value in op.outputs:
        if value is not None and (value not in values or producers.get(value) != op.id):
            raise InvariantError(f"{op.name} does not own one of its results")
    for body in (op.body, *(body for _, body in op.bodies)):
        if body not in graph.store.bodies:
            raise InvariantError(f"{op.name} refers to a body that does not exist")
