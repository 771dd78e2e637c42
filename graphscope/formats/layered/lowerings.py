"""Lowerings to ONNX ops that the Caffe and OpenVINO converters share.

Sizes are read from a value only where its weights fix them anyway, so that a model still takes
inputs of another size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from graphscope.base.limits import MAX_PRIOR_BOXES
from graphscope.formats.layered.net import NetBuilder
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape

Ints = Sequence[int]
INT64_MAX = 2**63 - 1  # as the end of a Slice
_MAX_LRN_SIZE = 4096  # a runtime walks the whole window, however small the input


def rank_of(x: Value) -> int:
    """Return the rank of `x`, or 4 if it is unknown.

    After a custom layer nothing is known, and nearly everything is NCHW.
    """
    return 4 if x.shape is None else len(x.shape)


def positive_axis(x: Value, axis: int) -> int:
    """Return `axis` counted from the front of `x`, or raise ValueError if it is out of range."""
    rank = rank_of(x)
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} does not fit an input of rank {rank}")
    return axis % rank


def numel(x: Value, start: int, end: int | None = None) -> int | None:
    """Return the product of `x.shape[start:end]`, or None if any of it is dynamic."""
    sizes = static_shape(x.shape and x.shape[start:end])
    return None if sizes is None else math.prod(sizes)


def cast(net: NetBuilder, x: Value, dtype: str) -> Value:
    """Cast `x` to `dtype`, adding no op if it has that dtype already."""
    from graphscope.ops.proto import DTYPE_CODES

    return x if x.dtype == dtype else net.op("Cast", x, to=DTYPE_CODES[dtype])


def affine(net: NetBuilder, x: Value, scale: float, shift: float = 0) -> Value:
    """Compute `x * scale + shift`, leaving out the ops that would change nothing."""
    scaled = x if scale == 1 else net.op("Mul", x, scale)
    return scaled if shift == 0 else net.op("Add", scaled, shift)


def power(net: NetBuilder, x: Value, exponent: float, scale: float, shift: float) -> Value:
    """Compute `(x * scale + shift) ** exponent`."""
    base = affine(net, x, scale, shift)
    return base if exponent == 1 else net.op("Pow", base, exponent)


def relu(net: NetBuilder, x: Value, slope: float) -> Value:
    """Add a Relu, or a LeakyRelu if `slope` is not 0."""
    return net.op("LeakyRelu", x, alpha=slope) if slope else net.op("Relu", x)


def weighted_sum(net: NetBuilder, terms: Sequence[Value], weights: Sequence[float]) -> Value:
    """Sum the terms, each multiplied by its weight if there are any weights."""
    if weights and len(weights) != len(terms):
        raise ValueError(f"it has {len(terms)} inputs but {len(weights)} coefficients")
    if list(weights) == [1, -1]:
        return net.op("Sub", *terms)
    terms = [affine(net, x, w) for x, w in zip(terms, weights, strict=True)] if weights else terms
    return net.op("Add" if len(terms) == 2 else "Sum", *terms)


def fold_binary(net: NetBuilder, kind: str, terms: Sequence[Value]) -> Value:
    """Combine any number of terms from left to right with the binary op `kind`."""
    return reduce(partial(net.op, kind), terms)


def flatten(net: NetBuilder, x: Value, start: int, end: int = -1) -> Value:
    """Merge the axes from `start` to `end`, inclusive, into one, and keep the others."""
    start, end = positive_axis(x, start), positive_axis(x, end)
    if (start, end) == (1, rank_of(x) - 1):
        return net.op("Flatten", x, axis=1)
    return reshape_part(net, x, [-1], start, end + 1)


def reshape_part(net: NetBuilder, x: Value, sizes: Ints, start: int, end: int) -> Value:
    """Reshape only the axes from `start` up to `end`, to `sizes`.

    A 0 copies the input's size at that position.
    """
    head, tail = [*[0] * start, *sizes], rank_of(x) - end
    if not tail or len(head) == end:
        return net.op("Reshape", x, [*head, *[0] * tail])
    return net.op("Reshape", x, net.op("Concat", head, net.op("Shape", x, start=end), axis=0))


def fully_connected(
    net: NetBuilder,
    x: Value,
    weights: Value,
    bias: Value | None,
    axis: int = 1,
    out_first: bool = True,
) -> Value:
    """Compute `x @ weights + bias`, with the axes of `x` from `axis` on flattened.

    With `out_first`, the weights are [out, in].
    """
    if x.shape is None or len(x.shape) != axis + 1:
        x = net.op("Reshape", x, [*[0] * axis, -1])  # a device may lack Flatten, yet have this
    if axis == 1:
        return net.op("Gemm", x, weights, bias, transB=out_first or None)
    y = net.op("MatMul", x, net.op("Transpose", weights, perm=[1, 0]) if out_first else weights)
    return y if bias is None else net.op("Add", y, bias)


def plain_batch_norm(net: NetBuilder, x: Value, mean: Value, variance: Value, eps: float) -> Value:
    """Add a batch normalization with a scale of 1 and a shift of 0."""
    channels = numel(mean, 0) or 0
    net.reserve_table(2 * channels)
    scale = net.constant(np.ones(channels, np.float32), "scale")
    shift = net.constant(np.zeros(channels, np.float32), "shift")
    return net.op("BatchNormalization", x, scale, shift, mean, variance, epsilon=eps)


def prior_boxes(net: NetBuilder, kind: str, operands: Sequence[Value], **attrs: Any) -> Value:
    """Add a PriorBox or PriorBoxClustered op, unless it has too many boxes for each cell.

    Inference lists the boxes of a cell, so they are counted first.
    """
    sizes, fixed, ratios, densities = (
        [n for name in names.split() for n in attrs.get(name) or ()]
        for names in ("min_size", "fixed_size", "aspect_ratio fixed_ratio", "density")
    )
    places = len(sizes) + (sum(n * n for n in densities) or len(fixed))
    if not places * (len(ratios) + 1) <= MAX_PRIOR_BOXES:
        raise ValueError(f"it asks for over {MAX_PRIOR_BOXES:,} boxes a cell, which is the limit")
    return net.op(kind, *operands, **attrs)


def check_lrn_size(size: int) -> int:
    """Return an LRN's window size, or raise ValueError if it is out of range."""
    if not 1 <= size <= _MAX_LRN_SIZE:
        raise ValueError(f"its size must be from 1 to {_MAX_LRN_SIZE:,}, not {size}")
    return size


def lrn_within(net: NetBuilder, x: Value, size: int, alpha: float, beta: float) -> Value:
    """Compute local response normalization over a square window within each channel.

    Padding counts as zeros.
    """
    window = {"kernel_shape": [size] * 2, "pads": [(size - 1) // 2] * 2 + [size // 2] * 2}
    squares = net.op("Mul", affine(net, x, alpha), x)  # alpha first, or float16 would overflow
    mean = net.op("AveragePool", squares, count_include_pad=1, **window)
    return net.op("Mul", x, power(net, mean, -beta, 1, 1))


def crop_like(net: NetBuilder, x: Value, like: Value, axes: Ints, offsets: Ints) -> Value:
    """Slice `x` along `axes`, from `offsets`, to the sizes that `like` has there."""
    sizes = net.op("Gather", net.op("Shape", like), axes)
    return net.op("Slice", x, offsets, net.op("Add", sizes, offsets), axes)


def full_perm(first: Ints, rank: int) -> list[int]:
    """Return the permutation that puts the axes `first` in front and keeps the others in order."""
    return [*first, *(axis for axis in range(rank) if axis not in first)]


def tile(net: NetBuilder, x: Value, axis: int, count: int) -> Value:
    """Repeat `x` `count` times along one axis."""
    axis = positive_axis(x, axis)
    return net.op("Tile", x, [count if n == axis else 1 for n in range(rank_of(x))])


def arg_max(net: NetBuilder, x: Value, count: int, axis: int | None, with_values: bool) -> Value:
    """Compute Caffe's ArgMax: the indices of the `count` largest elements, as floats.

    With an axis, `with_values` gives the values instead. With none, each batch item is ranked as a
    whole, and the values follow the indices.
    """
    dtype = x.dtype or "float32"
    if axis is not None:
        values, indices = net.ops("TopK", 2, x, [count], axis=positive_axis(x, axis))
        return values if with_values else cast(net, indices, dtype)
    values, indices = net.ops("TopK", 2, net.op("Reshape", x, [0, 1, -1]), [count], axis=2)
    y = cast(net, indices, dtype)
    y = net.op("Concat", y, values, axis=1) if with_values else y
    return net.op("Unsqueeze", y, list(range(3, rank_of(x)))) if rank_of(x) > 3 else y


def resize(net: NetBuilder, x: Value, sizes: Value | Ints, mode: str, coords: str) -> Value:
    """Resize the last two axes to `sizes`.

    `coords` is ONNX's coordinate_transformation_mode.
    """
    shape = net.op("Concat", net.op("Shape", x, end=-2), sizes, axis=0)
    rounding = "floor" if mode == "nearest" else None
    attrs = {"mode": mode, "coordinate_transformation_mode": coords, "nearest_mode": rounding}
    return net.op("Resize", x, None, None, shape, **attrs)


def unify_dtypes(net: NetBuilder, values: Sequence[Value]) -> list[Value]:
    """Cast the values to float32 or int64 if their dtypes differ, as legacy layers allow."""
    dtypes = {value.dtype for value in values if value.dtype}
    if len(dtypes) < 2:
        return list(values)
    dtype = "float32" if any("float" in each for each in dtypes) else "int64"
    return [cast(net, value, dtype) for value in values]
