"""Reads OpenVINO IR, legacy (versions 2 to 7) and current (10 and 11), as a Graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphscope.base.errors import brief_error
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import BAD_LAYER_ERRORS, NetBuilder, guess_attribute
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
from graphscope.formats.openvino.document import Port, XmlLayer, XmlNet, parse_dim, parse_document
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.preprocess import subtract_mean
from graphscope.formats.openvino.weights import BinWeights, dtype_of, element_count
from graphscope.ir.graph import Graph, Source
from graphscope.ir.names import Namer
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, Type, format_shape, shapes_agree, static_shape

_FAMILIES = (arithmetic, detection, indexing, layout, linear, recurrent, resizing, windows)
_CURRENT = {t.casefold(): convert for f in _FAMILIES for t, convert in f.CURRENT.items()}
_LEGACY = {t.casefold(): convert for f in (*_FAMILIES, legacy) for t, convert in f.LEGACY.items()}


def read_ir(data: bytes, source: Source, weights: Path | None) -> Graph:
    """Read an OpenVINO model from its XML, with `weights` or the .bin beside it."""
    path = source.files[0]
    document, bin_weights = parse_document(data, path), BinWeights(path, weights)
    source = replace(source, files=(path, bin_weights.path) if bin_weights.path else (path,))
    return _OpenVinoReader(document, source, bin_weights).read()


class _OpenVinoReader:
    """Converts the layers of a parsed IR in topological order, checking the shapes of ports."""

    def __init__(self, document: XmlNet, source: Source, weights: BinWeights) -> None:
        self.document, self.weights, self.is_legacy = document, weights, document.is_legacy
        self.net = NetBuilder(source, "openvino", (node.name for node in document.nodes))
        self.converters = _LEGACY if self.is_legacy else _CURRENT
        self.results: dict[XmlLayer, Sequence[Value]] = {}
        self.input_names, self.constant_names = Namer(), Namer()
        self.warned = False

    def read(self) -> Graph:
        """Convert every layer, add the outputs, and return the graph."""
        self.weights.check_length(self.bin_ends())
        for node in self.document.order:
            values = [self.results[source][n] for source, n in node.producers()]
            precision = node.header.text("precision", self.document.precision)
            layer = OvLayer(self.net, node, values, self.weights, self.is_legacy, precision)
            with self.net.in_layer(node.name, node.type):
                for value, port in zip(values, node.inputs, strict=True):
                    self.check_port(layer, value, port, "input")
                self.results[node] = self.read_layer(layer)
        names = Namer()
        for name, value in dict.fromkeys(self.find_outputs()):
            self.net.output(names.unique(name), value)
        return self.net.finish()

    def bin_ends(self) -> dict[str, int]:
        """Return, by layer name, the offset in the .bin at which that layer's weights end."""
        ends = [(node.bin_end, node.name) for node in self.document.nodes]
        if preprocess := self.document.preprocess:
            ends.append((preprocess.bin_end, "pre-process"))
        return {name: end for end, name in sorted(ends)}  # a repeated name keeps its largest

    def find_outputs(self) -> list[tuple[str, Value]]:
        """Return the name and value of each of the model's outputs.

        Legacy IR has no Result layers: its outputs are the ports that nothing consumes.
        """
        found = []
        for node in self.document.nodes:
            if node.key == "result":
                ((source, n),) = node.producers()
                name = node.header.tensor_name("output_names") or source.output_names[n]
                found.append((name, self.results[source][n]))
            elif self.is_legacy and node.key not in ("input", "const"):
                ports = zip(node.output_names, self.results[node], node.outputs, strict=True)
                found += [(name, value) for name, value, port in ports if not port.is_used]
        return found

    def read_layer(self, layer: OvLayer) -> Sequence[Value]:
        """Convert one layer of any type, and return the values of its output ports."""
        node, net = layer.node, self.net
        if node.key == "result":
            if node.outputs:
                raise ValueError("it must have no output port")
            return layer.inputs(1)
        is_source = node.is_input or node.key in ("const", "constant")
        converter = self.converters.get(node.key)
        if is_source and (len(node.outputs) != 1 or node.inputs):
            raise ValueError("it must have one output port, and no inputs")
        if converter and not node.outputs:
            raise ValueError("it has no output port")
        if node.is_input:
            return [self.add_input(layer)]
        if is_source and (constant := self.add_constant(layer)):
            return [constant]
        if node.key == "convert" and net.graph.constant(layer.x):
            if layer.x.dtype == dtype_of(layer.attrs.text("destination_type", "")):
                return [layer.x]  # float16 weights, which are widened as they are read
        convert = partial(self.run_converter, converter, layer) if converter else None
        opaque = partial(self.add_opaque, layer)
        results = net.lower_layer(convert, opaque, node.output_names, layer.used_outputs)
        for value, port in zip(results, node.outputs, strict=False):
            self.check_port(layer, value, port, "output")
        types = zip(results, _declared_types(layer), strict=False)
        return [net.refine_type(value, *type_) for value, type_ in types]

    def add_input(self, layer: OvLayer) -> Value:
        """Add the graph input for an Input or Parameter layer, less any mean from <pre-process>."""
        shape: Shape | None = layer.out_shape
        if "shape" in layer.attrs:
            words = layer.attrs.text("shape").strip("[]").replace(",", " ").split()
            shape = None if words == ["..."] else tuple(map(parse_dim, words))
        stated = layer.node.outputs[0].precision or layer.precision
        precision = layer.attrs.text("element_type", stated)
        dtype = dtype_of(precision) or ("string" if precision == "string" else None)
        if layer.is_legacy and dtype in ("uint8", "int16", "uint16"):
            dtype = "float32"  # images, which the plugins convert on the way in
        x = self.net.input(self.input_names.unique(layer.node.output_names[0]), Type(dtype, shape))
        preprocess = self.document.preprocess
        if preprocess is None or preprocess.input is not layer.node:
            return x
        if any(scale != 1 for scale in preprocess.scales):
            self.net.warn(
                f"the <scale> in its <pre-process> is not applied to {x.name!r}, because "
                "OpenVINO's plugins differ on what it means"
            )
        if preprocess.means:
            with self.net.in_layer(name := f"{x.name}/mean", "pre-process"):
                convert = partial(subtract_mean, layer, x, preprocess)
                (x,) = self.net.lower_layer(convert, list, [name])
        return x

    def add_constant(self, layer: OvLayer) -> Value | None:
        """Add the constant for a Const layer, or return None if its element type is unknown."""
        blob, port = next(iter(layer.node.blobs.values())), layer.node.outputs[0]
        stated = blob.precision or port.precision or layer.precision
        blob = blob._replace(precision=layer.attrs.text("element_type", stated))
        if (shape := static_shape(port.shape)) is None:
            raise ValueError("a size of its port is not stated")
        if dtype_of(blob.precision) is None:
            return None
        name = self.constant_names.unique(layer.node.output_names[0])
        return layer.bin_constant(blob, shape, "", name)

    def run_converter(self, converter: Converter, layer: OvLayer) -> list[Value]:
        """Call a layer's converter, and adapt its results to the layer's output ports.

        A failure is blamed on the .bin if the converter used numbers from it.
        """
        try:
            found = converter(layer)
        except BAD_LAYER_ERRORS as error:
            if layer.used_bin_data and not self.warned:
                raise layer.wrong_bin_error(f"fails ({brief_error(error)})") from None
            raise
        results = [found] if isinstance(found, Value) else list(found)
        for n, (y, port) in enumerate(zip(results, layer.node.outputs, strict=False)):
            if layer.is_legacy and y.dtype == "bool":  # it has no such type
                y = results[n] = lower.cast(self.net, y, layer.out_dtype(n) or "float32")
            stated = static_shape(port.shape)
            if stated and y.id in self.net.unavailable and static_shape(y.shape) is None:
                results[n] = self.net.op("Reshape", y, stated)  # only the port can tell
        return results

    def add_opaque(self, layer: OvLayer) -> list[Value]:
        """Add a layer that cannot be converted as one opaque op, and return its results.

        Its blobs follow its inputs: flat, and as bytes if their precision says nothing.
        """
        blobs = []
        for role, blob in layer.node.blobs.items():
            stated = layer.attrs.text("element_type", "") if "const" in layer.node.key else ""
            precision = stated or blob.precision or layer.precision
            blob = blob._replace(precision=precision if dtype_of(precision) else "u8")
            blobs.append(layer.bin_constant(blob, (element_count(blob),), role))
        attrs = {
            name: guess_attribute([word.strip() for word in text.split(",")])
            for name, text in layer.attrs.raw.items()
        }
        return self.net.opaque_op([*layer.values, *blobs], _declared_types(layer), attrs)

    def check_port(self, layer: OvLayer, value: Value, port: Port, side: str) -> None:
        """Warn if inference failed, or if a value's shape is not the one that its port declares.

        It raises instead if the layer used numbers from the .bin, which is then the likely cause.
        Only the first mismatch is reported, since others follow from it.
        """
        problem = self.net.first_error()
        if self.warned or (problem is None and _fits_port(value.shape, port.shape)):
            return
        stated = format_shape(port.shape)
        cause = (
            f"does not accept its inputs: {problem}"
            if problem
            else f"has an {side} of shape {format_shape(value.shape)}, but its port says {stated}"
        )
        if layer.used_bin_data:
            raise layer.wrong_bin_error(cause)
        self.warned = True
        self.net.warn(f"layer {layer.node.name!r} ({layer.node.type}) {cause}")


def _declared_types(layer: OvLayer) -> list[Type]:
    """Return the types that a layer's output ports declare.

    A port without dims is a scalar, or else nobody knew its rank.
    """
    unranked = any(value.shape is None for value in layer.values)
    ports = enumerate(layer.node.outputs)
    return [Type(layer.out_dtype(n), p.shape or (None if unranked else ())) for n, p in ports]


def _fits_port(shape: Shape | None, stated: Shape) -> bool:
    """Whether an inferred shape agrees with the one that a port states.

    Old writers give a scalar one dim.
    """
    scalar = shape == () and math.prod(static_shape(stated) or [0]) == 1
    return not stated or scalar or shapes_agree(shape, stated)
