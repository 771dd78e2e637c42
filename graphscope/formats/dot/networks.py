"""The dumps of OpenVINO and of OpenCV's dnn module."""

from __future__ import annotations

import re

import numpy as np

from graphscope.formats.dot.document import Document
from graphscope.formats.dot.sketch import Item, Sketch, type_of
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT
from graphscope.ir.types import Type

_ROLES = {"Parameter": INPUT, "Result": OUTPUT, "Constant": CONSTANT}
_KIND = re.compile(r"(?:type_name: )?(\w*)::(\w+)(\{.*)?")
_TYPE = re.compile(r"\{(\w+)\}(?:\[([^\]{]*+)\])?")
_PORTS = re.compile(r"(\d{1,9}) -> (\d{1,9})")
_JUMP = re.compile(r"(SEND|RECV)_(\d+)")
_WHOLE_INTEGERS = re.compile(r"value: \[ ((?:-?\d{1,19},? )+)\]")
_TARGET = re.compile(r"[A-Z_]+/[A-Z_0-9]+")
_ONNX_PREFIX = re.compile(r"^onnx_node\w*!")


def read_openvino(_: Document, sketch: Sketch) -> bool:
    ops = [item for key, item in sketch.items.items() if not _JUMP.fullmatch(key)]
    places = [_kind_line(item) for item in ops]
    if not ops or not all(places):
        return False
    sketch.tool = "OpenVINO"
    parameters: dict[str, Item] = {}
    moved: dict[str, Item] = {}
    for item, place in zip(ops, places, strict=True):
        _read_openvino_node(item, place)
        # A parameter is drawn once for each reader.
        if item.role == INPUT and parameters.setdefault(item.lines[place - 1], item) is not item:
            moved[item.id] = parameters[item.lines[place - 1]]
    # A long edge is drawn as two short ones, to SEND_n and from RECV_n.
    for link in (link for link in sketch.links if not _JUMP.fullmatch(link.source)):
        jump = _JUMP.fullmatch(link.target)
        if jump and jump[1] == "SEND" and (other := f"RECV_{jump[2]}") in sketch.items:
            moved[link.target] = moved[other] = moved.get(link.source, sketch.items[link.source])
    sketch.links = [link for link in sketch.links if link.target not in moved]
    for link in sketch.links:
        link.source = moved[link.source].id if link.source in moved else link.source
        link.port, link.position = "0", None
        if ports := _PORTS.match(link.label):
            link.port, link.position, link.label = ports[1], int(ports[2]), ""
    for key, host in moved.items():
        host.merged.append((key, "copy"))
        del sketch.items[key]
    return True


def _kind_line(item: Item) -> int:
    """After the friendly name, if it has one, and the generated name. 0 if there is none."""
    lines = item.lines
    for place in (2, 1):
        found = len(lines) > place and _KIND.fullmatch(lines[place])
        if found and re.search(r"_\d+$", lines[place - 1]):
            return place
    return 0


def _read_openvino_node(item: Item, place: int) -> None:
    lines = item.lines
    opset, kind = lines[place].removeprefix("type_name: ").partition("{")[0].split("::")
    item.restate(kind, re.sub("^(friendly_)?name: ", "", lines[0]), [])
    item.attrs["opset"], item.role, item.caption = opset, _ROLES.get(kind, ""), ""
    told = " ".join(line for line in lines[place:] if not re.match(r"in\d+:|value:", line))
    for n, found in enumerate(_TYPE.finditer(told)):
        item.results[str(n)] = ("", type_of(found[1], found[2]))
    if item.role == OUTPUT:
        item.name = item.name.removesuffix("/sink_port_0")
    elif item.role == CONSTANT and (whole := _WHOLE_INTEGERS.fullmatch(lines[-1])):
        dtype, shape = item.results.get("0", ("", Type()))[1]
        numbers = [int(number) for number in whole[1].replace(",", " ").split()]
        if dtype in ("int32", "int64") and shape in ((len(numbers),), ()) and _fit(numbers, dtype):
            item.data = np.array(numbers if shape else numbers[0], dtype)


def _fit(numbers: list[int], dtype: str) -> bool:
    return np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max


def read_opencv(_: Document, sketch: Sketch) -> bool:
    """A fused group is one record, with a field for each layer: name, type and settings."""
    items = [item for item in sketch.items.values() if item.id != "_input"]
    if not all(item.lines and _TARGET.fullmatch(item.lines[-1]) for item in items):
        return False
    if not items or any(len(each.lines) < 2 for item in items for each in item.fields):
        return False
    sketch.tool = "OpenCV dnn"
    if fed := sketch.items.get("_input"):
        fed.role = INPUT
    for item in items:
        names = [_ONNX_PREFIX.sub("", each.lines[0]) for each in item.fields]
        settings = [line for each in item.fields for line in each.lines[2:]][:-1]
        shapes = [line[len("output:") :] for line in settings if line.startswith("output:")]
        settings = [line for line in settings if not line.startswith("output:")]
        item.restate("+".join(each.lines[1] for each in item.fields), names[0], settings)
        item.results = {"": (names[-1], type_of("", shapes[0] if shapes else None))}
        item.caption = ""
    return True
