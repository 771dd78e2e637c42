"""Serializes an ONNX model in the form that `onnx.load` expects of a file's suffix."""

from __future__ import annotations

import warnings
from pathlib import Path

import onnx.parser
import onnx.printer
from onnx import ModelProto
from onnx.serialization import registry

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.formats.onnx.metadata import read_metadata


def serialize(model: ModelProto, path: Path) -> bytes:
    """Return the model's bytes in the form that the suffix names, or else in binary."""
    form = registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    if form == "onnxtxt":
        return _as_onnx_text(model, path)
    data: bytes = registry.get(form).serialize_proto(model)
    return data


def _as_onnx_text(model: ModelProto, path: Path) -> bytes:
    """Print a model in onnx's text syntax, or raise if that syntax cannot hold it.

    onnx's printer writes `...` for what it cannot spell, so the text is read back.
    """
    text = onnx.printer.to_text(model)
    try:
        onnx.parser.parse_model(text)
    except Exception:  # ParseError, or what C++ throws at a malformed number
        raise GraphscopeError(
            f"{path}: onnx's text syntax cannot hold this model, as with 4-bit or float8 weights; "
            "name it .textproto or .onnx."
        ) from None
    graph = model.graph
    parts = (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer)
    if graph.quantization_annotation or any(map(read_metadata, parts)):
        lost = "onnx's text syntax leaves out the graph's metadata, which .textproto keeps"
        warnings.warn(f"{path}: {lost}.", GraphscopeWarning, stacklevel=1)
    return f"{text}\n".encode()
