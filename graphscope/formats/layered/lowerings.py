"""What Caffe's layers and OpenVINO's have in common, in ONNX ops.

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
from graphscope.formats.layered.net import Net
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape

LAST = 2**63 - 1  # as the end of a Slice
_MAX_LRN_SIZE = 4096  # a runtime walks the whole window, however small the input


def rank_of(x: Value) -> int:
    """After a custom layer nothing is known, and nearly everything is NCHW."""
    return 4 if x.shape is None else len(x.shape)


def axis_of(x: Value, axis: int) -> int:
    rank = rank_of(x)
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} does not fit an input of rank {rank}")
    return axis % rank


def size_of(x: Value, start: int, end: int | None = None) -> int | None:
    """The product of some of its sizes, if they are known."""
    sizes = static_shape(x.shape and x.shape[start:end])
    return None if sizes is None else math.prod(sizes)


def cast(net: Net, x: Value, dtype: str) -> Value:
    from graphscope.ops.proto import DTYPE_CODES

    return x if x.dtype == dtype else net.op("Cast", x, to=DTYPE_CODES[dtype])


def affine(net: Net, x: Value, scale: float, shift: float = 0) -> Value:
    scaled = x if scale == 1 else net.op("Mul", x, scale)
    return scaled if shift == 0 else net.op("Add", scaled, shift)


def power(net: Net, x: Value, exponent: float, scale: float, shift: float) -> Value:
    base = affine(net, x, scale, shift)
    return base if exponent == 1 else net.op("Pow", base, exponent)


def relu(net: Net, x: Value, slope: float) -> Value:
    return net.op("LeakyRelu", x, alpha=slope) if slope else net.op("Relu", x)


def weighted_sum(net: Net, terms: Sequence[Value], weights: Sequence[float]) -> Value:
    if weights and len(weights) != len(terms):
        raise ValueError(f"it has {len(terms)} inputs but {len(weights)} coefficients")
    if list(weights) == [1, -1]:
        return net.op("Sub", *terms)
    terms = [affine(net, x, w) for x, w in zip(terms, weights, strict=True)] if weights else terms
    return net.op("Add" if len(terms) == 2 else "Sum", *terms)


def chained(net: Net, kind: str, terms: Sequence[Value]) -> Value:
    """An op of two operands, over any number."""
    return reduce(partial(net.op, kind), terms)


def flatten(net: Net, x: Value, start: int, end: int = -1) -> Value:
    """Join the axes from `start` to `end`, and keep the others."""
    start, end = axis_of(x, start), axis_of(x, end)
    if (start, end) == (1, rank_of(x) - 1):
        return net.op("Flatten", x, axis=1)
    return reshape_part(net, x, [-1], start, end + 1)


def reshape_part(net: Net, x: Value, sizes: Sequence[int], start: int, end: int) -> Value:
    """Replace the axes from `start` up to `end`. A 0 copies the size that stands at its place."""
    head, tail = [*[0] * start, *sizes], rank_of(x) - end
    if not tail or len(head) == end:
        return net.op("Reshape", x, [*head, *[0] * tail])
    return net.op("Reshape", x, net.op("Concat", head, net.op("Shape", x, start=end), axis=0))


def fully_connected(
    net: Net, x: Value, weights: Value, bias: Value | None, axis: int = 1, by_rows: bool = True
) -> Value:
    """Over all axes from `axis` on. With `by_rows`, the weights are [out, in]."""
    if x.shape is None or len(x.shape) != axis + 1:
        x = net.op("Reshape", x, [*[0] * axis, -1])  # a device may lack Flatten, yet have this
    if axis == 1:
        return net.op("Gemm", x, weights, bias, transB=by_rows or None)
    y = net.op("MatMul", x, net.op("Transpose", weights, perm=[1, 0]) if by_rows else weights)
    return y if bias is None else net.op("Add", y, bias)


def standardised(net: Net, x: Value, mean: Value, variance: Value, epsilon: float) -> Value:
    """A batch normalisation that neither scales nor shifts."""
    channels = size_of(mean, 0) or 0
    net.afford(2 * channels)
    scale = net.constant(np.ones(channels, np.float32), "scale")
    shift = net.constant(np.zeros(channels, np.float32), "shift")
    return net.op("BatchNormalization", x, scale, shift, mean, variance, epsilon=epsilon)


def priors(net: Net, kind: str, operands: Sequence[Value], **attrs: Any) -> Value:
    """Inference lists the boxes of a cell, so they are counted first."""
    sizes, fixed, ratios, densities = (
        [n for name in names.split() for n in attrs.get(name) or ()]
        for names in ("min_size", "fixed_size", "aspect_ratio fixed_ratio", "density")
    )
    places = len(sizes) + (sum(n * n for n in densities) or len(fixed))
    if not places * (len(ratios) + 1) <= MAX_PRIOR_BOXES:
        raise ValueError(f"it asks for over {MAX_PRIOR_BOXES:,} boxes a cell, which is the limit")
    return net.op(kind, *operands, **attrs)


def lrn_size(size: int) -> int:
    if not 1 <= size <= _MAX_LRN_SIZE:
        raise ValueError(f"its size must be from 1 to {_MAX_LRN_SIZE:,}, not {size}")
    return size


def lrn_within(net: Net, x: Value, size: int, alpha: float, beta: float, bias: float) -> Value:
    """Over a square window in each channel, whose padding counts as zeros."""
    window = {"kernel_shape": [size] * 2, "pads": [(size - 1) // 2] * 2 + [size // 2] * 2}
    squares = net.op("Mul", affine(net, x, alpha), x)  # alpha first, or float16 would overflow
    mean = net.op("AveragePool", squares, count_include_pad=1, **window)
    return net.op("Mul", x, power(net, mean, -beta, 1, bias))


def crop_like(
    net: Net, x: Value, like: Value, axes: Sequence[int], offsets: Sequence[int]
) -> Value:
    sizes = net.op("Gather", net.op("Shape", like), axes)
    return net.op("Slice", x, offsets, net.op("Add", sizes, offsets), axes)


def full_perm(first: Sequence[int], rank: int) -> list[int]:
    """Return the permutation that puts the axes `first` in front and keeps the others in order."""
    return [*first, *(axis for axis in range(rank) if axis not in first)]


def tile(net: Net, x: Value, axis: int, count: int) -> Value:
    axis = axis_of(x, axis)
    return net.op("Tile", x, [count if n == axis else 1 for n in range(rank_of(x))])


def arg_max(net: Net, x: Value, count: int, axis: int | None, with_values: bool) -> Value:
    """Caffe's: indices as floats. With no axis it ranks all of each item, and values follow."""
    dtype = x.dtype or "float32"
    if axis is not None:
        values, indices = net.ops("TopK", 2, x, [count], axis=axis_of(x, axis))
        return values if with_values else cast(net, indices, dtype)
    values, indices = net.ops("TopK", 2, net.op("Reshape", x, [0, 1, -1]), [count], axis=2)
    y = cast(net, indices, dtype)
    y = net.op("Concat", y, values, axis=1) if with_values else y
    return net.op("Unsqueeze", y, list(range(3, rank_of(x)))) if rank_of(x) > 3 else y


def resize(net: Net, x: Value, sizes: Value | Sequence[int], mode: str, grid: str) -> Value:
    """The last two axes, to these sizes. `grid` is ONNX's coordinate_transformation_mode."""
    whole = net.op("Concat", net.op("Shape", x, end=-2), sizes, axis=0)
    rounding = "floor" if mode == "nearest" else None
    attrs = {"mode": mode, "coordinate_transformation_mode": grid, "nearest_mode": rounding}
    return net.op("Resize", x, None, None, whole, **attrs)


def alike(net: Net, values: Sequence[Value]) -> list[Value]:
    """In one dtype. Legacy layers mix them."""
    dtypes = {value.dtype for value in values if value.dtype}
    if len(dtypes) < 2:
        return list(values)
    dtype = "float32" if any("float" in each for each in dtypes) else "int64"
    return [cast(net, value, dtype) for value in values]
