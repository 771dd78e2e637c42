"""OpenVINO IR, legacy (versions 2 to 7) and current (10 and 11), to a Graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphscope.base.errors import one_line
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import MISFITS, Net, guessed_setting
from graphscope.formats.openvino import (
    arithmetic,
    detection,
    indexing,
    layout,
    legacy,
    linear,
    recurrent,
    resizing,
    windows,
)
from graphscope.formats.openvino.document import Document, Node, Port, dim_of, parse_document
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.preprocess import centred
from graphscope.formats.openvino.weights import Weights, count_of, dtype_of
from graphscope.ir.graph import Graph, Source
from graphscope.ir.names import Namer
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, Type, format_shape, shapes_agree, static_shape

_FAMILIES = (arithmetic, detection, indexing, layout, linear, recurrent, resizing, windows)
CURRENT = {type_: reader for family in _FAMILIES for type_, reader in family.CURRENT.items()}
LEGACY = {type_: r for family in (*_FAMILIES, legacy) for type_, r in family.LEGACY.items()}


def read_ir(data: bytes, source: Source, weights: Path | None) -> Graph:
    path = source.files[0]
    document, store = parse_document(data, path), Weights(path, weights)
    source = replace(source, files=(path, store.path) if store.path else (path,))
    return _Reader(document, source, store).read()


class _Reader:
    def __init__(self, document: Document, source: Source, weights: Weights) -> None:
        self.document, self.weights = document, weights
        self.net = Net(source, "openvino", (node.name for node in document.nodes))
        table = LEGACY if document.is_legacy else CURRENT
        self.readers = {type_.casefold(): reader for type_, reader in table.items()}
        self.results: dict[Node, Sequence[Value]] = {}
        self.input_names, self.constant_names = Namer(), Namer()
        self.warned = False

    def read(self) -> Graph:
        self.weights.check_length(self.reaches())
        for node in self.document.order:
            values = [self.results[source][n] for source, n in node.sources()]
            precision = node.header.text("precision", self.document.precision)
            layer = Layer(self.net, node, values, self.weights, self.document.is_legacy, precision)
            with self.net.layer(node.name, node.type):
                for value, port in zip(values, node.inputs, strict=True):
                    self.check(layer, value, port, "input")
                self.results[node] = self.read_layer(layer)
        names = Namer()
        for name, value in dict.fromkeys(self.outputs()):
            self.net.output(names.unique(name), value)
        return self.net.finish()

    def reaches(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for node in self.document.nodes:
            found[node.name] = max(node.reach, found.get(node.name, 0))
        if preprocess := self.document.preprocess:
            found["pre-process"] = max(preprocess.reach, found.get("pre-process", 0))
        return found

    def outputs(self) -> list[tuple[str, Value]]:
        """Legacy IR has no Result layers: its outputs are the ports that nobody reads."""
        found = []
        for node in self.document.nodes:
            if node.key == "result":
                ((source, n),) = node.sources()
                name = node.header.tensor_name("output_names") or _name(source, n)
                found.append((name, self.results[source][n]))
            elif self.document.is_legacy and node.key not in ("input", "const"):
                ports = zip(_names(node), self.results[node], node.outputs, strict=True)
                found += [(name, value) for name, value, port in ports if not port.is_read]
        return found

    def read_layer(self, layer: Layer) -> Sequence[Value]:
        node, net = layer.node, self.net
        if node.key == "result":
            if node.outputs:
                raise ValueError("it must have no output port")
            return layer.inputs(1)
        special = node.is_input or node.key in ("const", "constant")
        reader = self.readers.get(node.key)
        if special and (len(node.outputs) != 1 or node.inputs):
            raise ValueError("it must have one output port, and no inputs")
        if reader and not node.outputs:
            raise ValueError("it has no output port")
        if node.is_input:
            return [self.input(layer)]
        if special and (constant := self.constant(layer)):
            return [constant]
        if node.key == "convert" and net.graph.constant(layer.x):
            if layer.x.dtype == dtype_of(layer.p.text("destination_type", "")):
                return [layer.x]  # float16 weights, which are widened as they are read
        read = partial(self.lowered, reader, layer) if reader else None
        results = net.lower(read, partial(self.opaque, layer), _names(node), layer.needed)
        for value, port in zip(results, node.outputs, strict=False):
            self.check(layer, value, port, "output")
        types = zip(results, _declared(layer), strict=False)
        return [net.declare(value, *type_) for value, type_ in types]

    def input(self, layer: Layer) -> Value:
        shape: Shape | None = layer.out
        if "shape" in layer.p:
            words = layer.p.text("shape").strip("[]").replace(",", " ").split()
            shape = None if words == ["..."] else tuple(map(dim_of, words))
        precision = layer.p.text("element_type", layer.node.outputs[0].precision or layer.precision)
        dtype = dtype_of(precision) or ("string" if precision == "string" else None)
        if layer.is_legacy and dtype in ("uint8", "int16", "uint16"):
            dtype = "float32"  # images, which the plugins convert on the way in
        x = self.net.input(self.input_names.unique(_names(layer.node)[0]), Type(dtype, shape))
        preprocess = self.document.preprocess
        if preprocess is None or preprocess.input is not layer.node:
            return x
        if any(scale != 1 for scale in preprocess.scales):
            self.net.warn(
                f"the <scale> in its <pre-process> is not applied to {x.name!r}, because "
                "OpenVINO's plugins differ on what it means"
            )
        if preprocess.means:
            with self.net.layer(name := f"{x.name}/mean", "pre-process"):
                (x,) = self.net.lower(partial(centred, layer, x, preprocess), list, [name])
        return x

    def constant(self, layer: Layer) -> Value | None:
        blob, port = next(iter(layer.node.blobs.values())), layer.node.outputs[0]
        stated = blob.precision or port.precision or layer.precision
        blob = blob._replace(precision=layer.p.text("element_type", stated))
        if (shape := static_shape(port.shape)) is None:
            raise ValueError("a size of its port is not stated")
        if dtype_of(blob.precision) is None:
            return None
        return layer.stored(blob, shape, "", self.constant_names.unique(_names(layer.node)[0]))

    def lowered(self, reader: Reader, layer: Layer) -> list[Value]:
        try:
            found = reader(layer)
        except MISFITS as error:
            if layer.consulted and not self.warned:
                raise layer.misfit(f"fails ({one_line(error)})") from None
            raise
        results = [found] if isinstance(found, Value) else list(found)
        for n, (y, port) in enumerate(zip(results, layer.node.outputs, strict=False)):
            if layer.is_legacy and y.dtype == "bool":  # it has no such type
                y = results[n] = lower.cast(self.net, y, layer.out_dtype(n) or "float32")
            stated = static_shape(port.shape)
            if stated and y.id in self.net.lacking and static_shape(y.shape) is None:
                results[n] = self.net.op("Reshape", y, stated)  # only the port can tell
        return results

    def opaque(self, layer: Layer) -> list[Value]:
        """Its blobs follow its inputs: flat, and as bytes if their precision says nothing."""
        blobs = []
        for role, blob in layer.node.blobs.items():
            stated = layer.p.text("element_type", "") if "const" in layer.node.key else ""
            precision = stated or blob.precision or layer.precision
            blob = blob._replace(precision=precision if dtype_of(precision) else "u8")
            blobs.append(layer.stored(blob, (count_of(blob),), role))
        attrs = {
            name: guessed_setting([word.strip() for word in text.split(",")])
            for name, text in layer.p.written.items()
        }
        return self.net.opaque([*layer.values, *blobs], _declared(layer), attrs)

    def check(self, layer: Layer, value: Value, port: Port, side: str) -> None:
        """Only the first misfit is reported, since others follow from it."""
        problem = self.net.problem()
        if self.warned or (problem is None and _fits(value.shape, port.shape)):
            return
        stated = format_shape(port.shape)
        cause = (
            f"does not accept its inputs: {problem}"
            if problem
            else f"has an {side} of shape {format_shape(value.shape)}, but its port says {stated}"
        )
        if layer.consulted:
            raise layer.misfit(cause)
        self.warned = True
        self.net.warn(f"layer {layer.node.name!r} ({layer.node.type}) {cause}")


def _name(node: Node, n: int) -> str:
    return node.outputs[n].name or (f"{node.name}.{n}" if n else node.name)


def _names(node: Node) -> list[str]:
    return [_name(node, n) for n in range(len(node.outputs))]


def _declared(layer: Layer) -> list[Type]:
    """A port without dims is a scalar, or else nobody knew its rank."""
    unranked = any(value.shape is None for value in layer.values)
    ports = enumerate(layer.node.outputs)
    return [Type(layer.out_dtype(n), p.shape or (None if unranked else ())) for n, p in ports]


def _fits(shape: Shape | None, stated: Shape) -> bool:
    """Old writers give a scalar one dim."""
    scalar = shape == () and math.prod(static_shape(stated) or [0]) == 1
    return not stated or scalar or shapes_agree(shape, stated)
