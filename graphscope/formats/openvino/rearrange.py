"""Rearranges weights, making each result only once.

A constant gives a new constant whose data is computed when it is read. Any other value gives ops.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from graphscope.formats.layered.net import NetBuilder
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array


def reshape_lazily(net: NetBuilder, x: Value, shape: Sequence[int]) -> Value:
    """Reshape `x`, as a lazy constant if it is a constant."""
    if x.shape == tuple(shape):
        return x
    key, op = ("reshaped", *shape), lambda: net.op("Reshape", x, list(shape))
    return _rearrange(net, x, key, op, lambda data: data.reshape(shape), lambda _: shape)


def transpose_lazily(net: NetBuilder, x: Value, order: Sequence[int]) -> Value:
    """Transpose `x`, as a lazy constant if it is a constant."""
    key, op = ("transposed", *order), lambda: net.op("Transpose", x, perm=list(order))
    return _rearrange(
        net, x, key, op, lambda a: a.transpose(order), lambda s: [s[n] for n in order]
    )


def slice_last_axis(net: NetBuilder, x: Value, start: int, end: int) -> Value:
    """Return `x[..., start:end]`, as a lazy constant if `x` is a constant."""
    key, op = ("columns", start, end), lambda: net.op("Slice", x, [start], [end], [-1])
    return _rearrange(
        net, x, key, op, lambda a: a[..., start:end], lambda s: [*s[:-1], end - start]
    )


def gather_blocks(net: NetBuilder, x: Value, blocks: Sequence[int], size: int) -> Value:
    """Pick these blocks of `size` elements along axis 1. A block of -1 gives zeros."""

    def indices() -> Array:
        starts = np.array(blocks, np.int64)[:, None] * size
        return np.where(starts < 0, -1, starts + np.arange(size)).ravel()

    def op() -> Value:
        net.reserve_table(count)
        padded = net.op("Pad", x, [0, 1], None, [1]) if -1 in blocks else x
        return net.op("Gather", padded, indices(), axis=1)

    def take(data: Array) -> Array:
        widths = [(0, int(n == 1 and -1 in blocks)) for n in range(data.ndim)]
        return np.pad(data, widths).take(indices(), 1)

    count, key = len(blocks) * size, ("regrouped", size, *blocks)
    if x.shape and x.shape[1] == count and list(blocks) == list(range(len(blocks))):
        return x
    return _rearrange(net, x, key, op, take, lambda old: [old[0], count, *old[2:]])


def _rearrange(
    net: NetBuilder,
    x: Value,
    key: Hashable,
    op: Callable[[], Value],
    change: Callable[[Array], Array],
    shape: Callable[[Sequence[int]], Sequence[int]],
) -> Value:
    """Apply `change` lazily to a constant, or call `op` for any other value, once for each key.

    `shape` maps the constant's shape to that of the result.
    """

    def make() -> Value:
        if (old := net.graph.constant(x)) is None:
            return op()

        def load() -> Array:
            return np.ascontiguousarray(change(old.array())).reshape(sizes)

        sizes = tuple(shape(old.shape))
        value = net.constant(Tensor(old.dtype, sizes, load, in_source=old.in_source), name=x.name)
        if x.id in net.unavailable:
            net.unavailable.add(value.id)
        return value

    return net.cached((x.id, key), make)
