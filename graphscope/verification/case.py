"""An ONNX model with its inputs: what reduction shrinks and a bug report holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import read_bytes
from graphscope.external.compiler_process import is_binary_onnx
from graphscope.ir.graph import Graph, Source
from graphscope.numerics.probe import Feeds
from graphscope.verification.reference import Reference, ReferenceRun, VerifySettings

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto


STAND_IN = "In place of nodes that the fault does not need."  # a node's doc string


@dataclass
class ReproCase:
    """An ONNX model with the inputs on which it may reproduce a fault."""

    model: ModelProto
    feeds: Feeds
    settings: VerifySettings
    other: ModelProto | None = None  # the second model, for --against
    earlier_feeds: Sequence[Feeds] = ()  # that the loaded model must have run on

    @classmethod
    def from_run(cls, baseline: ReferenceRun, *, as_loaded: bool) -> ReproCase:
        """Make the case for the whole model of a reference run.

        `as_loaded` says that no option changed the graph, so the user's own file can be used.
        """
        from onnx import ModelProto

        from graphscope.formats.onnx.writer import model_from_graph, needs_external_data

        graph, files = baseline.graph, baseline.graph.source.files
        if needs_external_data(graph):
            raise GraphscopeError(f"{graph.source.name}: its weights are too large to cut it up.")
        own_file = as_loaded and len(files) == 1 and is_binary_onnx(files[0])
        model = ModelProto.FromString(read_bytes(files[0])) if own_file else model_from_graph(graph)
        return cls(model, baseline.feeds, baseline.reference.settings, None, baseline.earlier_feeds)

    @cached_property
    def graph(self) -> Graph:
        from graphscope.formats.onnx.reader import graph_from_model

        return graph_from_model(self.model, Source("model.onnx"))

    @cached_property
    def baseline(self) -> ReferenceRun:
        """The reference's outputs for this case."""
        baseline = Reference(self.graph, self.settings).run(self.feeds)
        baseline.earlier_feeds = self.earlier_feeds
        return baseline

    @property
    def nodes(self) -> list[NodeProto]:
        """The nodes of the main graph, without its Constants."""
        return [node for node in self.model.graph.node if node.op_type != "Constant"]

    @property
    def inner_nodes(self) -> list[NodeProto]:
        """The model's own nodes in the bodies of the main graph's, without Constants."""
        from graphscope.formats.onnx.limits import all_nodes, subgraphs

        inner = (n for node in self.nodes for body in subgraphs(node) for n in all_nodes(body.node))
        return [
            node for node in inner if node.op_type != "Constant" and node.doc_string != STAND_IN
        ]
