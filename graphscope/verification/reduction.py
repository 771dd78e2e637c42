"""Cutting a failing model down to the few nodes that reproduce its fault.

This works on ONNX messages and not on our graph, since what our reader tidies away, such as a name
used in two bodies, may be just what trips another compiler. Importing it imports onnx.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np
from onnx import FunctionProto, ModelProto, NodeProto, ValueInfoProto, helper

from graphscope.base.bisection import minimise
from graphscope.base.errors import GraphscopeError
from graphscope.base.progress import report_progress
from graphscope.base.wording import plural
from graphscope.formats.onnx.limits import all_nodes, function_key
from graphscope.ir.records import Op
from graphscope.ir.types import dtype_name
from graphscope.numerics.probe import Feeds
from graphscope.ops.proto import decode_string, type_to_proto
from graphscope.verification.body_reduction import names_read, reduce_bodies
from graphscope.verification.case import ReproCase
from graphscope.verification.finding import Finding, Suspect
from graphscope.verification.reference import probe_reference

_LARGE_SHARE = 0.1  # of the whole model's relative error
_FEW_NODES, _MAX_PLACES = 32, 4


class _OutOfTime(Exception):
    """The reduction has used the time that it was given."""


def reduce_case(
    suspect: Suspect, finding: Finding, whole: ReproCase, seconds: float = math.inf
) -> None:
    """Remove nodes from `whole` while it reproduces the finding; set `finding.smallest_case`.

    Each part is fed with the values that the whole model computes. After `seconds`, the case so
    far is kept, and `finding.is_reduced_partly` is set.
    """
    finding.is_reduced_partly = False
    try:
        _reduce(suspect, finding, whole, time.monotonic() + seconds)
    except _OutOfTime:
        finding.is_reduced_partly = True


def _reduce(suspect: Suspect, finding: Finding, whole: ReproCase, deadline: float) -> None:
    finding.smallest_case, cutter = whole, _CaseCutter(whole)

    def fails(case: ReproCase | None, least_error: float = 0) -> bool:
        """Tell whether a case reproduces the finding, and if so record it."""
        if time.monotonic() > deadline:
            raise _OutOfTime
        report_progress(
            f"reducing, at {plural(len((finding.smallest_case or whole).nodes), 'node')}"
        )
        try:
            difference = case and suspect.reproduces(finding, case)
        except GraphscopeError:
            return False  # these nodes do not form a model that runs
        if not difference or difference.relative_error < least_error:
            return False
        finding.smallest_case = case
        return True

    output, large = (
        finding.difference.output,
        _LARGE_SHARE * min(finding.difference.relative_error, 1),
    )
    # A trial costs as much as its model is large, so begin with the places under suspicion.
    places = (
        islice(suspect.likely_ops(finding), _MAX_PLACES) if len(whole.nodes) > _FEW_NODES else ()
    )
    seeds = (part for ops in places for part in cutter.surroundings(ops))
    if not (nodes := next((part for part in seeds if fails(cutter.cut(part), large)), [])):
        cone = cutter.upstream_nodes(output) if output else []
        nodes = cone if fails(cutter.cut(cone)) else whole.nodes
    # Of two faults keep the larger, and then all that shows it, however faintly.
    for least in dict.fromkeys([large, 0]):
        nodes = minimise(nodes, lambda some: fails(cutter.cut(some), least))  # noqa: B023
    with suppress(GraphscopeError):
        reduce_bodies(finding.smallest_case, fails)


class _CaseCutter:
    """Makes runnable cases from subsets of one case's nodes."""

    def __init__(self, whole: ReproCase) -> None:
        self.whole, self.graph = whole, whole.model.graph
        self.read = {name for node in whole.nodes for name in names_read(node)}
        self.computed = {name for node in whole.nodes for name in node.output}
        self.runs = [whole.feeds, *whole.earlier_feeds]
        self.values = [self._probe_inner_values(feeds) for feeds in self.runs]

    def _probe_inner_values(self, feeds: Feeds) -> dict[str, Any]:
        """Return the reference's data for each value that one node computes and another reads."""
        whole, graph = self.whole, self.whole.graph
        by_name = {graph.value(v).name: v for op in graph.nodes() for v in op.outputs if v}
        ids = {name: by_name[decode_string(name)] for name in self.computed & self.read}
        data = probe_reference(graph, sorted(ids.values()), feeds, whole.settings)
        return {name: data[value] for name, value in ids.items()}

    def upstream_nodes(self, output: str) -> list[NodeProto]:
        """Return the nodes that the value named `output` depends on, in the model's order."""
        nodes = self.whole.nodes
        operands = {name: list(names_read(node)) for node in nodes for name in node.output if name}
        flow = nx.from_dict_of_lists({output: []} | operands, nx.DiGraph)
        needed = {output, *nx.descendants(flow, output)}
        return [node for node in nodes if not needed.isdisjoint(node.output)]

    def surroundings(self, ops: Sequence[Op]) -> Iterator[list[NodeProto]]:
        """Yield the nodes of these ops, and then those with their neighbours."""
        nodes, graph = self.whole.nodes, self.whole.graph
        names = {op.name for op in ops}
        written = {
            graph.value(v).name for op in graph.ops() if op.name in names for v in op.outputs if v
        }
        if part := [node for node in nodes if not written.isdisjoint(node.output)]:
            yield part
            near = written | ({name for node in part for name in names_read(node)} & self.computed)
            yield [
                node
                for node in nodes
                if not (near.isdisjoint(node.output) and written.isdisjoint(node.input))
            ]

    def cut(self, nodes: Sequence[NodeProto]) -> ReproCase | None:
        """Make a case of `nodes` alone; None if a new input or output is no tensor."""
        old, model = self.graph, self.whole.model
        reads = dict.fromkeys(name for node in nodes for name in names_read(node))
        produced = dict.fromkeys(name for node in nodes for name in node.output if name)
        declared = {each.name: each for each in old.output}
        new_inputs = [name for name in reads if name in self.computed and name not in produced]
        read_outside = self.read - reads.keys()
        outputs = [name for name in produced if name in declared or name in read_outside]
        untyped = {*new_inputs, *outputs} - declared.keys()
        if not nodes or not all(isinstance(self.values[0][name], np.ndarray) for name in untyped):
            return None
        old_inputs = (each for each in old.input if each.name in reads)
        constants = (node for node in old.node if node.op_type == "Constant")
        graph = helper.make_graph(
            [*(node for node in constants if node.output[0] in reads), *nodes],
            old.name or "graph",
            [*old_inputs, *map(self._value_info, new_inputs)],
            [declared.get(name) or self._value_info(name) for name in outputs],
            [each for each in old.initializer if each.name in reads],
            value_info=[each for each in old.value_info if each.name in produced.keys() - outputs],
            sparse_initializer=[t for t in old.sparse_initializer if t.values.name in reads],
        )
        part = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=graph)
        part.functions.extend(_called_functions(model, nodes))
        feeds, *earlier = (
            {k: x for k, x in given.items() if k in reads} | {k: values[k] for k in new_inputs}
            for given, values in zip(self.runs, self.values, strict=True)
        )
        return ReproCase(part, feeds, self.whole.settings, None, earlier)

    def _value_info(self, name: str) -> ValueInfoProto:
        """Declare a value with the dtype and shape that it has in the whole model's runs."""
        arrays = [np.asarray(values[name]) for values in self.values]
        sizes = zip(*(array.shape for array in arrays), strict=False)
        shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
        return helper.make_value_info(name, type_to_proto(dtype_name(arrays[0]), shape))


def _called_functions(model: ModelProto, nodes: Sequence[NodeProto]) -> list[FunctionProto]:
    """Return the model's local functions that `nodes` call, directly or not."""
    callers = [("root", nodes), *((function_key(f), f.node) for f in model.functions)]
    calls = {key: list(map(function_key, all_nodes(body))) for key, body in callers}
    called = nx.descendants(nx.from_dict_of_lists(calls, nx.DiGraph), "root")
    return [each for each in model.functions if function_key(each) in called]
