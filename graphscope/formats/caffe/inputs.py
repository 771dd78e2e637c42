"""Where a net's inputs are declared: in its header, in Input layers, or by data layers."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.formats.caffe.layer import Layer, Reader
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered.net import Net
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, Type, plural


def header_inputs(net: Net, header: Message) -> list[Value]:
    names, dims = header.texts("input"), header.wholes("input_dim")
    shapes = [tuple(shape.wholes("dim")) for shape in header.children("input_shape")]
    if dims and len(dims) != 4 * len(names):
        raise ValueError(f"{plural(len(names), 'input')} cannot have {len(dims)} input_dim lines")
    shapes += [tuple(dims[n : n + 4]) for n in range(0, len(dims), 4)]
    return _inputs(net, names, shapes)


def _inputs(net: Net, names: Sequence[str], shapes: Sequence[Shape | None]) -> list[Value]:
    shapes = [*(shapes or [None])] * (len(names) if len(shapes) < 2 else 1)
    if len(shapes) != len(names):
        raise ValueError(f"{plural(len(names), 'input')} cannot have {len(shapes)} shapes")
    free = [s and tuple(d if isinstance(d, int) and d > 0 else None for d in s) for s in shapes]
    return [net.input(name, Type("float32", s)) for name, s in zip(names, free, strict=True)]


def input_(layer: Layer) -> list[Value]:
    shapes = layer.settings("input_param", "dummy_data_param").children("shape")
    return _inputs(layer.net, layer.tops, [tuple(shape.wholes("dim")) for shape in shapes])


def data(layer: Layer) -> list[Value]:
    """Training's data layers become inputs, of which only some sizes are stated."""
    p = layer.settings("data_param", "image_data_param", "memory_data_param", "hdf5_data_param")
    batch, side = p.whole("batch_size", 0), layer.settings("transform_param").whole("crop_size", 0)
    sides = (side or p.whole(name, p.whole(f"new_{name}", 0)) for name in ("height", "width"))
    image = (batch, p.whole("channels", 0), *sides)
    layer.message.asked.clear()  # the rest is about reading files, so none of it is missed
    labels: list[Shape | None] = [None] * (len(layer.tops) - 1)
    return _inputs(layer.net, layer.tops, [image, *labels])


READERS: dict[str, Reader] = {
    "Input": input_,
    "DummyData": input_,
    **dict.fromkeys(("AnnotatedData", "Data", "HDF5Data", "ImageData", "MemoryData"), data),
}
