"""Converters for OpenVINO's layers that pick elements: slices, gathers, scatters and TopK."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphscope.base.limits import MAX_RANK
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.shapes import known_axis, known_dims, rank
from graphscope.ir.records import Value
from graphscope.ir.types import Dim, Shape


def _as_indices(net: NetBuilder, x: Value) -> Value:
    """Cast `x` to int64, unless ONNX already accepts its dtype for indices."""
    return x if x.dtype in ("int32", "int64") else lower.cast(net, x, "int64")


def _slice_to_shape(net: NetBuilder, x: Value, shape: Sequence[Dim]) -> Value:
    """Slice `x` from its origin to `shape`, standing in for bounds that are in the missing .bin."""
    ends = [size if isinstance(size, int) else lower.INT64_MAX for size in shape]
    return net.op("Slice", x, [0] * len(ends), ends)


def convert_slice(layer: OvLayer) -> Value:
    if layer.lacks_data(1, 2, 3, 4):
        return _slice_to_shape(layer.net, layer.data_input, layer.out_shape)
    x, *given = layer.inputs(4, 5)
    starts, ends, steps, *axes = (layer.input_vector(n + 1) for n in range(len(given)))
    return layer.net.op("Slice", x, starts, ends, axes[0] if axes else None, steps)


class _SlicePlan(NamedTuple):
    """What a StridedSlice does to each axis.

    `cut` and `dropped` map entries of its bounds to axes of the input. `new` lists the result's new
    axes.
    """

    cut: dict[int, int]
    dropped: dict[int, int]
    new: list[int]


def _read_mask(layer: OvLayer, name: str, count: int, default: bool = False) -> list[bool]:
    """Read the attribute `<name>_mask` as exactly `count` booleans."""
    bits = [bool(bit) for bit in layer.attrs.integers(f"{name}_mask", ())]
    return (bits + [default] * count)[:count]


def _plan_slice(layer: OvLayer, count: int) -> _SlicePlan:
    """Work out from its masks which axes a StridedSlice cuts, drops and adds."""
    if count > MAX_RANK:
        raise ValueError(f"its bounds have {count:,} entries")
    masks = ("ellipsis", "new_axis", "shrink_axis")
    dots, new, shrink = (_read_mask(layer, name, count) for name in masks)
    plan, axis = _SlicePlan({}, {}, []), 0
    for n in range(count):
        if dots[n]:
            axis = rank(layer.values[0]) - new[n + 1 :].count(False)
        elif new[n]:
            plan.new.append(axis - len(plan.dropped) + len(plan.new))
        else:
            (plan.dropped if shrink[n] else plan.cut)[n] = axis
            axis += 1
    return plan


def convert_strided_slice(layer: OvLayer) -> Value:
    """Convert StridedSlice to a Slice, a Gather for each dropped axis, and an Unsqueeze."""
    net, y, (_, begin, _, *stride) = layer.net, layer.data_input, layer.inputs(3, 4)
    plan = _plan_slice(layer, count := known_dims(begin.shape or (1,))[0])
    # A bit of 1 means "ignore the bound" since IR 10. Before, it meant "use it".
    no_start, no_end = (
        [bit != layer.is_legacy for bit in _read_mask(layer, name, count, layer.is_legacy)]
        for name in ("begin", "end")
    )
    is_guessed = layer.lacks_data(1, 2, 3)
    starts = [0] * count if is_guessed else layer.input_vector(1)
    if is_guessed:
        shape = [size for n, size in enumerate(layer.out_shape) if n not in plan.new]
        for axis in plan.dropped.values():
            shape.insert(axis, 1)
        y = _slice_to_shape(net, y, shape)
    else:
        steps = layer.input_ints(3) if stride else [1] * count
        cut = [n for n in plan.cut if not (no_start[n] and no_end[n] and steps[n] == 1)]
        first = {n: 0 if steps[n] > 0 else -1 for n in cut if no_start[n]}
        last = {n: lower.INT64_MAX if steps[n] > 0 else -lower.INT64_MAX for n in cut if no_end[n]}
        if cut:
            bounds = [_pick_bounds(net, starts, cut, first)]
            bounds.append(_pick_bounds(net, layer.input_vector(2), cut, last))
            y = net.op("Slice", y, *bounds, [plan.cut[n] for n in cut], [steps[n] for n in cut])
    for n, axis in reversed(plan.dropped.items()):
        if isinstance(starts, Value) and not no_start[n]:
            y = net.op("Gather", y, net.op("Gather", starts, np.array(n, np.int64)), axis=axis)
        else:
            place = 0 if isinstance(starts, Value) or no_start[n] else starts[n]
            y = net.op("Gather", y, np.array(place, np.int64), axis=axis)
    new = plan.new or ([0] if layer.is_legacy and y.shape == () and layer.out_shape else [])
    return net.op("Unsqueeze", y, new) if new else y


def _pick_bounds(
    net: NetBuilder, bounds: Value | list[int], entries: Sequence[int], overrides: Mapping[int, int]
) -> Value | list[int]:
    """Select these entries of a slice's bounds, replacing those that are in `overrides`."""
    if not isinstance(bounds, Value):
        return [overrides[n] if n in overrides else bounds[n] for n in entries]
    others = [overrides.get(n, 0) for n in entries]
    if len(overrides) == len(entries):
        return others
    picked = bounds if bounds.shape == (len(entries),) else net.op("Gather", bounds, entries)
    mask = np.array([n in overrides for n in entries])
    return net.op("Where", mask, others, picked) if overrides else picked


def _gather_shape(x: Value, indices: Value, axis: int, batch: int = 0) -> Shape:
    """Return the shape that a Gather with `batch` batch dimensions would give."""
    shape = x.shape or ()
    return (*shape[:axis], *(indices.shape or ())[batch:], *shape[axis + 1 :])


def _check_batch_dims(count: int, indices: Value) -> int:
    """Return `count`, or raise ValueError if the indices cannot have so many batch dimensions."""
    if count and not 0 < count <= rank(indices):
        raise ValueError(f"batch_dims does not fit indices of rank {rank(indices)}")
    return count


def convert_gather(layer: OvLayer) -> Value:
    net, (x, indices, _) = layer.net, layer.inputs(3)
    x = x if layer.lacks_data(1) else layer.data_input
    batch = layer.attrs.integer("batch_dims", 0)
    batch = _check_batch_dims(batch + rank(indices) if batch < 0 else batch, indices)

    def guess() -> list[int]:
        axes = range(batch, rank(x))
        return [*(n for n in axes if _gather_shape(x, indices, n, batch) == layer.out_shape), batch]

    axis = layer.input_ints(2, guess)[0]
    if not batch:
        return net.op("Gather", x, _as_indices(net, indices), axis=axis)
    # GatherND picks along the axis that follows the batch, so that axis is moved there and back.
    axis, picks = known_axis(x, axis), rank(indices) - batch
    x = _move_axes_first(net, x, [*range(batch), axis])
    points = net.op("Unsqueeze", lower.cast(net, indices, "int64"), [-1])
    y = net.op("GatherND", x, points, batch_dims=batch)
    return _move_axes_first(net, y, [*range(batch), *range(batch + picks, axis + picks)])


def _move_axes_first(net: NetBuilder, x: Value, first: Sequence[int]) -> Value:
    """Transpose `x` so that the axes `first` lead, adding no op if they do already."""
    order = lower.full_perm(first, rank(x))
    return x if order == sorted(order) else net.op("Transpose", x, perm=order)


def convert_legacy_gather(layer: OvLayer) -> Value:
    """Convert a legacy Gather, telling the data from the indices by the output's shape.

    The catalogue of layers puts the indices first, and the plugins put them second.
    """
    x, indices = layer.inputs(2)
    axis = layer.attrs.integer("axis", 0)

    def fits(x: Value, indices: Value) -> bool:
        is_valid = -rank(x) <= axis < rank(x)
        return is_valid and _gather_shape(x, indices, axis % rank(x)) == layer.out_shape

    if not fits(x, indices) and fits(indices, x):
        x, indices = indices, x
    y = layer.net.op("Gather", x, _as_indices(layer.net, indices), axis=axis)
    scalar = indices.shape == (1,) and len(layer.out_shape) == rank(x) - 1 > 0
    return layer.net.op("Squeeze", y, [axis]) if scalar else y


def convert_gather_elements(layer: OvLayer) -> Value:
    return layer.net.op("GatherElements", *layer.inputs(2), axis=layer.attrs.integer("axis"))


def convert_gather_nd(layer: OvLayer) -> Value:
    """Convert GatherND, which before opset 8 merges the batch axes of its result."""
    net, (x, points) = layer.net, layer.inputs(2)
    batch = _check_batch_dims(layer.attrs.integer("batch_dims", 0), points)
    y = net.op("GatherND", x, lower.cast(net, points, "int64"), batch_dims=batch)
    return lower.flatten(net, y, 0, batch - 1) if batch > 1 and layer.opset < 8 else y


def _scatter_reduction(layer: OvLayer) -> str:
    """Return a scatter's `reduction` as ONNX spells it, or raise Opaque if ONNX lacks it."""
    kinds = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}
    word = layer.attrs.text("reduction", "none").lower()
    if word not in kinds or not (word == "none" or layer.attrs.flag("use_init_val", True)):
        raise Opaque(f"it reduces by {word}, in a way that ONNX does not")
    return kinds[word]


def convert_scatter_nd(layer: OvLayer) -> Value:
    net, (x, points, updates) = layer.net, layer.inputs(3)
    points = lower.cast(net, points, "int64")
    return net.op("ScatterND", x, points, updates, reduction=_scatter_reduction(layer))


def convert_scatter_elements(layer: OvLayer) -> Value:
    (_, indices, updates, _), (axis,) = layer.inputs(4), layer.input_ints(3, lambda: [0])
    operands = layer.data_input, _as_indices(layer.net, indices), updates
    reduction = _scatter_reduction(layer)
    return layer.net.op("ScatterElements", *operands, axis=axis, reduction=reduction)


def convert_one_hot(layer: OvLayer) -> Value:
    net, (x, _, on, off), axis = layer.net, layer.inputs(4), layer.attrs.integer("axis")
    (depth,) = layer.input_ints(1, lambda: known_dims((layer.out_shape[axis],)))
    if layer.out_shape[axis] not in (None, depth):
        raise ValueError(f"its port does not have the depth {depth}")
    if layer.attrs.text("negative_indices_mode", "").lower() == "normalize":
        x = net.op("Where", net.op("Less", x, 0), net.op("Add", x, depth), x)
    shape = [depth, *[1] * (rank(x) - axis % (rank(x) + 1))]
    net.reserve_table(depth)
    places = np.arange(depth, dtype=x.dtype).reshape(shape)
    return net.op("Where", net.op("Equal", net.op("Unsqueeze", x, [axis]), places), on, off)


def convert_top_k(layer: OvLayer) -> list[Value]:
    p, net, (x, _) = layer.attrs, layer.net, layer.inputs(2)
    axis, largest = p.integer("axis", -1), p.choice("mode", "max min", "max") == "max"
    stated = layer.out_shape[axis] if layer.out_shape else None
    count = layer.input_vector(1, (lambda: [stated]) if isinstance(stated, int) else None)
    values, indices = net.ops("TopK", 2, x, count, axis=axis, largest=largest)
    if p.choice("sort", "value index none", "index" if layer.is_legacy else "value") == "index":
        indices, order = net.ops("TopK", 2, indices, count, axis=axis, largest=False)
        values = net.op("GatherElements", values, order, axis=axis)
    if len(layer.node.outputs) == 1 and layer.out_dtype() == "int32" != x.dtype:
        return [lower.cast(net, indices, "int32")]  # legacy IR leaves an unread port out
    if layer.used_outputs < 2:
        return [values]
    return [values, lower.cast(net, indices, layer.dtype_attr("index_element_type", "i32"))]


def convert_reverse_sequence(layer: OvLayer) -> Value:
    """Convert ReverseSequence, transposing if need be: ONNX's works only on the first two axes."""
    net, (x, lengths) = layer.net, layer.inputs(2)
    batch = known_axis(x, layer.attrs.integer("batch_axis", 0))
    time = known_axis(x, layer.attrs.integer("seq_axis", 1))
    lengths = lower.cast(net, lengths, "int64")
    if batch + time == 1:
        return net.op("ReverseSequence", x, lengths, batch_axis=batch, time_axis=time)
    moved = _move_axes_first(net, x, [batch, time])
    y = net.op("ReverseSequence", moved, lengths, batch_axis=0, time_axis=1)
    return net.op("Transpose", y, perm=np.argsort(lower.full_perm([batch, time], rank(x))).tolist())


def convert_non_zero(layer: OvLayer) -> Value:
    indices = layer.net.op("NonZero", layer.x)
    return lower.cast(layer.net, indices, layer.dtype_attr("output_type", "i64"))


_BOTH: dict[str, Converter] = {
    "ReverseSequence": convert_reverse_sequence,
    "StridedSlice": convert_strided_slice,
    "TopK": convert_top_k,
}
LEGACY: dict[str, Converter] = {**_BOTH, "Gather": convert_legacy_gather}
CURRENT: dict[str, Converter] = {
    **_BOTH,
    "Gather": convert_gather,
    "GatherElements": convert_gather_elements,
    "GatherND": convert_gather_nd,
    "NonZero": convert_non_zero,
    "OneHot": convert_one_hot,
    "ScatterElementsUpdate": convert_scatter_elements,
    "ScatterNDUpdate": convert_scatter_nd,
    "Slice": convert_slice,
}
