"""If, Loop, Scan and SequenceMap, given functions that run their bodies."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array, Type, numpy_dtype


class BoundBody(NamedTuple):
    """A body that is ready to run, with its captured values bound, and its result types."""

    run: Callable[[Sequence[Any]], list[Any]]
    result_types: list[Type]


Bodies: TypeAlias = Mapping[str, BoundBody]
ControlFlowKernel: TypeAlias = Callable[[Op, Sequence[Any], Bodies], list[Any]]


def control_flow_kernel(op: Op, version: int) -> ControlFlowKernel | None:
    """The function that runs this version of a control-flow op, or None if there is none."""
    if op.kind == "Scan" and version < 9:  # Scan-8 has a batch axis and lengths
        return None
    table = {"If": _run_if, "Loop": _run_loop, "Scan": _run_scan, "SequenceMap": _run_sequence_map}
    return table.get(op.qualified_kind)


def branch_taken(op: Op, condition: Array) -> int | None:
    """The id of the body that an If runs for this condition."""
    return dict(op.bodies).get("then_branch" if condition.item() else "else_branch")


def _run_if(op: Op, operands: Sequence[Any], bodies: Bodies) -> list[Any]:
    return bodies["then_branch" if operands[0].item() else "else_branch"].run([])


def _run_loop(op: Op, operands: Sequence[Any], bodies: Bodies) -> list[Any]:
    """Run a Loop, and return its final carried values, then its stacked scan outputs."""
    padded: list[Any] = [*operands, *[None] * (2 - len(operands))]
    limit, condition, *state = padded
    body, carried = bodies["body"], len(state)
    trip_count = math.inf if limit is None else limit.item()
    keep_going = np.array(True) if condition is None else condition
    types = body.result_types[1 + carried :]
    scans: list[list[Array]] = [[] for _ in types]
    iteration = 0
    while iteration < trip_count and keep_going.item():
        keep_going, *results = body.run([np.array(iteration, np.int64), keep_going, *state])
        state = results[:carried]
        for items, result in zip(scans, results[carried:], strict=True):
            items.append(result)
        iteration += 1
    return state + [_stack(items, type_, 0) for items, type_ in zip(scans, types, strict=True)]


def _run_scan(op: Op, operands: Sequence[Any], bodies: Bodies) -> list[Any]:
    """Run a Scan, and return its final state, then its stacked scan outputs."""
    body = bodies["body"]
    carried = len(operands) - op.attr("num_scan_inputs")
    state, types = list(operands[:carried]), body.result_types[carried:]

    def attribute_at(name: str, index: int) -> int:
        return int(op.attrs[name][index]) if op.attr(name) else 0

    def directed(items: Any, attribute: str, index: int) -> Any:
        return items[::-1] if attribute_at(attribute, index) else items

    sequences = [
        directed(np.moveaxis(x, attribute_at("scan_input_axes", n), 0), "scan_input_directions", n)
        for n, x in enumerate(operands[carried:])
    ]
    rows = []
    for items in zip(*sequences, strict=True):
        results = body.run([*state, *map(np.asarray, items)])
        state = results[:carried]
        rows.append(results[carried:])
    for n, type_ in enumerate(types):
        column = directed([row[n] for row in rows], "scan_output_directions", n)
        state.append(_stack(column, type_, attribute_at("scan_output_axes", n)))
    return state


def _run_sequence_map(op: Op, operands: Sequence[Any], bodies: Bodies) -> list[Any]:
    """Run the body on each element of the sequences, and return a sequence for each result."""
    body = bodies["body"]
    rows = [
        body.run([operand[n] if isinstance(operand, list) else operand for operand in operands])
        for n in range(len(operands[0]))
    ]
    return [[row[n] for row in rows] for n in range(len(body.result_types))]


def _stack(items: list[Array], item_type: Type, axis: int) -> Array:
    """Stack a scan output's items on a new axis; with none, make an empty array of `item_type`."""
    if items:
        return np.stack(items, axis)
    sizes = [dim if isinstance(dim, int) else 0 for dim in item_type.shape or ()]
    empty = np.empty((0, *sizes), numpy_dtype(item_type.dtype or "float32"))
    return np.moveaxis(empty, 0, axis)
