"""Writes an edited graph as its own source file, changed only where the graph was."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from graphscope.base.files import read_bytes
from graphscope.formats import find_undecoded_name
from graphscope.formats.onnx.disputed_shapes import drop_disputed_sizes
from graphscope.formats.onnx.writer import (
    DataFile,
    OnnxWriter,
    needs_external_data,
    save_built_model,
)
from graphscope.ir.graph import Graph
from graphscope.ir.metadata import Metadata
from graphscope.ir.records import ROOT
from graphscope.ir.tensor import Tensor

WrittenTensors = dict[int, tuple[Tensor, TensorProto]]  # those in a data file, by their `id`


class SourceFile:
    """The file that a graph was `loaded` from, as the pattern for edited copies.

    Unless that is binary ONNX, a copy is an ordinary export. Local functions are inlined.
    """

    def __init__(self, loaded: Graph) -> None:
        self.loaded = loaded

    @cached_property
    def proto(self) -> ModelProto | None:
        """The file's own message, if it is binary ONNX."""
        files = self.loaded.source.files
        if not files or read_bytes(files[0], 1) != b"\x08" or find_undecoded_name(self.loaded):
            return None
        model: ModelProto = ModelProto.FromString(read_bytes(files[0]))
        return model

    def has_our_names(self) -> bool:
        """Whether it is one ONNX file, whose nodes have the names that we know them by."""
        if self.proto is None or self.loaded.source.files[1:]:
            return False
        names = [node.name for node in self.proto.graph.node if node.op_type != "Constant"]
        return sorted(names) == sorted(op.name for op in self.loaded.ops(ROOT))

    def save(self, graph: Graph, path: Path) -> None:
        """Write an edited graph, with its weights in `<path>.data` if the source's are external."""
        files = self.loaded.source.files
        has_data_file = needs_external_data(graph) or bool(self.proto and files[1:])
        save_built_model(partial(self.build, graph), path, files, has_data_file=has_data_file)

    def build(
        self, graph: Graph, external: DataFile | None, written: WrittenTensors | None = None
    ) -> ModelProto:
        """Make the model of an edited graph.

        With `written` it is for a runtime to be asked about: every node has its op's name, and a
        tensor goes in the data file only once, however many models are made.
        """
        writer = _EditWriter(graph, self, external, {} if written is None else written)
        model, source = writer.write_model(), self.proto
        if source is None or not self._has_same_ends(graph):
            drop_disputed_sizes(model)
        else:
            _keep_declared_types(model.graph, source.graph)
        if source is not None:
            nodes = list(
                self._merged_nodes(graph, model.graph, writer.constants, written is not None)
            )
            del model.graph.node[:]
            model.graph.node.extend(nodes)
            model.producer_name, model.producer_version = (
                source.producer_name,
                source.producer_version,
            )
        return model

    def _has_same_ends(self, graph: Graph) -> bool:
        """Whether the inputs have their old types, and the outputs their old names."""

        def ends(each: Graph) -> list[object]:
            inputs = [(op.name, each.value(op.outputs[0]).type) for op in each.required_inputs()]
            return [*inputs, *(op.name for op in each.outputs())]

        return ends(graph) == ends(self.loaded)

    def _merged_nodes(
        self, graph: Graph, made: GraphProto, constants: set[str], with_names: bool
    ) -> Iterator[NodeProto]:
        """Yield the nodes in order: the source's own wherever they are unchanged."""
        assert self.proto is not None
        old, loaded = self.proto.graph.node, self.loaded
        places = {tuple(node.output): place for place, node in enumerate(old)}
        # A body's own tensors and calls are known only to the writer.
        is_plain = not self.proto.functions and not loaded.source.files[1:]
        same = {
            op.name
            for op in graph.ops(ROOT)
            if op in loaded and loaded.op(op.id).attrs == op.attrs and (is_plain or not op.bodies)
        }
        pending = sorted((places[name,] for name in constants), reverse=True)
        for node in made.node:
            place = places.get(tuple(node.output), -1)
            needed = max([place, *(places[name,] for name in node.input if name in constants)])
            while pending and pending[-1] <= needed:
                yield old[pending.pop()]
            if place < 0 or node.name not in same or old[place].input != node.input:
                yield node
            elif with_names or old[place].op_type != node.op_type:
                yield node
            else:
                yield old[place]
        yield from (old[place] for place in reversed(pending))


class _EditWriter(OnnxWriter):
    """An OnnxWriter that takes unchanged tensors from the source's message, without decoding them.

    `constants` names those that the source has as Constant nodes, which it leaves out.
    """

    def __init__(
        self, graph: Graph, source: SourceFile, external: DataFile | None, written: WrittenTensors
    ) -> None:
        super().__init__(graph, with_metadata=True, external=external)
        self.constants: set[str] = set()
        self._written, old = written, source.proto.graph if source.proto else GraphProto()
        self._initializers: Mapping[str, TensorProto] = {t.name: t for t in old.initializer}
        self._constant_nodes = {
            node.output[0]
            for node in old.node
            if node.op_type == "Constant" and not any(a.t.external_data for a in node.attribute)
        }
        ops = (op for op in source.loaded.nodes(ROOT) if not op.computes)
        self._tensors = {op.name: op.attr("value", op.attr("default")) for op in ops if op.outputs}

    def write_tensor(
        self, proto: GraphProto, tensor: Tensor, name: str, node_metadata: Metadata | None = None
    ) -> None:
        is_unchanged = not self.depth and self._tensors.get(name) is tensor
        if is_unchanged and name in self._constant_nodes:
            self.constants.add(name)
        elif is_unchanged and name in self._initializers and self.external is None:
            proto.initializer.append(self._initializers[name])
        elif id(tensor) in self._written:
            proto.initializer.append(self._written[id(tensor)][1])
            proto.initializer[-1].name = name
        else:
            super().write_tensor(proto, tensor, name, node_metadata)
            if proto.initializer[-1].external_data:
                self._written[id(tensor)] = tensor, TensorProto()
                self._written[id(tensor)][1].CopyFrom(proto.initializer[-1])


def _keep_declared_types(made: GraphProto, source: GraphProto) -> None:
    """Declare the types that the source declares, in place of those that we inferred."""
    for infos, declared in ((made.input, source.input), (made.output, source.output)):
        by_name = {info.name: info for info in declared}
        for info in (info for info in infos if info.name in by_name):
            info.CopyFrom(by_name[info.name])
    gone = {name for node in source.node for name in node.output} | {
        t.name for t in source.initializer
    }
    gone -= {name for node in made.node for name in (*node.input, *node.output)}
    del made.value_info[:]
    made.value_info.extend(info for info in source.value_info if info.name not in gone)
