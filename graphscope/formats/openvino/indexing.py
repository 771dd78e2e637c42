"""Layers that pick elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphscope.base.limits import MAX_RANK
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import axis_in, rank, sizes
from graphscope.ir.records import Value
from graphscope.ir.types import Dim, Shape


def _indices(net: Net, x: Value) -> Value:
    return x if x.dtype in ("int32", "int64") else lower.cast(net, x, "int64")


def _sliced_to(net: Net, x: Value, shape: Sequence[Dim]) -> Value:
    """For want of the bounds, which are in the .bin."""
    ends = [size if isinstance(size, int) else lower.LAST for size in shape]
    return net.op("Slice", x, [0] * len(ends), ends)


def slice_(layer: Layer) -> Value:
    if layer.lacks(1, 2, 3, 4):
        return _sliced_to(layer.net, layer.data, layer.out)
    x, *given = layer.inputs(4, 5)
    starts, ends, steps, *axes = (layer.vector(n + 1) for n in range(len(given)))
    return layer.net.op("Slice", x, starts, ends, axes[0] if axes else None, steps)


class _Plan(NamedTuple):
    """A StridedSlice: the input's axis for each entry of its bounds, and the result's new axes."""

    cut: dict[int, int]
    dropped: dict[int, int]
    new: list[int]


def _mask(layer: Layer, name: str, count: int, default: bool = False) -> list[bool]:
    bits = [bool(bit) for bit in layer.p.wholes(f"{name}_mask", ())]
    return (bits + [default] * count)[:count]


def _plan(layer: Layer, count: int) -> _Plan:
    if count > MAX_RANK:
        raise ValueError(f"its bounds have {count:,} entries")
    dots, new, shrink = (_mask(layer, n, count) for n in ("ellipsis", "new_axis", "shrink_axis"))
    plan, axis = _Plan({}, {}, []), 0
    for n in range(count):
        if dots[n]:
            axis = rank(layer.values[0]) - new[n + 1 :].count(False)
        elif new[n]:
            plan.new.append(axis - len(plan.dropped) + len(plan.new))
        else:
            (plan.dropped if shrink[n] else plan.cut)[n] = axis
            axis += 1
    return plan


def strided_slice(layer: Layer) -> Value:
    net, y, (_, begin, _, *stride) = layer.net, layer.data, layer.inputs(3, 4)
    plan = _plan(layer, count := sizes(begin.shape or (1,))[0])
    # A bit of 1 means "ignore the bound" since IR 10. Before, it meant "use it".
    no_start, no_end = (
        [bit != layer.is_legacy for bit in _mask(layer, name, count, layer.is_legacy)]
        for name in ("begin", "end")
    )
    lacking = layer.lacks(1, 2, 3)
    starts = [0] * count if lacking else layer.vector(1)
    if lacking:
        shape = [size for n, size in enumerate(layer.out) if n not in plan.new]
        for axis in plan.dropped.values():
            shape.insert(axis, 1)
        y = _sliced_to(net, y, shape)
    else:
        steps = layer.ints(3) if stride else [1] * count
        cut = [n for n in plan.cut if not (no_start[n] and no_end[n] and steps[n] == 1)]
        first = {n: 0 if steps[n] > 0 else -1 for n in cut if no_start[n]}
        last = {n: lower.LAST if steps[n] > 0 else -lower.LAST for n in cut if no_end[n]}
        if cut:
            bounds = _picked(net, starts, cut, first), _picked(net, layer.vector(2), cut, last)
            y = net.op("Slice", y, *bounds, [plan.cut[n] for n in cut], [steps[n] for n in cut])
    for n, axis in reversed(plan.dropped.items()):
        if isinstance(starts, Value) and not no_start[n]:
            y = net.op("Gather", y, net.op("Gather", starts, np.array(n, np.int64)), axis=axis)
        else:
            place = 0 if isinstance(starts, Value) or no_start[n] else starts[n]
            y = net.op("Gather", y, np.array(place, np.int64), axis=axis)
    new = plan.new or ([0] if layer.is_legacy and y.shape == () and layer.out else [])
    return net.op("Unsqueeze", y, new) if new else y


def _picked(
    net: Net, bounds: Value | list[int], entries: Sequence[int], instead: Mapping[int, int]
) -> Value | list[int]:
    if not isinstance(bounds, Value):
        return [instead[n] if n in instead else bounds[n] for n in entries]
    others = [instead.get(n, 0) for n in entries]
    if len(instead) == len(entries):
        return others
    picked = bounds if bounds.shape == (len(entries),) else net.op("Gather", bounds, entries)
    mask = np.array([n in instead for n in entries])
    return net.op("Where", mask, others, picked) if instead else picked


def _gathered(x: Value, indices: Value, axis: int, batch: int = 0) -> Shape:
    shape = x.shape or ()
    return (*shape[:axis], *(indices.shape or ())[batch:], *shape[axis + 1 :])


def _batch_axes(count: int, indices: Value) -> int:
    if count and not 0 < count <= rank(indices):
        raise ValueError(f"batch_dims does not fit indices of rank {rank(indices)}")
    return count


def gather(layer: Layer) -> Value:
    net, (x, indices, _) = layer.net, layer.inputs(3)
    x = x if layer.lacks(1) else layer.data
    batch = layer.p.whole("batch_dims", 0)
    batch = _batch_axes(batch + rank(indices) if batch < 0 else batch, indices)

    def guess() -> list[int]:
        axes = range(batch, rank(x))
        return [*(n for n in axes if _gathered(x, indices, n, batch) == layer.out), batch]

    axis = layer.ints(2, guess)[0]
    if not batch:
        return net.op("Gather", x, _indices(net, indices), axis=axis)
    # GatherND picks along the axis that follows the batch, so that axis is moved there and back.
    axis, picks = axis_in(x, axis), rank(indices) - batch
    x = _moved(net, x, [*range(batch), axis])
    points = net.op("Unsqueeze", lower.cast(net, indices, "int64"), [-1])
    y = net.op("GatherND", x, points, batch_dims=batch)
    return _moved(net, y, [*range(batch), *range(batch + picks, axis + picks)])


def _moved(net: Net, x: Value, first: Sequence[int]) -> Value:
    order = lower.full_perm(first, rank(x))
    return x if order == sorted(order) else net.op("Transpose", x, perm=order)


def legacy_gather(layer: Layer) -> Value:
    """The catalogue of layers puts the indices first, and the plugins put them second."""
    x, indices = layer.inputs(2)
    axis = layer.p.whole("axis", 0)

    def fits(x: Value, indices: Value) -> bool:
        return -rank(x) <= axis < rank(x) and _gathered(x, indices, axis % rank(x)) == layer.out

    if not fits(x, indices) and fits(indices, x):
        x, indices = indices, x
    y = layer.net.op("Gather", x, _indices(layer.net, indices), axis=axis)
    scalar = indices.shape == (1,) and len(layer.out) == rank(x) - 1 > 0
    return layer.net.op("Squeeze", y, [axis]) if scalar else y


def gather_elements(layer: Layer) -> Value:
    return layer.net.op("GatherElements", *layer.inputs(2), axis=layer.p.whole("axis"))


def gather_nd(layer: Layer) -> Value:
    """Before opset 8, the axes of the batch are joined."""
    net, (x, points) = layer.net, layer.inputs(2)
    batch = _batch_axes(layer.p.whole("batch_dims", 0), points)
    y = net.op("GatherND", x, lower.cast(net, points, "int64"), batch_dims=batch)
    return lower.flatten(net, y, 0, batch - 1) if batch > 1 and layer.opset < 8 else y


def _reduction(layer: Layer) -> str:
    kinds = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}
    word = layer.p.text("reduction", "none").lower()
    if word not in kinds or not (word == "none" or layer.p.flag("use_init_val", True)):
        raise Opaque(f"it reduces by {word}, in a way that ONNX does not")
    return kinds[word]


def scatter_nd(layer: Layer) -> Value:
    net, (x, points, updates) = layer.net, layer.inputs(3)
    points = lower.cast(net, points, "int64")
    return net.op("ScatterND", x, points, updates, reduction=_reduction(layer))


def scatter_elements(layer: Layer) -> Value:
    (_, indices, updates, _), (axis,) = layer.inputs(4), layer.ints(3, lambda: [0])
    operands = layer.data, _indices(layer.net, indices), updates
    return layer.net.op("ScatterElements", *operands, axis=axis, reduction=_reduction(layer))


def one_hot(layer: Layer) -> Value:
    net, (x, _, on, off), axis = layer.net, layer.inputs(4), layer.p.whole("axis")
    (depth,) = layer.ints(1, lambda: sizes((layer.out[axis],)))
    if layer.out[axis] not in (None, depth):
        raise ValueError(f"its port does not have the depth {depth}")
    if layer.p.text("negative_indices_mode", "").lower() == "normalize":
        x = net.op("Where", net.op("Less", x, 0), net.op("Add", x, depth), x)
    shape = [depth, *[1] * (rank(x) - axis % (rank(x) + 1))]
    net.afford(depth)
    places = np.arange(depth, dtype=x.dtype).reshape(shape)
    return net.op("Where", net.op("Equal", net.op("Unsqueeze", x, [axis]), places), on, off)


def top_k(layer: Layer) -> list[Value]:
    p, net, (x, _) = layer.p, layer.net, layer.inputs(2)
    axis, largest = p.whole("axis", -1), p.choice("mode", "max min", "max") == "max"
    stated = layer.out[axis] if layer.out else None
    count = layer.vector(1, (lambda: [stated]) if isinstance(stated, int) else None)
    values, indices = net.ops("TopK", 2, x, count, axis=axis, largest=largest)
    if p.choice("sort", "value index none", "index" if layer.is_legacy else "value") == "index":
        indices, order = net.ops("TopK", 2, indices, count, axis=axis, largest=False)
        values = net.op("GatherElements", values, order, axis=axis)
    if len(layer.node.outputs) == 1 and layer.out_dtype() == "int32" != x.dtype:
        return [lower.cast(net, indices, "int32")]  # legacy IR leaves an unread port out
    if layer.needed < 2:
        return [values]
    return [values, lower.cast(net, indices, layer.dtype("index_element_type", "i32"))]


def reverse_sequence(layer: Layer) -> Value:
    """ONNX's works only on the first two axes."""
    net, (x, lengths) = layer.net, layer.inputs(2)
    batch = axis_in(x, layer.p.whole("batch_axis", 0))
    time = axis_in(x, layer.p.whole("seq_axis", 1))
    lengths = lower.cast(net, lengths, "int64")
    if batch + time == 1:
        return net.op("ReverseSequence", x, lengths, batch_axis=batch, time_axis=time)
    y = net.op("ReverseSequence", _moved(net, x, [batch, time]), lengths, batch_axis=0, time_axis=1)
    return net.op("Transpose", y, perm=np.argsort(lower.full_perm([batch, time], rank(x))).tolist())


def non_zero(layer: Layer) -> Value:
    indices = layer.net.op("NonZero", layer.x)
    return lower.cast(layer.net, indices, layer.dtype("output_type", "i64"))


_BOTH: dict[str, Reader] = {
    "ReverseSequence": reverse_sequence,
    "StridedSlice": strided_slice,
    "TopK": top_k,
}
LEGACY: dict[str, Reader] = {**_BOTH, "Gather": legacy_gather}
CURRENT: dict[str, Reader] = {
    **_BOTH,
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "NonZero": non_zero,
    "OneHot": one_hot,
    "ScatterElementsUpdate": scatter_elements,
    "ScatterNDUpdate": scatter_nd,
    "Slice": slice_,
}
