"""Cutting down the bodies of a failing model's If, Loop and Scan nodes, where they stand.

A node that goes leaves a stand-in: one of its operands, or a constant of what it first gave.
Importing this imports onnx.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from graphscope.base.bisection import minimise
from graphscope.formats.onnx.limits import all_graphs, all_nodes, subgraphs
from graphscope.ir.records import ROOT, Op
from graphscope.verification.case import STAND_IN, ReproCase


def reduce_bodies(case: ReproCase, fails: Callable[[ReproCase], bool]) -> None:
    """Remove nodes from the bodies of `case`, offering each smaller case to `fails`."""
    if count := len(_inner_nodes(case.model)):
        cutter = _BodyCutter(case)
        minimise(range(count), lambda kept: fails(cutter.cut(set(kept))))


def _inner_nodes(model: ModelProto) -> list[NodeProto]:
    """The nodes of all bodies that can go, in a fixed order."""
    bodies = [graph for graph in all_graphs(model.graph) if graph is not model.graph]
    nodes = (node for body in bodies for node in body.node)
    return [node for node in nodes if node.op_type != "Constant" and not any(subgraphs(node))]


class _BodyCutter:
    """Makes cases in which only some of one case's inner nodes remain."""

    def __init__(self, whole: ReproCase) -> None:
        self._whole, ops = whole, whole.baseline.reference.ops
        self._first_values: dict[str, Any] = {}
        calls = Counter[int]()

        def record(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
            results = ops.compute(op, operands)
            calls[op.id] += op.body != ROOT
            for value, data in zip((*op.inputs, *op.outputs), (*operands, *results), strict=False):
                if value is not None:
                    self._first_values.setdefault(ops.graph.value(value).name, data)
            return results

        ops.run(whole.feeds, record)
        self._most_trips = max(calls.values(), default=0)

    def cut(self, kept: Collection[int]) -> ReproCase:
        """Make the case that has only these of the inner nodes, by their positions."""
        model = ModelProto()
        model.CopyFrom(self._whole.model)
        for position, node in enumerate(_inner_nodes(model)):
            if position not in kept and (stand_in := self._stand_in(node)):
                node.CopyFrom(stand_in)
        for graph in reversed(list(all_graphs(model.graph))):
            self._bound_loops(graph)
            if graph is not model.graph:
                _tidy(graph)
        return replace(self._whole, model=model)

    def _stand_in(self, node: NodeProto) -> NodeProto | None:
        """What can take a node's place, if anything."""
        if len(node.output) != 1:
            return None
        result = self._first_values.get(node.output[0])
        for name in filter(None, node.input):
            # In a branch that is not taken, any operand will do.
            if result is None or _has_type_of(self._first_values.get(name), result):
                return helper.make_node("Identity", [name], node.output, doc_string=STAND_IN)
        if not isinstance(result, np.ndarray):
            return None
        value = numpy_helper.from_array(result)
        return helper.make_node("Constant", [], node.output, doc_string=STAND_IN, value=value)

    def _bound_loops(self, graph: GraphProto) -> None:
        """Give each Loop that ends on a condition a trip count, since it may now never be met."""
        for node in graph.node:
            if node.op_type == "Loop" and len(node.input) > 1 and node.input[1]:
                node.input[0] = f"{node.output[0]}_trips"
                limit = numpy_helper.from_array(np.array(self._most_trips), node.input[0])
                graph.initializer.append(limit)


def _has_type_of(data: Any, other: Any) -> bool:
    arrays = isinstance(data, np.ndarray) and isinstance(other, np.ndarray)
    return arrays and (data.dtype, data.shape) == (other.dtype, other.shape)


def _tidy(body: GraphProto) -> None:
    """Read past a body's stand-in Identities, and drop all that nothing reads."""
    sources: dict[str, str] = {}
    for node in body.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.doc_string == STAND_IN and node.op_type == "Identity":
            sources[node.output[0]] = node.input[0]
    needed = {each.name for each in body.output}
    for position in reversed(range(len(body.node))):
        if needed.isdisjoint(body.node[position].output):
            del body.node[position]
        else:
            needed.update(names_read(body.node[position]))
    for table in (body.initializer, body.value_info):
        for position in reversed(range(len(table))):
            if table[position].name not in needed:
                del table[position]


def names_read(node: NodeProto) -> Iterator[str]:
    """Yield the names of a node's inputs, and of all that its subgraphs read or return."""
    for each in all_nodes([node]):
        yield from filter(None, each.input)
        yield from (result.name for body in subgraphs(each) for result in body.output)
