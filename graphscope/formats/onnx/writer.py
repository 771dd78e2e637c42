"""Writes a Graph as an ONNX model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from graphscope.base.errors import GraphscopeError, reraise
from graphscope.base.files import atomic_write, refuse_overwrite
from graphscope.formats.onnx.disputed_shapes import drop_disputed_sizes, respell_for_checker
from graphscope.formats.onnx.metadata import HasMetadata, write_metadata
from graphscope.formats.onnx.serialize import serialize
from graphscope.ir.graph import Graph
from graphscope.ir.metadata import Metadata, merge_metadata
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, ROOT, Op, Value
from graphscope.ir.tensor import Tensor, tensor_bytes
from graphscope.ir.types import DerivedDim, Shape, Type, byte_size
from graphscope.ops.dialects import require_model
from graphscope.ops.expansions import FunctionLibrary
from graphscope.ops.own import is_graphscope_op
from graphscope.ops.proto import node_to_proto, opset_protos, type_to_proto

EMBED_LIMIT = 1536 << 20  # bytes of weights; protobuf cannot hold a message over 2 GiB
SMALL_BYTES = 1024  # these stay in the model, where shape inference can read them
_PAGE = 4096
_MAX_DEPTH = 30  # of bodies; protobuf reads 100 levels, and each body takes three
DataFile = tuple[str, BinaryIO]  # the name that the model gives it, and the open file


def save_model(graph: Graph, path: Path) -> None:
    """Export a graph in the form that the suffix names. Large weights go to `<path>.data`."""
    build = partial(export_model, graph)
    save_built_model(build, path, graph.source.files, has_data_file=needs_external_data(graph))


def save_built_model(
    build: Callable[[DataFile | None], ModelProto],
    path: Path,
    sources: Sequence[Path],
    *,
    has_data_file: bool,
) -> None:
    """Write the model that `build` makes, with any data file: whole, and over none of `sources`."""
    refuse_overwrite(path, sources)
    with ExitStack() as files:
        model_file, external = files.enter_context(atomic_write(path)), None
        if has_data_file:
            data_path = path.with_name(f"{path.name}.data")
            refuse_overwrite(data_path, sources)
            external = (data_path.name, files.enter_context(atomic_write(data_path)))
        model_file.write(serialize(build(external), path))
        model_file.flush()  # a full disk must show before the data file is put in place


def export_model(graph: Graph, external: DataFile | None = None) -> ModelProto:
    """Convert a graph to a model for a user to keep, with its metadata.

    Large tensors are written to the `external` data file, if one is given.
    """
    model = OnnxWriter(graph, with_metadata=True, external=external).write_model()
    drop_disputed_sizes(model)
    return model


def model_from_graph(graph: Graph) -> ModelProto:
    """Convert a graph to a model for a runtime or a bug report, without its parts' metadata."""
    return OnnxWriter(graph, with_metadata=False).write_model()


def needs_external_data(graph: Graph) -> bool:
    """Whether a graph's tensors are too large to embed in one ONNX file."""
    return sum(byte_size(tensor.type) or 0 for tensor in graph.tensors()) > EMBED_LIMIT


class OnnxWriter:
    """Converts one Graph to ONNX messages, giving every value a unique name."""

    def __init__(
        self, graph: Graph, *, with_metadata: bool, external: DataFile | None = None
    ) -> None:
        require_model(graph)
        self.graph = graph
        self.depth = 0
        self.with_metadata, self.external = with_metadata, external
        self.functions = FunctionLibrary(graph)
        self.names: dict[int | None, str] = {None: ""}
        self.namer = Namer(op.name for op in (*graph.inputs(), *graph.outputs()))

    def write_model(self) -> ModelProto:
        """Build the ModelProto, with a local function for each of our own ops."""
        record = self.graph.model
        model = ModelProto(producer_name="graphscope", opset_import=opset_protos(self.graph))
        model.ir_version = max(record.ir_version, 4)  # from 4 on, a constant is not an input
        with reraise(
            f"{self.graph.source.name}: it cannot be written as ONNX", TypeError, ValueError
        ):
            helper.set_model_props(model, dict(record.metadata))
            self.attach_metadata(model, record.source_metadata)
            self.write_body(ROOT, model.graph, {})
        self.functions.add_to(model)
        return model

    def write_body(self, body: int, proto: GraphProto, captured: Mapping[int, str]) -> None:
        """Fill `proto` with one body. `captured` names the outer values that the body reads."""
        graph = self.graph
        proto.name = graph.store.bodies[body].name or "graph"
        self.attach_metadata(proto, graph.store.bodies[body].source_metadata)
        for node in graph.inputs(body):
            value = graph.value(node.outputs[0])
            if "capture" in node.attrs:
                self.names[value.id] = captured[node.attrs["capture"]]
                continue
            self.names[value.id] = node.name if body == ROOT else self.namer.unique(node.name)
            proto.input.append(self.value_info(self.names[value.id], value.type, node, value))
            if "default" in node.attrs:
                self.write_tensor(proto, node.attrs["default"], self.names[value.id])
        copies = self.name_outputs(body, proto)
        boundary = {info.name for info in proto.output}
        for op in graph.nodes(body):
            if op.is_a(CONSTANT):
                self.write_constant(proto, op)
            elif op.computes:
                self.write_op(proto, respell_for_checker(graph, op))
                for result in (graph.value(v) for v in op.outputs if v is not None):
                    name = self.name_of(result.id)
                    if result.dtype is not None and name not in boundary:
                        proto.value_info.append(self.value_info(name, result.type, result))
        for name, source in copies.items():
            proto.node.append(helper.make_node("Identity", [self.name_of(source)], [name]))
        if self.with_metadata:
            self.write_annotations(body, proto)

    def attach_metadata(self, message: HasMetadata | ModelProto, metadata: Metadata | None) -> None:
        """Write metadata into a message, if this export keeps metadata."""
        if self.with_metadata:
            write_metadata(message, metadata)

    def value_info(self, name: str, type_: Type, *records: Op | Value) -> ValueInfoProto:
        """Declare a value, with the metadata of the first of the records that has any."""
        info = ValueInfoProto(name=name)
        if type_.dtype is not None:
            info.type.CopyFrom(type_to_proto(type_.dtype, _without_derived_dims(type_.shape)))
        metadata = next(filter(None, (each.source_metadata for each in records)), None)
        self.attach_metadata(info, metadata)
        return info

    def write_constant(self, proto: GraphProto, op: Op) -> None:
        """Write a Constant op as an initializer."""
        value = self.graph.value(op.outputs[0])
        self.write_tensor(proto, op.attrs["value"], self.name_of(value.id), op.source_metadata)
        if self.with_metadata and value.source_metadata:
            proto.value_info.append(self.value_info(self.name_of(value.id), value.type, value))

    def write_annotations(self, body: int, proto: GraphProto) -> None:
        """Write `quantization_annotation`, and the tensors that only it names."""
        names = {tensor.name: tensor.name for tensor in proto.initializer}
        for value in (v for op in self.graph.nodes(body) for v in op.outputs if v is not None):
            metadata = self.graph.value(value).source_metadata
            if metadata is None or not metadata.quantization:
                continue
            annotation = proto.quantization_annotation.add(tensor_name=self.name_of(value))
            for role, name, tensor in metadata.quantization:
                if name not in names and tensor is not None:
                    names[name] = self.namer.unique(name)
                    self.write_tensor(proto, tensor, names[name])
                annotation.quant_parameter_tensor_names.add(key=role, value=names.get(name, name))

    def name_outputs(self, body: int, proto: GraphProto) -> dict[str, int]:
        """Declare a body's outputs, and give each output's value that name if it can take it.

        Returns the values that need an Identity to carry the name, by that name.
        """
        copies, inputs = {}, {info.name for info in proto.input}
        for node in self.graph.outputs(body):
            value = self.graph.value(node.inputs[0])
            name = node.name if body == ROOT else self.namer.unique(node.name)
            if name in inputs and self.names.get(value.id) != name:
                name = self.namer.unique(name)  # a Caffe net can write over its input
            if value.id not in self.names and self.graph.producer(value).computes:
                self.names[value.id] = name
            elif self.names.get(value.id) != name:
                copies[name] = value.id
            proto.output.append(self.value_info(name, _output_type(node, value.type), node, value))
        return copies

    def name_of(self, value: int | None) -> str:
        """Return a value's name in the file, choosing a unique one on first use."""
        if value not in self.names:
            self.names[value] = self.namer.unique(self.graph.value(value).name or "value")
        return self.names[value]

    def write_op(self, proto: GraphProto, op: Op) -> None:
        """Append an op, with its bodies, to a graph as a node."""
        inputs = [self.name_of(value) for value in op.inputs]
        count = len(op.operands)
        node = node_to_proto(self.graph, op, inputs[:count], [self.name_of(v) for v in op.outputs])
        if is_graphscope_op(op):
            node.op_type = self.functions.define(op)
        captured = dict(zip(op.captures, inputs[count:], strict=True))
        for label, body in op.bodies:
            name, listed, _ = label.partition("[")
            if not listed:
                inner = node.attribute.add(name=name, type=AttributeProto.GRAPH).g
            else:
                if label.endswith("[0]"):
                    node.attribute.add(name=name, type=AttributeProto.GRAPHS)
                inner = node.attribute[-1].graphs.add()
            self.depth += 1
            if self.depth > _MAX_DEPTH:
                raise GraphscopeError(
                    f"{self.graph.source.name}: at {op.name}, bodies nest deeper than the "
                    f"{_MAX_DEPTH} levels that an ONNX file can hold."
                )
            self.write_body(body, inner, captured)
            self.depth -= 1
        self.attach_metadata(node, op.source_metadata)
        for attribute in node.attribute if self.with_metadata else ():
            if isinstance(tensor := op.attr(attribute.name), Tensor):
                self.attach_metadata(attribute.t, tensor.source_metadata)
        proto.node.append(node)

    def write_tensor(
        self, proto: GraphProto, tensor: Tensor, name: str, node_metadata: Metadata | None = None
    ) -> None:
        """Append a tensor as an initializer, with large data in the external file, if any."""
        # It is built in place, since appending a message would copy its data twice more.
        array, message = tensor.array(), proto.initializer.add(name=name)
        data: bytes | memoryview
        if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:  # which need no packing
            message.dims.extend(array.shape)
            message.data_type, data = (
                helper.np_dtype_to_tensor_dtype(array.dtype),
                tensor_bytes(array),
            )
        else:
            message.CopyFrom(numpy_helper.from_array(array, name))
            data = message.raw_data
        if self.external and len(data) > SMALL_BYTES:
            location, file = self.external
            file.write(bytes(-file.tell() % _PAGE))  # aligned, so that runtimes can map it
            fields = {"location": location, "offset": file.tell(), "length": len(data)}
            file.write(data)
            message.ClearField("raw_data")
            message.data_location = TensorProto.EXTERNAL
            for key, value in fields.items():
                message.external_data.add(key=key, value=str(value))
        elif isinstance(data, memoryview):
            message.raw_data = bytes(data)
        self.attach_metadata(message, merge_metadata([tensor.source_metadata, node_metadata]))


def _without_derived_dims(shape: Shape | None) -> Shape | None:
    """Make unknown the dimensions that we named: a runtime would trust the names to plan memory."""
    return shape and tuple(None if isinstance(dim, DerivedDim) else dim for dim in shape)


def _output_type(node: Op, known: Type) -> Type:
    """Return an output's inferred type, with the gaps filled from what the model declared."""
    shape, declared = _without_derived_dims(known.shape), node.attr("shape")
    if shape is None:
        shape = declared
    elif declared is not None and len(declared) == len(shape):
        shape = tuple(b if a is None else a for a, b in zip(shape, declared, strict=True))
    return Type(known.dtype or node.attr("dtype"), shape)
