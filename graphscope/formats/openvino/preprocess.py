"""Applies the <pre-process> of a legacy IR to its input."""

from __future__ import annotations

import numpy as np

from graphscope.base.wording import plural
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.openvino.document import Preprocess, parse_bin_range
from graphscope.formats.openvino.layer import OvLayer
from graphscope.formats.openvino.shapes import known_dims
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape, static_shape


def subtract_mean(layer: OvLayer, x: Value, preprocess: Preprocess) -> Value:
    """Subtract a mean, or a mean image, from each channel of the input `x`."""
    net, means = layer.net, preprocess.means
    if static_shape(layer.out_shape[1:]) is None or layer.out_shape[1:2] != (len(means),):
        count, shape = plural(len(means), "mean"), format_shape(layer.out_shape)
        raise ValueError(f"it has {count} for an input of shape {shape}")
    plane = known_dims(layer.out_shape[2:])
    if all("size" not in mean for mean in means):
        numbers = np.array([mean.number("value") for mean in means], np.float32)
        return net.op("Sub", x, numbers.reshape(-1, *[1] * len(plane)))
    precision = preprocess.precision or layer.precision
    blobs = [parse_bin_range(mean)._replace(precision=precision) for mean in means]
    image = net.op("Concat", *(layer.bin_constant(b, (1, *plane), "mean") for b in blobs), axis=0)
    return net.op("Sub", x, lower.cast(net, image, "float32"))
