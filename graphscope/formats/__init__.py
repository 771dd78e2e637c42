"""Model files in and out. A file's content decides its format, not its suffix."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from graphscope.ir.errors import GraphscopeError
from graphscope.ir.files import LFS_HINT, LFS_START, decode_text, read_bytes
from graphscope.ir.graph import Graph, Source

_OTHER_FORMATS = (
    (re.escape(LFS_START), LFS_HINT),
    (rb"PK\x03\x04", "a zip archive (perhaps a PyTorch or .npz file), not a model that we read"),
    (rb"\x89HDF", "an HDF5 file, not a model that we read"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, not a model"),
)
_PROTOTXT = re.compile(r"(?:\s|#[^\r\n]*+)*+\w++\s*+[:{]")
_XML = re.compile(r"(?i)\s*<(\?xml|!--|!doctype|net[\s>/])")
_GAP = r"(?:\s|/\*.*?\*/|(?://|#)[^\r\n]*+)*+"
# No prototxt or ONNX text starts with `digraph`, but `graph` must have its brace next.
_DOT = re.compile(
    rf"(?is){_GAP}(?:strict\b{_GAP})?"
    rf'(?:digraph\b|graph\b{_GAP}(?:(?:[\w.-]++|"(?:[^"\\]|\\.)*+"){_GAP})?\{{)'
)
_WEIGHTS_OF = {".caffemodel": ".prototxt", ".bin": ".xml"}


def is_dot(path: Path) -> bool:
    """Whether `read_model` takes it for DOT, whose graph can be seen but not compiled."""
    start = read_bytes(path, 1 << 20) if path.is_file() else b""
    return _DOT.match(decode_text(start, errors="replace")) is not None


def read_model(path: Path, weights: Path | None = None) -> Graph:
    data = read_bytes(path)
    if not data or data.isspace():
        raise GraphscopeError(f"{path}: the file is empty.")
    for signature, what in _OTHER_FORMATS:
        if re.match(signature, data):
            raise GraphscopeError(f"{path}: this is {what}.")
    source = Source(path.name, hashlib.sha256(data).hexdigest(), (path,))
    start = decode_text(data[: 1 << 20], errors="replace")
    if _XML.match(start):
        from graphscope.formats.openvino import read_ir

        return read_ir(data, source, weights)
    if _DOT.match(start):
        from graphscope.formats.dot import read_dot

        return read_dot(decode_text(data, errors="replace"), source)
    if _PROTOTXT.match(start) and "\0" not in start:
        from graphscope.formats.caffe import read_caffe

        # Comments in old models are in any code page, and must not stop the reading.
        return read_caffe(decode_text(data, errors="replace"), source, weights)
    from graphscope.formats.onnx_parse import parse_model
    from graphscope.formats.onnx_reader import graph_from_model

    try:
        model = parse_model(data, str(path))
    except GraphscopeError:
        if suffix := _WEIGHTS_OF.get(path.suffix.lower()):
            text = f"this holds only weights; give the {suffix} file that goes with it"
            raise GraphscopeError(f"{path}: {text}.") from None
        raise
    return graph_from_model(model, source, weights)
