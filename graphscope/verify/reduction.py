"""Cutting a failing model down to the few nodes that reproduce its fault.

This works on ONNX messages and not on our graph, since what our reader tidies away, such as a name
used in two bodies, may be just what trips another compiler. Importing it imports onnx.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import networkx as nx
import numpy as np
from onnx import FunctionProto, ModelProto, NodeProto, ValueInfoProto, helper

from graphscope.base.errors import GraphscopeError
from graphscope.formats.onnx.limits import all_nodes, function_key, subgraphs
from graphscope.ir.types import dtype_name
from graphscope.ops.proto import decode_string, type_to_proto
from graphscope.verify.bisection import minimise
from graphscope.verify.case import ReproCase
from graphscope.verify.finding import Finding, Suspect
from graphscope.verify.reference import probe_reference


def reduce_case(suspect: Suspect, finding: Finding, whole: ReproCase) -> None:
    """Remove nodes from `whole` while it reproduces the finding; set `finding.smallest_case`.

    Each part is fed with the values that the whole model computes.
    """
    finding.smallest_case, cutter = whole, _CaseCutter(whole)

    def fails(nodes: Sequence[NodeProto]) -> bool:
        """Tell whether these nodes alone reproduce the finding, and if so record their case."""
        try:
            case = cutter.cut(nodes) if nodes else None
            if case is None or suspect.reproduces(finding, case) is None:
                return False
        except GraphscopeError:
            return False  # these nodes do not form a model that runs
        finding.smallest_case = case
        return True

    output = finding.difference.output
    cone = cutter.upstream_nodes(output) if output else []
    minimise(cone if fails(cone) else whole.nodes, fails)


class _CaseCutter:
    """Makes runnable cases from subsets of one case's nodes."""

    def __init__(self, whole: ReproCase) -> None:
        self.whole, self.graph = whole, whole.model.graph
        self.read = {name for node in whole.nodes for name in _names_read(node)}
        self.computed = {name for node in whole.nodes for name in node.output}
        self.values = self._probe_inner_values()

    def _probe_inner_values(self) -> dict[str, Any]:
        """Return the reference's data for each value that one node computes and another reads."""
        whole, graph = self.whole, self.whole.graph
        by_name = {graph.value(v).name: v for op in graph.nodes() for v in op.outputs if v}
        ids = {name: by_name[decode_string(name)] for name in self.computed & self.read}
        data = probe_reference(graph, sorted(ids.values()), whole.feeds, whole.settings)
        return {name: data[value] for name, value in ids.items()}

    def upstream_nodes(self, output: str) -> list[NodeProto]:
        """Return the nodes that the value named `output` depends on, in the model's order."""
        nodes = self.whole.nodes
        operands = {name: list(_names_read(node)) for node in nodes for name in node.output if name}
        flow = nx.from_dict_of_lists({output: []} | operands, nx.DiGraph)
        needed = {output, *nx.descendants(flow, output)}
        return [node for node in nodes if not needed.isdisjoint(node.output)]

    def cut(self, nodes: Sequence[NodeProto]) -> ReproCase | None:
        """Make a case of `nodes` alone; None if a new input or output would not be a tensor."""
        old, model = self.graph, self.whole.model
        reads = dict.fromkeys(name for node in nodes for name in _names_read(node))
        produced = dict.fromkeys(name for node in nodes for name in node.output if name)
        declared = {each.name: each for each in old.output}
        new_inputs = [name for name in reads if name in self.computed and name not in produced]
        read_outside = self.read - reads.keys()
        outputs = [name for name in produced if name in declared or name in read_outside]
        untyped = {*new_inputs, *outputs} - declared.keys()
        if not all(isinstance(self.values[name], np.ndarray) for name in untyped):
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
        feeds = {name: data for name, data in self.whole.feeds.items() if name in reads}
        feeds |= {name: self.values[name] for name in new_inputs}
        return ReproCase(part, feeds, self.whole.settings)

    def _value_info(self, name: str) -> ValueInfoProto:
        """Declare a value with the dtype and shape that it has in the whole model's run."""
        data = np.asarray(self.values[name])
        return helper.make_value_info(name, type_to_proto(dtype_name(data), data.shape))


def _called_functions(model: ModelProto, nodes: Sequence[NodeProto]) -> list[FunctionProto]:
    """Return the model's local functions that `nodes` call, directly or not."""
    callers = [("root", nodes), *((function_key(f), f.node) for f in model.functions)]
    calls = {key: list(map(function_key, all_nodes(body))) for key, body in callers}
    called = nx.descendants(nx.from_dict_of_lists(calls, nx.DiGraph), "root")
    return [each for each in model.functions if function_key(each) in called]


def _names_read(node: NodeProto) -> Iterator[str]:
    """Yield the names of a node's inputs, and of all that its subgraphs read or return."""
    yield from filter(None, node.input)
    for body in subgraphs(node):
        yield from (each.name for each in body.output)
        for inner in body.node:
            yield from _names_read(inner)
