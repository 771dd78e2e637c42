"""Reads and writes model files. A file's content decides its format, not its suffix."""

from __future__ import annotations

import hashlib
import re
import warnings
from pathlib import Path

from graphscope.base.decoding import AS_BYTE_ESCAPES, ESCAPED_BYTE_PATTERN, decode_text
from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.base.files import read_bytes
from graphscope.base.garbage import fewer_collections
from graphscope.formats.pytorch.archive import is_exported_program
from graphscope.formats.pytorch.exported import read_exported_program
from graphscope.formats.unsupported import describe_by_signature, describe_unparsed
from graphscope.ir.graph import Graph, Source

_PROTOTXT = re.compile(r"(?:\s|#[^\r\n]*+)*+\w++\s*+[:{]")
_XML = re.compile(r"(?i)\s*<(\?xml|!--|!doctype|net[\s>/])")
_GAP = r"(?:\s|/\*.*?\*/|(?://|#)[^\r\n]*+)*+"
# No prototxt or ONNX text starts with `digraph`, but `graph` must have its brace next.
_DOT = re.compile(
    rf"(?is){_GAP}(?:strict\b{_GAP})?"
    rf'(?:digraph\b|graph\b{_GAP}(?:(?:[\w.-]++|"(?:[^"\\]|\\.)*+"){_GAP})?\{{)'
)
_SNIFFED_BYTES = 1 << 20


def is_view_only(path: Path) -> bool:
    """Whether the file is DOT or an exported PyTorch program, which we show but do not compile."""
    return is_dot(path) or is_exported_program(path)


def is_dot(path: Path) -> bool:
    """Whether `read_model` would read this file as DOT."""
    start = read_bytes(path, _SNIFFED_BYTES) if path.is_file() else b""
    return _is_dot(decode_text(start))


def _is_dot(start: str) -> bool:
    """Whether a file that starts with this text is DOT."""
    return _DOT.match(start) is not None and not _is_onnx_protobuf_text(start)


def _is_onnx_protobuf_text(start: str) -> bool:
    """Whether a file that starts with this text is an ONNX model in protobuf's text format.

    It starts like a Caffe net or like DOT, so only the names of its fields tell.
    """
    fields = (r"\bgraph\s*+\{", r"\bnode\s*+\{[^{}]*\bop_type\s*+:")
    has_fields = _PROTOTXT.match(start) and all(re.search(field, start) for field in fields)
    return bool(has_fields) or start.lstrip().startswith("ir_version")


@fewer_collections()
def read_model(path: Path, weights: Path | None = None) -> Graph:
    """Read an ONNX, Caffe or OpenVINO model, an exported PyTorch program, or a DOT file."""
    if is_exported_program(path):  # which is not read whole, as it holds the weights
        return read_exported_program(path)
    data = read_bytes(path)
    if not data or data.isspace():
        raise GraphscopeError(f"{path}: the file is empty.")
    if path.suffix == ".py":
        advice = "to run it and trace its torch.compile calls, add --with inductor"
        raise GraphscopeError(f"{path}: this is a Python script, not a model; {advice}.")
    if description := describe_by_signature(data):
        raise GraphscopeError(f"{path}: {description}.")
    graph = _parse(data, Source(path.name, hashlib.sha256(data).hexdigest(), (path,)), weights)
    if name := find_undecoded_name(graph):
        cause = "some names are not in the UTF-8 encoding, so their bytes are spelt out"
        warnings.warn(f"{path}: {cause}, as in {name[:60]}.", GraphscopeWarning, stacklevel=1)
    return graph


def _parse(data: bytes, source: Source, weights: Path | None) -> Graph:
    """Detect a file's format, and hand its bytes to the reader for that format."""
    path, start = source.files[0], decode_text(data[:_SNIFFED_BYTES])
    if _XML.match(start):
        from graphscope.formats.openvino import read_ir

        return read_ir(data, source, weights)
    if _is_dot(start):
        from graphscope.formats.dot import read_dot

        return read_dot(data, source)
    is_protobuf_text = _PROTOTXT.match(start) and "\0" not in start
    if is_protobuf_text and not _is_onnx_protobuf_text(start):
        from graphscope.formats.caffe import read_caffe

        return read_caffe(decode_text(data, errors=AS_BYTE_ESCAPES), source, weights)
    from graphscope.formats.onnx.parse import parse_model, parse_protobuf_text
    from graphscope.formats.onnx.reader import graph_from_model

    try:
        model = (parse_protobuf_text if is_protobuf_text else parse_model)(data, str(path))
    except GraphscopeError:
        if description := describe_unparsed(data, path):
            raise GraphscopeError(f"{path}: {description}.") from None
        raise
    return graph_from_model(model, source, weights)


def find_undecoded_name(graph: Graph) -> str | None:
    """Return the first name or kind in which bytes that are not UTF-8 are spelt out, if any."""
    ops, values = graph.store.ops.values(), graph.store.values.values()
    names = [*(op.kind for op in ops), *(op.name for op in ops), *(v.name for v in values)]
    return next(
        (name for name in names if "\\" in name and re.search(ESCAPED_BYTE_PATTERN, name)), None
    )
