"""The <pre-process> of a legacy IR: a mean, or a mean image, for each channel of one input."""

from __future__ import annotations

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.openvino.document import Preprocess, blob_of
from graphscope.formats.openvino.layer import Layer
from graphscope.formats.openvino.shapes import sizes
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape, plural, static_shape


def centred(layer: Layer, x: Value, preprocess: Preprocess) -> Value:
    net, means = layer.net, preprocess.means
    if static_shape(layer.out[1:]) is None or layer.out[1:2] != (len(means),):
        count, shape = plural(len(means), "mean"), format_shape(layer.out)
        raise ValueError(f"it has {count} for an input of shape {shape}")
    plane = sizes(layer.out[2:])
    if all("size" not in mean for mean in means):
        numbers = np.array([mean.number("value") for mean in means], np.float32)
        return net.op("Sub", x, numbers.reshape(-1, *[1] * len(plane)))
    precision = preprocess.precision or layer.precision
    blobs = [blob_of(mean)._replace(precision=precision) for mean in means]
    image = net.op("Concat", *(layer.stored(b, (1, *plane), "mean") for b in blobs), axis=0)
    return net.op("Sub", x, lower.cast(net, image, "float32"))
