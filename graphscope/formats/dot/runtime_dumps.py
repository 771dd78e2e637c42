"""Recognizes the DOT dumps of OpenVINO and of OpenCV's dnn module."""

from __future__ import annotations

import re

import numpy as np

from graphscope.formats.dot.document import DotDocument
from graphscope.formats.dot.sketch import Sketch, SketchOp, parse_type
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT
from graphscope.ir.types import Type

_ROLES = {"Parameter": INPUT, "Result": OUTPUT, "Constant": CONSTANT}
_KIND = re.compile(r"(?:type_name: )?(\w*)::(\w+)(\{.*)?")
_TYPE = re.compile(r"\{(\w+)\}(?:\[([^\]{]*+)\])?")
_PORTS = re.compile(r"(\d{1,9}) -> (\d{1,9})")
_JUMP = re.compile(r"(SEND|RECV)_(\d+)")
_INTEGER_VALUE = re.compile(r"value: \[ ((?:-?\d{1,19},? )+)\]")
_TARGET = re.compile(r"[A-Z_]+/[A-Z_0-9]+")
_ONNX_PREFIX = re.compile(r"^onnx_node\w*!")


def refine_openvino(_: DotDocument, sketch: Sketch) -> bool:
    """If this is an OpenVINO dump, read its ops, and merge the nodes that it draws twice."""
    ops = [op for key, op in sketch.ops.items() if not _JUMP.fullmatch(key)]
    kind_lines = [_find_kind_line(op) for op in ops]
    if not ops or not all(kind_lines):
        return False
    sketch.written_by = "OpenVINO"
    parameters: dict[str, SketchOp] = {}
    moved: dict[str, SketchOp] = {}
    for op, kind_line in zip(ops, kind_lines, strict=True):
        _read_openvino_node(op, kind_line)
        # A parameter is drawn once for each consumer.
        if op.role == INPUT and parameters.setdefault(op.lines[kind_line - 1], op) is not op:
            moved[op.id] = parameters[op.lines[kind_line - 1]]
    # A long edge is drawn as two short ones, to SEND_n and from RECV_n.
    for edge in (edge for edge in sketch.edges if not _JUMP.fullmatch(edge.source)):
        jump = _JUMP.fullmatch(edge.target)
        if jump and jump[1] == "SEND" and (other := f"RECV_{jump[2]}") in sketch.ops:
            moved[edge.target] = moved[other] = moved.get(edge.source, sketch.ops[edge.source])
    sketch.edges = [edge for edge in sketch.edges if edge.target not in moved]
    for edge in sketch.edges:
        edge.source = moved[edge.source].id if edge.source in moved else edge.source
        edge.port, edge.position = "0", None
        if ports := _PORTS.match(edge.label):
            edge.port, edge.position, edge.label = ports[1], int(ports[2]), ""
    for key, host in moved.items():
        host.merged.append((key, "copy"))
        del sketch.ops[key]
    return True


def _find_kind_line(op: SketchOp) -> int:
    """Return the index of the `opset::Kind` line in a node's label, or 0 if there is none.

    It follows the friendly name, if the node has one, and the generated name.
    """
    lines = op.lines
    for kind_line in (2, 1):
        found = len(lines) > kind_line and _KIND.fullmatch(lines[kind_line])
        if found and re.search(r"_\d+$", lines[kind_line - 1]):
            return kind_line
    return 0


def _read_openvino_node(op: SketchOp, kind_line: int) -> None:
    """Set an op's kind, name, result types and any integer data from its label."""
    lines = op.lines
    opset, kind = lines[kind_line].removeprefix("type_name: ").partition("{")[0].split("::")
    op.relabel(kind, re.sub("^(friendly_)?name: ", "", lines[0]), [])
    op.attrs["opset"], op.role, op.caption = opset, _ROLES.get(kind, ""), ""
    details = " ".join(line for line in lines[kind_line:] if not re.match(r"in\d+:|value:", line))
    for n, found in enumerate(_TYPE.finditer(details)):
        op.results[str(n)] = ("", parse_type(found[1], found[2]))
    if op.role == OUTPUT:
        op.name = op.name.removesuffix("/sink_port_0")
    elif op.role == CONSTANT and (integers := _INTEGER_VALUE.fullmatch(lines[-1])):
        dtype, shape = op.results.get("0", ("", Type()))[1]
        numbers = [int(number) for number in integers[1].replace(",", " ").split()]
        is_complete = shape in ((len(numbers),), ())
        if dtype in ("int32", "int64") and is_complete and _fit_dtype(numbers, dtype):
            op.data = np.array(numbers if shape else numbers[0], dtype)


def _fit_dtype(numbers: list[int], dtype: str) -> bool:
    """Whether the integer type `dtype` can hold all these numbers."""
    return np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max


def refine_opencv(_: DotDocument, sketch: Sketch) -> bool:
    """If this is an OpenCV dnn dump, read each group of fused layers as one op.

    A group is one record, with a field for each layer: name, type and attributes.
    """
    ops = [op for op in sketch.ops.values() if op.id != "_input"]
    if not all(op.lines and _TARGET.fullmatch(op.lines[-1]) for op in ops):
        return False
    if not ops or any(len(each.lines) < 2 for op in ops for each in op.fields):
        return False
    sketch.written_by = "OpenCV dnn"
    if graph_input := sketch.ops.get("_input"):
        graph_input.role = INPUT
    for op in ops:
        names = [_ONNX_PREFIX.sub("", each.lines[0]) for each in op.fields]
        attrs = [line for each in op.fields for line in each.lines[2:]][:-1]
        shapes = [line[len("output:") :] for line in attrs if line.startswith("output:")]
        attrs = [line for line in attrs if not line.startswith("output:")]
        op.relabel("+".join(each.lines[1] for each in op.fields), names[0], attrs)
        op.results = {"": (names[-1], parse_type("", shapes[0] if shapes else None))}
        op.caption = ""
    return True
