"""Rearranging weights. A constant gives a lazy constant, and each result is made only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from graphscope.formats.layered.net import Net
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array


def reshaped(net: Net, x: Value, shape: Sequence[int]) -> Value:
    if x.shape == tuple(shape):
        return x
    key, op = ("reshaped", *shape), lambda: net.op("Reshape", x, list(shape))
    return _derived(net, x, key, op, lambda data: data.reshape(shape), lambda _: shape)


def transposed(net: Net, x: Value, order: Sequence[int]) -> Value:
    key, op = ("transposed", *order), lambda: net.op("Transpose", x, perm=list(order))
    return _derived(
        net, x, key, op, lambda data: data.transpose(order), lambda old: [old[n] for n in order]
    )


def columns(net: Net, x: Value, start: int, end: int) -> Value:
    """A part of the last axis."""
    key, op = ("columns", start, end), lambda: net.op("Slice", x, [start], [end], [-1])
    return _derived(
        net, x, key, op, lambda data: data[..., start:end], lambda old: [*old[:-1], end - start]
    )


def regrouped(net: Net, x: Value, blocks: Sequence[int], size: int) -> Value:
    """These blocks of axis 1, each of `size` elements. A block of -1 gives zeros."""

    def places() -> Array:
        starts = np.array(blocks, np.int64)[:, None] * size
        return np.where(starts < 0, -1, starts + np.arange(size)).ravel()

    def op() -> Value:
        net.afford(count)
        padded = net.op("Pad", x, [0, 1], None, [1]) if -1 in blocks else x
        return net.op("Gather", padded, places(), axis=1)

    def take(data: Array) -> Array:
        widths = [(0, int(n == 1 and -1 in blocks)) for n in range(data.ndim)]
        return np.pad(data, widths).take(places(), 1)

    count, key = len(blocks) * size, ("regrouped", size, *blocks)
    if x.shape and x.shape[1] == count and list(blocks) == list(range(len(blocks))):
        return x
    return _derived(net, x, key, op, take, lambda old: [old[0], count, *old[2:]])


def _derived(
    net: Net,
    x: Value,
    key: Hashable,
    op: Callable[[], Value],
    change: Callable[[Array], Array],
    shape: Callable[[Sequence[int]], Sequence[int]],
) -> Value:
    def make() -> Value:
        if (old := net.graph.constant(x)) is None:
            return op()

        def load() -> Array:
            return np.ascontiguousarray(change(old.array())).reshape(sizes)

        sizes = tuple(shape(old.shape))
        value = net.constant(Tensor(old.dtype, sizes, load, in_source=old.in_source), name=x.name)
        if x.id in net.lacking:
            net.lacking.add(value.id)
        return value

    return net.once((x.id, key), make)
