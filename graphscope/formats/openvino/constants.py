"""Rearranging weights. A constant gives a lazy constant, and each result is made only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from graphscope.formats.net import Net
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


def taken(net: Net, x: Value, places: Sequence[int], axis: int) -> Value:
    """These elements along an axis. A place of -1 gives zeros."""

    def op() -> Value:
        padded = net.op("Pad", x, [0, 1], None, [axis]) if -1 in places else x
        return net.op("Gather", padded, list(places), axis=axis)

    def take(data: Array) -> Array:
        widths = [(0, int(n == axis and -1 in places)) for n in range(data.ndim)]
        return np.pad(data, widths).take(places, axis)

    if x.shape and x.shape[axis] == len(places) and list(places) == list(range(len(places))):
        return x
    key = "taken", axis, *places
    return _derived(net, x, key, op, take, lambda old: [*old[:axis], len(places), *old[axis + 1 :]])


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
