"""Parses the XML of an IR into layers, connected by their edges and sorted topologically."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.formats.layered.net import check_rank
from graphscope.formats.openvino.attributes import XmlAttributes
from graphscope.formats.openvino.safe_xml import parse_xml
from graphscope.formats.postorder import postorder
from graphscope.ir.types import Dim, Shape

_VERSIONS = (2, 3, 4, 5, 6, 7, 10, 11)
_SIDES = ("from", "to")
_DYNAMIC_DIM = re.compile(r"-1|\?|\d*\.\.\d*")


class BinRange(NamedTuple):
    """A byte range of the .bin, and the precision of the numbers in it."""

    offset: int
    size: int
    precision: str


@dataclass(eq=False)
class Port:
    """An input or output port of a layer."""

    id: int
    shape: Shape
    precision: str  # its own, if it states one
    name: str  # of its tensor, if it has one
    source: tuple[XmlLayer, int] | None = None  # of an input: a layer, and which of its outputs
    is_used: bool = False  # of an output


@dataclass(eq=False)
class XmlLayer:
    """A <layer> element: `header` holds its own attributes, and `data` those of its <data>."""

    name: str
    type: str
    header: XmlAttributes
    data: XmlAttributes = field(default_factory=lambda: XmlAttributes({}))
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    blobs: dict[str, BinRange] = field(default_factory=dict)
    bin_end: int = 0  # how far into the .bin it reads, with the layers of its bodies

    @property
    def key(self) -> str:
        """The layer's type in lower case, for look-up."""
        return self.type.casefold()

    @property
    def is_input(self) -> bool:
        return self.key in ("input", "parameter")

    @cached_property
    def output_names(self) -> list[str]:
        """The tensor name of each output port, or else one made from the layer's name."""
        ports = enumerate(self.outputs)
        return [port.name or (f"{self.name}.{n}" if n else self.name) for n, port in ports]

    def producers(self) -> list[tuple[XmlLayer, int]]:
        """Return, for each input, the layer that produces it and the index of that output."""
        return [port.source for port in self.inputs if port.source]


@dataclass
class Preprocess:
    """The means and scales that a legacy <pre-process> gives for the channels of one input."""

    input: XmlLayer
    precision: str  # of mean images, if it states one
    means: list[XmlAttributes]
    scales: list[float]
    bin_end: int


@dataclass
class XmlNet:
    """A parsed <net> element."""

    is_legacy: bool
    precision: str
    nodes: list[XmlLayer]  # as in the file
    order: list[XmlLayer]  # each after those that it reads
    preprocess: Preprocess | None


def parse_document(data: bytes, path: Path) -> XmlNet:
    """Parse and validate an IR's XML. `path` is named in errors."""
    root = parse_xml(data, path)
    if root.tag != "net":
        raise GraphscopeError(f"{path}: this is XML of <{root.tag}>, not OpenVINO IR's <net>.")
    header = XmlAttributes(root.attrib)
    with _errors_at(path, "<net>"):
        version = header.integer("version")
    if version not in _VERSIONS:
        raise GraphscopeError(f"{path}: this is IR version {version}; we read 2 to 7, 10 and 11.")
    nodes: dict[int, XmlLayer] = {}
    for element in root.iterfind("layers/layer"):
        node = _parse_layer(element, path)
        with _errors_at(path, node):
            if (other := nodes.setdefault(node.header.integer("id"), node)) is not node:
                raise ValueError(f"its id {node.header.text('id')} is that of {other.name!r} too")
    if not nodes:
        raise GraphscopeError(f"{path}: it has no layers.")
    _connect(root, nodes, path)
    listed, precision = list(nodes.values()), header.text("precision", "FP32")
    order = _sort_topologically(listed, path)
    with _errors_at(path, "<pre-process>"):
        preprocess = _parse_preprocess(root, order)
    return XmlNet(version < 10, precision, listed, order, preprocess)


def parse_dim(word: str) -> Dim:
    """Parse a dimension; `-1`, `?` and ranges are dynamic, and give None."""
    if _DYNAMIC_DIM.fullmatch(word):
        return None
    if not word.isdecimal() or int(word) >= 2**63:
        raise ValueError(f"{word[:60]!r} is not a size")
    return int(word)


def parse_bin_range(attrs: XmlAttributes) -> BinRange:
    """Read an element's offset, size and precision attributes."""
    blob = BinRange(attrs.integer("offset"), attrs.integer("size"), attrs.text("precision", ""))
    if min(blob.offset, blob.size) < 0:
        raise ValueError("a blob has a negative offset or size")
    return blob


def _parse_preprocess(root: Element, order: list[XmlLayer]) -> Preprocess | None:
    element = root.find("pre-process")
    if element is None or not (channels := element.findall("channel")):
        return None
    attrs, inputs = XmlAttributes(element.attrib), [node for node in order if node.is_input]
    name = attrs.text("reference_layer_name", order[0].name)
    if (target := next((node for node in inputs if node.name == name), None)) is None:
        raise ValueError(f"it is for {name!r}, which is no input")
    channels.sort(key=lambda channel: XmlAttributes(channel.attrib).integer("id", 0))
    means, scales = (
        [XmlAttributes(each.attrib) for channel in channels for each in channel.iterfind(tag)]
        for tag in ("mean", "scale")
    )
    blobs = [parse_bin_range(mean) for mean in means if "size" in mean]
    bin_end = max((blob.offset + blob.size for blob in blobs), default=0)
    factors = [scale.number("value", 1) for scale in scales]
    return Preprocess(target, attrs.text("mean_precision", ""), means, factors, bin_end)


@contextmanager
def _errors_at(path: Path, what: XmlLayer | str) -> Iterator[None]:
    """Turn a ValueError in the `with` block into an error that names the file and `what`."""
    try:
        yield
    except ValueError as error:
        if isinstance(what, XmlLayer):
            what = f"layer {what.name!r} ({what.type or 'no type'})"
        raise GraphscopeError(f"{path}: {what}: {brief_error(error)}.") from None


def _parse_layer(element: Element, path: Path) -> XmlLayer:
    header = XmlAttributes(element.attrib)
    type_ = header.text("type", "")
    node = XmlLayer(header.text("name", f"{type_}_{header.text('id', '')}"), type_, header)
    with _errors_at(path, node):
        header.text("type")
        node.data = _parse_data(element)
        node.inputs = [_parse_port(each) for each in element.iterfind("input/port")]
        node.outputs = [_parse_port(each) for each in element.iterfind("output/port")]
        for ports in (node.inputs, node.outputs):
            if len({port.id for port in ports}) < len(ports):
                raise ValueError("two of its ports have the same id")
        node.blobs = _parse_blobs(element)
        blobs = (blob for layer in element.iter("layer") for blob in _parse_blobs(layer).values())
        node.bin_end = max((blob.offset + blob.size for blob in blobs if blob.size), default=0)
    return node


def _parse_data(layer: Element) -> XmlAttributes:
    """Collect the attributes of a layer's <data> elements.

    The oldest files have <pooling_data> and so on, and in <crop-data> a child for each axis.
    """
    raw: dict[str, str] = {}
    for data in (child for child in layer if child.tag.endswith("data")):
        raw |= data.attrib
        if axes := data.findall("crop"):
            check_rank(len(axes))
            raw |= {key: ",".join(a.get(key, "") for a in axes) for key in axes[0].attrib}
    return XmlAttributes(raw)


def _parse_port(element: Element) -> Port:
    attrs = XmlAttributes(element.attrib)
    if "id" not in attrs:
        raise ValueError("one of its ports has no id")
    shape = tuple(parse_dim((dim.text or "").strip()) for dim in element.iterfind("dim"))
    check_rank(len(shape))
    return Port(attrs.integer("id"), shape, attrs.text("precision", ""), attrs.tensor_name("names"))


def _parse_blobs(layer: Element) -> dict[str, BinRange]:
    """Return a layer's ranges of the .bin by role, such as "weights" and "biases"."""
    loose = [child for child in layer if child.tag in ("weights", "biases", "custom")]
    elements = [*loose, *layer.iterfind("blobs/*")]
    found = {e.tag: parse_bin_range(XmlAttributes(e.attrib)) for e in elements}
    type_ = XmlAttributes(layer.attrib).text("type", "")
    if not found and type_.casefold() in ("const", "constant"):
        return {"custom": parse_bin_range(_parse_data(layer))}
    return found


def _connect(root: Element, nodes: dict[int, XmlLayer], path: Path) -> None:
    """Set each input port's `source` from the <edge> elements, and refuse a bad or missing edge."""
    inputs = {(key, port.id): port for key, node in nodes.items() for port in node.inputs}
    outputs = {(key, p.id): n for key, node in nodes.items() for n, p in enumerate(node.outputs)}
    for count, element in enumerate(root.iterfind("edges/edge"), 1):
        edge, place = XmlAttributes(element.attrib), f"<edge> number {count}"
        with _errors_at(path, place):
            start, end = ((edge.integer(f"{e}_layer"), edge.integer(f"{e}_port")) for e in _SIDES)
        producer, consumer = nodes.get(start[0]), nodes.get(end[0])
        with _errors_at(path, consumer or producer or place):
            if producer is None or consumer is None:
                side = f"from layer id {start[0]}" if producer is None else f"to layer id {end[0]}"
                raise ValueError(f"an edge leads {side}, which does not exist")
            if start not in outputs:
                raise ValueError(
                    f"it reads port {start[1]}, which is no output of {producer.name!r}"
                )
            if end not in inputs:
                raise ValueError(f"an edge leads to port {end[1]}, which is none of its inputs")
            if inputs[end].source not in (None, (producer, outputs[start])):
                raise ValueError(f"two edges lead to its port {end[1]}")
        inputs[end].source = producer, outputs[start]
        producer.outputs[outputs[start]].is_used = True
    for (key, number), port in inputs.items():
        if port.source is None:
            with _errors_at(path, nodes[key]):
                raise ValueError(f"no edge leads to its port {number}")


def _sort_topologically(nodes: list[XmlLayer], path: Path) -> list[XmlLayer]:
    """Order the layers so that producers come first, and refuse a cycle.

    It keeps as near to the file's order as the edges allow, with the model's inputs first.
    """
    starts = sorted(nodes, key=lambda node: not node.is_input)
    producers = {node: [source for source, _ in node.producers()] for node in starts}
    order = postorder(producers)
    for node, number in order.items():
        if source := next((each for each in producers[node] if order[each] >= number), None):
            with _errors_at(path, node):
                raise ValueError(f"it is in a cycle, through {source.name!r}")
    return list(order)
