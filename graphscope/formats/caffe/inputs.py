"""Reads a net's inputs from its header, its Input layers or its data layers."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.base.wording import plural
from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered.net import NetBuilder
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, Type


def add_header_inputs(net: NetBuilder, header: Message) -> list[Value]:
    """Add the graph inputs that the net's `input` fields declare."""
    names, dims = header.texts("input"), header.integers("input_dim")
    shapes = [tuple(shape.integers("dim")) for shape in header.children("input_shape")]
    if dims and len(dims) != 4 * len(names):
        raise ValueError(f"{plural(len(names), 'input')} cannot have {len(dims)} input_dim lines")
    shapes += [tuple(dims[n : n + 4]) for n in range(0, len(dims), 4)]
    return _add_inputs(net, names, shapes)


def _add_inputs(net: NetBuilder, names: list[str], shapes: Sequence[Shape | None]) -> list[Value]:
    """Add float32 graph inputs. One shape may serve all, and a size below 1 is dynamic."""
    shapes = [*(shapes or [None])] * (len(names) if len(shapes) < 2 else 1)
    if len(shapes) != len(names):
        raise ValueError(f"{plural(len(names), 'input')} cannot have {len(shapes)} shapes")
    dynamic = [s and tuple(d if isinstance(d, int) and d > 0 else None for d in s) for s in shapes]
    return [net.input(name, Type("float32", s)) for name, s in zip(names, dynamic, strict=True)]


def convert_input(layer: CaffeLayer) -> list[Value]:
    shapes = layer.params("input_param", "dummy_data_param").children("shape")
    return _add_inputs(layer.net, layer.tops, [tuple(shape.integers("dim")) for shape in shapes])


def convert_data(layer: CaffeLayer) -> list[Value]:
    """Convert one of training's data layers to graph inputs, with the sizes that it states."""
    p = layer.params("data_param", "image_data_param", "memory_data_param", "hdf5_data_param")
    batch = p.integer("batch_size", 0)
    side = layer.params("transform_param").integer("crop_size", 0)
    sides = (side or p.integer(name, p.integer(f"new_{name}", 0)) for name in ("height", "width"))
    image = (batch, p.integer("channels", 0), *sides)
    layer.message.accessed.clear()  # the rest is about reading files, so none of it is missed
    labels: list[Shape | None] = [None] * (len(layer.tops) - 1)
    return _add_inputs(layer.net, layer.tops, [image, *labels])


CONVERTERS: dict[str, Converter] = {
    "Input": convert_input,
    "DummyData": convert_input,
    **dict.fromkeys(("AnnotatedData", "Data", "HDF5Data", "ImageData", "MemoryData"), convert_data),
}
