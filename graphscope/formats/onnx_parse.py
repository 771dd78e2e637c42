"""Bytes to an ONNX message: the binary form, or onnx's text syntax."""

from __future__ import annotations

import re

import onnx
import onnx.parser
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from graphscope.ir.errors import GraphscopeError, one_line
from graphscope.ir.files import decode_text

_TEXT_START = re.compile(r"(\s|#[^\n]*\n)*+(<|[\w\"][^\n(]*+\s*+\()")
_FIRST_LINE_COLUMN = re.compile(r"(?<=line: 1 column: )\d+")
_TOO_DEEP = re.compile(r"MaxDepth$|recursion depth of \d+ exceeded\.$")
_BARE_HEADER = '<ir_version: 10, opset_import: ["" : 21]> '


def parse_model(data: bytes, where: str) -> onnx.ModelProto:
    binary = data[0] == 0x08  # the tag of ir_version, with which exporters begin
    if not binary:
        # A comment may be in any code page, and onnx ends one only at a line feed.
        text = re.sub(r"\r\n?", "\n", decode_text(data, errors="replace"))
        if _TEXT_START.match(text) and "\0" not in text:
            return parse_text(text, where)
    try:
        model: onnx.ModelProto | None = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        if binary and _TOO_DEEP.search(str(error)):
            raise _too_deep(where) from None
        model = None
    if model is not None and model.HasField("graph"):
        return model
    if binary:
        raise GraphscopeError(
            f"{where}: the ONNX model is truncated or corrupt ({len(data):,} bytes were read)."
        )
    raise GraphscopeError(f"{where}: this is not an ONNX, Caffe or OpenVINO model, or a trace.")


def parse_text(text: str, where: str) -> onnx.ModelProto:
    """A graph with no `<ir_version: ..., opset_import: ...>` header is taken to be opset 21."""
    start = _TEXT_START.match(text)
    header = "" if start and start[2] == "<" else _BARE_HEADER
    try:
        return onnx.parser.parse_model(header + text)
    except Exception as error:  # ParseError, or what C++ throws at a malformed number
        message = error.args[0] if error.args else error
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        if _TOO_DEEP.search(text):
            raise _too_deep(where) from None
        if header:  # the place and the quotation must be those of the user's own text
            text = _FIRST_LINE_COLUMN.sub(lambda m: str(int(m[0]) - len(header)), text)
            text = text.replace(header, "")
        raise GraphscopeError(
            f"{where}: the ONNX text is truncated or malformed ({one_line(text, 200)})."
        ) from None


def _too_deep(where: str) -> GraphscopeError:
    return GraphscopeError(
        f"{where}: its bodies or types nest too deeply; protobuf reads about 30 levels of bodies."
    )
