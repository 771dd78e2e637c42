"""Model files in and out. A file's content decides its format, not its suffix."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from graphscope.ir.errors import GraphscopeError
from graphscope.ir.files import read_bytes
from graphscope.ir.graph import Graph, Source

_OTHER_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model; fetch it with `git lfs pull`"),
    (rb"PK\x03\x04", "a zip archive (perhaps a PyTorch or .npz file), not an ONNX model"),
    (rb"\x89HDF", "an HDF5 file, not an ONNX model"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, not an ONNX model"),
)


def read_model(path: Path, weights: Path | None = None) -> Graph:
    data = read_bytes(path)
    if not data or data.isspace():
        raise GraphscopeError(f"{path}: the file is empty.")
    for signature, what in _OTHER_FORMATS:
        if re.match(signature, data):
            raise GraphscopeError(f"{path}: this is {what}.")
    from graphscope.formats.onnx_parse import parse_model
    from graphscope.formats.onnx_reader import graph_from_model

    source = Source(path.name, hashlib.sha256(data).hexdigest(), (path,))
    return graph_from_model(parse_model(data, str(path)), source, weights)
