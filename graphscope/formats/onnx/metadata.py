"""Reads and writes ONNX's doc strings, properties, denotations and annotations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from graphscope.ir.metadata import Metadata, StringPairs
from graphscope.ir.records import Model
from graphscope.ir.tensor import Tensor
from graphscope.ops.proto import decode_string

HasMetadata = GraphProto | NodeProto | TensorProto | ValueInfoProto
_EMPTY = Metadata()


def read_pairs(entries: Iterable[Any]) -> StringPairs:
    """Return the keys and values of a repeated StringStringEntryProto field."""
    return tuple((decode_string(entry.key), decode_string(entry.value)) for entry in entries)


def read_metadata(message: HasMetadata) -> Metadata | None:
    """Return a message's metadata, or None if it has none, as most do."""
    fields: dict[str, Any] = {}
    if isinstance(message, NodeProto):
        if documented := [each for each in message.attribute if each.doc_string]:
            docs = (
                (decode_string(each.name), decode_string(each.doc_string)) for each in documented
            )
            fields["attribute_docs"] = tuple(docs)
    elif isinstance(message, ValueInfoProto):
        dims = [decode_string(dim.denotation) for dim in message.type.tensor_type.shape.dim]
        if message.type.denotation or any(dims):
            fields["denotation"] = decode_string(message.type.denotation)
            fields["dim_denotations"] = tuple(dims)
    if not (fields or message.doc_string or message.metadata_props):
        return None
    return Metadata(decode_string(message.doc_string), read_pairs(message.metadata_props), **fields)


def read_model_record(model: ModelProto, opsets: Mapping[str, int]) -> Model:
    """Return the Model record: opsets, IR version, properties and other metadata.

    The properties are kept apart from the rest, since a trace stores only those.
    """
    doc_string, domain = decode_string(model.doc_string), decode_string(model.domain)
    metadata = Metadata(doc_string, domain=domain, model_version=model.model_version)
    props, rest = read_pairs(model.metadata_props), None if metadata == _EMPTY else metadata
    return Model(tuple(sorted(opsets.items())), model.ir_version, props, rest)


def read_value_metadata(graph: GraphProto, weights: Mapping[str, Tensor]) -> dict[str, Metadata]:
    """Return the metadata in `value_info` and `quantization_annotation`, by value name."""
    infos = ((decode_string(info.name), read_metadata(info)) for info in graph.value_info)
    found = {name: metadata for name, metadata in infos if metadata}
    for annotation in graph.quantization_annotation:
        name, pairs = decode_string(annotation.tensor_name), annotation.quant_parameter_tensor_names
        parameters = tuple((role, each, weights.get(each)) for role, each in read_pairs(pairs))
        found[name] = replace(found.get(name, _EMPTY), quantization=parameters)
    return found


def write_metadata(message: HasMetadata | ModelProto, metadata: Metadata | None) -> None:
    """Set those fields of `metadata` that this kind of message has."""
    if metadata is None:
        return
    if metadata.doc_string:
        message.doc_string = metadata.doc_string
    for key, value in metadata.props:
        message.metadata_props.add(key=key, value=value)
    if isinstance(message, NodeProto):
        docs = dict(metadata.attribute_docs)
        for attribute in (each for each in message.attribute if each.name in docs):
            attribute.doc_string = docs[attribute.name]
    elif isinstance(message, ValueInfoProto):
        _write_denotations(message, metadata)
    elif isinstance(message, ModelProto):
        if metadata.domain:
            message.domain = metadata.domain
        if metadata.model_version:
            message.model_version = metadata.model_version


def _write_denotations(info: ValueInfoProto, metadata: Metadata) -> None:
    if metadata.denotation:
        info.type.denotation = metadata.denotation
    dims = info.type.tensor_type.shape.dim
    if len(dims) == len(metadata.dim_denotations):  # --shape may have changed the rank
        for dim, denotation in zip(dims, metadata.dim_denotations, strict=True):
            if denotation:
                dim.denotation = denotation
