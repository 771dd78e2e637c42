"""Parses an ONNX model from any of the four forms that `onnx.save` writes."""

from __future__ import annotations

import re

import onnx
import onnx.parser
from google.protobuf import json_format, text_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from graphscope.base.decoding import AS_ESCAPED_TEXT, decode_text
from graphscope.base.errors import GraphscopeError, brief_error

_TEXT_START = re.compile(r"(\s|#[^\n]*\n)*+(<|[\w\"][^\n(]*+\s*+\()")
_JSON_START = re.compile(r'\s*\{\s*["}]')
_ENCLOSING_FIELD = re.compile(r"Failed to parse \w+ field: ")
_FIRST_LINE_COLUMN = re.compile(r"(?<=line: 1 column: )\d+")
_TOO_DEEP = re.compile(r"MaxDepth$|recursion depth of \d+ exceeded\.$")
_MAX_MESSAGE_DEPTH = 100  # as for the binary form
_BARE_HEADER = '<ir_version: 10, opset_import: ["" : 21]> '


def parse_model(data: bytes, where: str) -> onnx.ModelProto:
    """Parse the binary form, JSON, or onnx's own text syntax."""
    binary = data[0] == 0x08  # the tag of ir_version, with which exporters begin
    if not binary:
        text = _decode(data)
        if _JSON_START.match(text):
            return _parse_json(text, where)
        if _TEXT_START.match(text) and "\0" not in text:
            return parse_text(text, where)
    try:
        model: onnx.ModelProto | None = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        if binary and _TOO_DEEP.search(str(error)):
            raise _too_deep_error(where) from None
        model = None
    if model is not None and model.HasField("graph"):
        return model
    if binary:
        raise GraphscopeError(
            f"{where}: the ONNX model is truncated or corrupt ({len(data):,} bytes were read)."
        )
    raise GraphscopeError(f"{where}: this is not an ONNX, Caffe or OpenVINO model, or a trace.")


def parse_protobuf_text(data: bytes, where: str) -> onnx.ModelProto:
    """Parse protobuf's text format, as in a .textproto file."""
    model = onnx.ModelProto()
    try:
        text_format.Parse(_decode(data), model, max_recursion_depth=_MAX_MESSAGE_DEPTH)
    except (text_format.ParseError, ValueError) as error:
        raise GraphscopeError(
            f"{where}: the protobuf text is truncated or malformed ({brief_error(error, 200)})."
        ) from None
    return _require_graph(model, where)


def _parse_json(text: str, where: str) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        json_format.Parse(text, model, max_recursion_depth=_MAX_MESSAGE_DEPTH)
    except json_format.ParseError as error:
        cause = brief_error(_ENCLOSING_FIELD.sub("", str(error)).partition("\n")[0], 200)
        raise GraphscopeError(f"{where}: this JSON is not an ONNX model ({cause}).") from None
    return _require_graph(model, where)


def _require_graph(model: onnx.ModelProto, where: str) -> onnx.ModelProto:
    """Return the model, or raise if it has no graph."""
    if not model.HasField("graph"):
        raise GraphscopeError(f"{where}: it has no graph, so it is truncated or no ONNX model.")
    return model


def _decode(data: bytes) -> str:
    """Decode a text form, with every line ending made a line feed."""
    # The parsers end a comment only at a line feed.
    return re.sub(r"\r\n?", "\n", decode_text(data, errors=AS_ESCAPED_TEXT))


def parse_text(text: str, where: str) -> onnx.ModelProto:
    """Parse onnx's own text syntax.

    A graph with no `<ir_version: ..., opset_import: ...>` header is taken to be opset 21.
    """
    start = _TEXT_START.match(text)
    header = "" if start and start[2] == "<" else _BARE_HEADER
    try:
        return onnx.parser.parse_model(header + text)
    except Exception as error:  # ParseError, or what C++ throws at a malformed number
        message = error.args[0] if error.args else error
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        if _TOO_DEEP.search(text):
            raise _too_deep_error(where) from None
        if header:  # the place and the quotation must be those of the user's own text
            text = _FIRST_LINE_COLUMN.sub(lambda m: str(int(m[0]) - len(header)), text)
            text = text.replace(header, "")
        raise GraphscopeError(
            f"{where}: the ONNX text is truncated or malformed ({brief_error(text, 200)})."
        ) from None


def _too_deep_error(where: str) -> GraphscopeError:
    return GraphscopeError(
        f"{where}: its bodies or types nest too deeply; protobuf reads about 30 levels of bodies."
    )
