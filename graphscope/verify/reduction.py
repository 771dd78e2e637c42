"""A model with its inputs, and smaller ones cut from it.

This works on ONNX messages and not on our graph, since what our reader tidies away, such as a name
used in two bodies, may be just what trips another compiler. Importing it imports onnx.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import read_bytes
from graphscope.external.compiler_process import is_binary_onnx
from graphscope.formats.onnx.reader import graph_from_model
from graphscope.formats.onnx.writer import model_from_graph, needs_external_data
from graphscope.ir.graph import Graph, Source
from graphscope.ir.types import dtype_name
from graphscope.ops.proto import type_to_proto
from graphscope.verify.finding import Finding, Suspect
from graphscope.verify.reference import Expectation, Feeds, Reference, Standard, plain_program
from graphscope.verify.search import smallest


@dataclass
class Case:
    model: ModelProto
    feeds: Feeds
    standard: Standard
    other: ModelProto | None = None  # what an optimiser made of it, for --against

    @classmethod
    def of(cls, expectation: Expectation, *, as_loaded: bool) -> Case:
        graph, files = expectation.graph, expectation.graph.source.files
        if needs_external_data(graph):
            raise GraphscopeError(f"{graph.source.name}: its weights are too large to cut it up.")
        own_file = as_loaded and len(files) == 1 and is_binary_onnx(files[0])
        model = ModelProto.FromString(read_bytes(files[0])) if own_file else model_from_graph(graph)
        return cls(model, expectation.feeds, expectation.reference.standard)

    @cached_property
    def graph(self) -> Graph:
        return graph_from_model(self.model, Source("model.onnx"))

    @cached_property
    def expectation(self) -> Expectation:
        return Reference(self.graph, self.standard).on(self.feeds)

    @property
    def nodes(self) -> list[NodeProto]:
        return [node for node in self.model.graph.node if node.op_type != "Constant"]


def reduce_with(suspect: Suspect, finding: Finding, whole: Case) -> None:
    """Try ever smaller cases, fed with the values that the whole one computes."""
    finding.smallest, cutter = whole, _Cutter(whole)

    def fails(nodes: Sequence[NodeProto]) -> bool:
        try:
            case = cutter.cut(nodes) if nodes else None
            if case is None or suspect.shows(finding, case) is None:
                return False
        except GraphscopeError:
            return False  # this part is no model that runs
        finding.smallest = case
        return True

    output = finding.difference.output
    cone = cutter.upstream(output) if output else []
    smallest(cone if fails(cone) else whole.nodes, fails)


class _Cutter:
    def __init__(self, whole: Case) -> None:
        self.whole, self.graph = whole, whole.model.graph
        self.read = {name for node in whole.nodes for name in _reads(node)}
        self.computed = {name for node in whole.nodes for name in node.output}
        self.values = self._every_value()

    def _every_value(self) -> dict[str, Any]:
        """Making them outputs would stop a fusion, but this run has none."""
        exposed = ModelProto()
        exposed.CopyFrom(self.whole.model)
        names = (self.computed & self.read) - {each.name for each in self.graph.output}
        exposed.graph.output.extend(ValueInfoProto(name=name) for name in sorted(names))
        graph = graph_from_model(exposed, Source("model.onnx"))
        return plain_program(graph, self.whole.standard).run(self.whole.feeds)

    def upstream(self, output: str) -> list[NodeProto]:
        wanted, found = {output}, []
        for node in reversed(self.whole.nodes):
            if not wanted.isdisjoint(node.output):
                wanted.update(_reads(node))
                found.append(node)
        return found[::-1]

    def cut(self, nodes: Sequence[NodeProto]) -> Case | None:
        old, model = self.graph, self.whole.model
        reads = dict.fromkeys(name for node in nodes for name in _reads(node))
        made = dict.fromkeys(name for node in nodes for name in node.output if name)
        declared = {each.name: each for each in old.output}
        given = [name for name in reads if name in self.computed and name not in made]
        ends = [
            name for name in made if name in declared or (name in self.read and name not in reads)
        ]
        if not all(
            isinstance(self.values[name], np.ndarray) for name in {*given, *ends} - {*declared}
        ):
            return None
        constants = [
            node for node in old.node if node.op_type == "Constant" and node.output[0] in reads
        ]
        graph = helper.make_graph(
            [*constants, *nodes],
            old.name or "graph",
            [*(each for each in old.input if each.name in reads), *map(self._info, given)],
            [declared.get(name) or self._info(name) for name in ends],
            [each for each in old.initializer if each.name in reads],
            value_info=[each for each in old.value_info if each.name in made.keys() - ends],
            sparse_initializer=[
                each for each in old.sparse_initializer if each.values.name in reads
            ],
        )
        part = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=graph)
        part.functions.extend(_called(model, nodes))
        feeds = {name: data for name, data in self.whole.feeds.items() if name in reads}
        return Case(part, feeds | {name: self.values[name] for name in given}, self.whole.standard)

    def _info(self, name: str) -> ValueInfoProto:
        data = np.asarray(self.values[name])
        return helper.make_value_info(name, type_to_proto(dtype_name(data), data.shape))


def _called(model: ModelProto, nodes: Sequence[NodeProto]) -> list[FunctionProto]:
    pending, kinds = list(nodes), set()
    for node in pending:
        pending += [inner for body in bodies(node) for inner in body.node]
        if (kind := (node.domain, node.op_type)) not in kinds:
            kinds.add(kind)
            pending += [n for f in model.functions if (f.domain, f.name) == kind for n in f.node]
    return [each for each in model.functions if (each.domain, each.name) in kinds]


def _reads(node: NodeProto) -> Iterator[str]:
    """With what its bodies read, their own values among it."""
    yield from filter(None, node.input)
    for body in bodies(node):
        yield from (each.name for each in body.output)
        for inner in body.node:
            yield from _reads(inner)


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs
