"""An ONNX model with its inputs: what reduction shrinks and a bug report holds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import read_bytes
from graphscope.external.compiler_process import is_binary_onnx
from graphscope.ir.graph import Graph, Source
from graphscope.numerics.probe import Feeds
from graphscope.verify.reference import Expectation, Reference, Standard

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto


@dataclass
class Case:
    model: ModelProto
    feeds: Feeds
    standard: Standard
    other: ModelProto | None = None  # what an optimiser made of it, for --against

    @classmethod
    def of(cls, expectation: Expectation, *, as_loaded: bool) -> Case:
        from onnx import ModelProto

        from graphscope.formats.onnx.writer import model_from_graph, needs_external_data

        graph, files = expectation.graph, expectation.graph.source.files
        if needs_external_data(graph):
            raise GraphscopeError(f"{graph.source.name}: its weights are too large to cut it up.")
        own_file = as_loaded and len(files) == 1 and is_binary_onnx(files[0])
        model = ModelProto.FromString(read_bytes(files[0])) if own_file else model_from_graph(graph)
        return cls(model, expectation.feeds, expectation.reference.standard)

    @cached_property
    def graph(self) -> Graph:
        from graphscope.formats.onnx.reader import graph_from_model

        return graph_from_model(self.model, Source("model.onnx"))

    @cached_property
    def expectation(self) -> Expectation:
        return Reference(self.graph, self.standard).on(self.feeds)

    @property
    def nodes(self) -> list[NodeProto]:
        return [node for node in self.model.graph.node if node.op_type != "Constant"]
