"""The XML of an IR: its layers, joined by their edges and put in order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from graphscope.base.errors import GraphscopeError, one_line
from graphscope.formats.layered.net import check_rank
from graphscope.formats.openvino.elements import parse_xml
from graphscope.formats.openvino.settings import Settings
from graphscope.formats.postorder import postorder
from graphscope.ir.types import Dim, Shape

_VERSIONS = (2, 3, 4, 5, 6, 7, 10, 11)
_ENDS = ("from", "to")
_FREE_DIM = re.compile(r"-1|\?|\d*\.\.\d*")


class Blob(NamedTuple):
    """A range of the .bin, in bytes."""

    offset: int
    size: int
    precision: str


@dataclass(eq=False)
class Port:
    id: int
    shape: Shape
    precision: str  # its own, if it states one
    name: str  # of its tensor, if it has one
    source: tuple[Node, int] | None = None  # of an input: a layer, and which of its outputs
    is_read: bool = False  # of an output


@dataclass(eq=False)
class Node:
    name: str
    type: str
    header: Settings
    data: Settings = field(default_factory=lambda: Settings({}))
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    blobs: dict[str, Blob] = field(default_factory=dict)
    reach: int = 0  # how far into the .bin it reads, with the layers of its bodies

    @property
    def key(self) -> str:
        return self.type.casefold()

    @property
    def is_input(self) -> bool:
        return self.key in ("input", "parameter")

    def sources(self) -> list[tuple[Node, int]]:
        return [port.source for port in self.inputs if port.source]


@dataclass
class Preprocess:
    """What a legacy <pre-process> states for the channels of one input."""

    input: Node
    precision: str  # of mean images, if it states one
    means: list[Settings]
    scales: list[float]
    reach: int


@dataclass
class Document:
    is_legacy: bool
    precision: str
    nodes: list[Node]  # as in the file
    order: list[Node]  # each after those that it reads
    preprocess: Preprocess | None


def parse_document(data: bytes, path: Path) -> Document:
    root = parse_xml(data, path)
    if root.tag != "net":
        raise GraphscopeError(f"{path}: this is XML of <{root.tag}>, not OpenVINO IR's <net>.")
    header = Settings(root.attrib)
    with _blaming(path, "<net>"):
        version = header.whole("version")
    if version not in _VERSIONS:
        raise GraphscopeError(f"{path}: this is IR version {version}; we read 2 to 7, 10 and 11.")
    nodes: dict[int, Node] = {}
    for element in root.iterfind("layers/layer"):
        node = _node(element, path)
        with _blaming(path, node):
            if (other := nodes.setdefault(node.header.whole("id"), node)) is not node:
                raise ValueError(f"its id {node.header.text('id')} is that of {other.name!r} too")
    if not nodes:
        raise GraphscopeError(f"{path}: it has no layers.")
    _connect(root, nodes, path)
    listed, precision = list(nodes.values()), header.text("precision", "FP32")
    order = _ordered(listed, path)
    with _blaming(path, "<pre-process>"):
        preprocess = _preprocess(root, order)
    return Document(version < 10, precision, listed, order, preprocess)


def dim_of(word: str) -> Dim:
    if _FREE_DIM.fullmatch(word):
        return None
    if not word.isdecimal() or int(word) >= 2**63:
        raise ValueError(f"{word[:60]!r} is not a size")
    return int(word)


def blob_of(settings: Settings) -> Blob:
    blob = Blob(settings.whole("offset"), settings.whole("size"), settings.text("precision", ""))
    if min(blob.offset, blob.size) < 0:
        raise ValueError("a blob has a negative offset or size")
    return blob


def _preprocess(root: Element, order: list[Node]) -> Preprocess | None:
    element = root.find("pre-process")
    if element is None or not (channels := element.findall("channel")):
        return None
    own, inputs = Settings(element.attrib), [node for node in order if node.is_input]
    name = own.text("reference_layer_name", order[0].name)
    if (target := next((node for node in inputs if node.name == name), None)) is None:
        raise ValueError(f"it is for {name!r}, which is no input")
    channels.sort(key=lambda channel: Settings(channel.attrib).whole("id", 0))
    means, scales = (
        [Settings(each.attrib) for channel in channels for each in channel.iterfind(tag)]
        for tag in ("mean", "scale")
    )
    blobs = [blob_of(mean) for mean in means if "size" in mean]
    reach = max((blob.offset + blob.size for blob in blobs), default=0)
    factors = [scale.number("value", 1) for scale in scales]
    return Preprocess(target, own.text("mean_precision", ""), means, factors, reach)


@contextmanager
def _blaming(path: Path, what: Node | str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if isinstance(what, Node):
            what = f"layer {what.name!r} ({what.type or 'no type'})"
        raise GraphscopeError(f"{path}: {what}: {one_line(error)}.") from None


def _node(element: Element, path: Path) -> Node:
    header = Settings(element.attrib)
    type_ = header.text("type", "")
    node = Node(header.text("name", f"{type_}_{header.text('id', '')}"), type_, header)
    with _blaming(path, node):
        header.text("type")
        node.data = _data(element)
        node.inputs = [_port(each) for each in element.iterfind("input/port")]
        node.outputs = [_port(each) for each in element.iterfind("output/port")]
        for ports in (node.inputs, node.outputs):
            if len({port.id for port in ports}) < len(ports):
                raise ValueError("two of its ports have the same id")
        node.blobs = _blobs(element)
        blobs = (blob for layer in element.iter("layer") for blob in _blobs(layer).values())
        node.reach = max((blob.offset + blob.size for blob in blobs if blob.size), default=0)
    return node


def _data(layer: Element) -> Settings:
    """The oldest files have <pooling_data> and so on, and in <crop-data> a child for each axis."""
    written: dict[str, str] = {}
    for data in (child for child in layer if child.tag.endswith("data")):
        written |= data.attrib
        if axes := data.findall("crop"):
            check_rank(len(axes))
            written |= {key: ",".join(a.get(key, "") for a in axes) for key in axes[0].attrib}
    return Settings(written)


def _port(element: Element) -> Port:
    own = Settings(element.attrib)
    if "id" not in own:
        raise ValueError("one of its ports has no id")
    shape = tuple(dim_of((dim.text or "").strip()) for dim in element.iterfind("dim"))
    check_rank(len(shape))
    return Port(own.whole("id"), shape, own.text("precision", ""), own.tensor_name("names"))


def _blobs(layer: Element) -> dict[str, Blob]:
    loose = [child for child in layer if child.tag in ("weights", "biases", "custom")]
    found = {e.tag: blob_of(Settings(e.attrib)) for e in (*loose, *layer.iterfind("blobs/*"))}
    if not found and Settings(layer.attrib).text("type", "").casefold() in ("const", "constant"):
        return {"custom": blob_of(_data(layer))}
    return found


def _connect(root: Element, nodes: dict[int, Node], path: Path) -> None:
    inputs = {(key, port.id): port for key, node in nodes.items() for port in node.inputs}
    outputs = {(key, p.id): n for key, node in nodes.items() for n, p in enumerate(node.outputs)}
    for count, element in enumerate(root.iterfind("edges/edge"), 1):
        edge, place = Settings(element.attrib), f"<edge> number {count}"
        with _blaming(path, place):
            start, end = ((edge.whole(f"{e}_layer"), edge.whole(f"{e}_port")) for e in _ENDS)
        writer, reader = nodes.get(start[0]), nodes.get(end[0])
        with _blaming(path, reader or writer or place):
            if writer is None or reader is None:
                absent = f"from layer id {start[0]}" if writer is None else f"to layer id {end[0]}"
                raise ValueError(f"an edge leads {absent}, which does not exist")
            if start not in outputs:
                raise ValueError(f"it reads port {start[1]}, which is no output of {writer.name!r}")
            if end not in inputs:
                raise ValueError(f"an edge leads to port {end[1]}, which is none of its inputs")
            if inputs[end].source not in (None, (writer, outputs[start])):
                raise ValueError(f"two edges lead to its port {end[1]}")
        inputs[end].source = writer, outputs[start]
        writer.outputs[outputs[start]].is_read = True
    for (key, number), port in inputs.items():
        if port.source is None:
            with _blaming(path, nodes[key]):
                raise ValueError(f"no edge leads to its port {number}")


def _ordered(nodes: list[Node], path: Path) -> list[Node]:
    """As near to the file's order as the edges allow, with the model's inputs first."""
    starts = sorted(nodes, key=lambda node: not node.is_input)
    producers = {node: [source for source, _ in node.sources()] for node in starts}
    order = postorder(producers)
    for node, number in order.items():
        if source := next((each for each in producers[node] if order[each] >= number), None):
            with _blaming(path, node):
                raise ValueError(f"it is in a cycle, through {source.name!r}")
    return list(order)
