"""Rewrites of the ops that only move data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import END, Speller, does_not_apply
from graphscope.rewrite.refusals import declined

_LOW_RANK = 4
_MAX_PIECES = 64  # of a Concat
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


@rewrite("low-rank-transpose", "Transpose", "lower the rank of {ops} to 4")
def low_rank_transpose(s: Speller) -> None:
    """Reshape, Transpose of rank over 4, Reshape → Transposes of rank 4, between Reshapes"""
    if s.rank(s.x) <= _LOW_RANK:
        raise does_not_apply("its rank is low")
    sizes, source = s.sizes(s.x), s.x
    while s.graph.producer(source).qualified_kind in _RESHAPES:
        source = s.graph.value(s.graph.producer(source).inputs[0])
    moved = _transpose_in_low_rank(s, source, sizes, s.op.attr("perm") or range(len(sizes))[::-1])
    ends = [s.result]
    for end in ends:  # past the Reshapes that follow, which would have the high rank too
        readers = s.graph.readers(end)
        ends += (s.graph.value(op.outputs[0]) for op in readers if op.qualified_kind in _RESHAPES)
        if any(op.qualified_kind not in _RESHAPES for op in readers):
            s.replace(end, s.reshape(moved, s.sizes(end)))
            del ends[len(ends) - sum(op.qualified_kind in _RESHAPES for op in readers) :]


def _transpose_in_low_rank(
    s: Speller, x: Value, sizes: Sequence[int], perm: Sequence[int]
) -> Value:
    """Permute the data of `x`, taken to have these sizes. The result's shape is arbitrary."""
    order = [axis for axis, size in enumerate(sizes) if size > 1]
    runs: list[list[int]] = []  # of axes that move together, in the wanted order
    for axis in (order.index(axis) for axis in perm if axis in order):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    present = sorted(runs)

    def size(some: Sequence[list[int]]) -> int:
        return math.prod(sizes[order[axis]] for run in some for axis in run)

    if len(runs) <= _LOW_RANK:
        merged = s.reshape(x, [size([run]) for run in present])
        return s.transpose(merged, [present.index(run) for run in runs])
    for place, run in enumerate(runs):
        if (at := present.index(run)) != place:
            blocks = present[:place], present[place:at], [run], present[at + 1 :]
            x = s.transpose(s.reshape(x, [size(block) for block in blocks]), (0, 2, 1, 3))
            present.insert(place, present.pop(at))
    return x


@rewrite("pad-as-concat", "Pad", "spell {ops} with Slice and Concat")
def pad_as_concat(s: Speller) -> Value:
    """Pad → a Concat with Slices of the operand, or with a constant"""
    x, pads = s.x, s.listed("pads", 1) or []
    if not any(pads) or min(pads) < 0:
        raise declined("pad-negative", f"{s.op.name} crops, or adds nothing")
    axes = [axis % s.rank(x) for axis in s.listed("axes", 3) or range(s.rank(x))]
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if before or after:
            front, back = _padding(s, x, axis, before, after)
            x = s("Concat", *front, x, *back, axis=axis)
    return x


def _padding(s: Speller, x: Value, axis: int, before: int, after: int) -> Iterator[list[Value]]:
    """Yield the pieces that a Pad puts in front of one axis, and then those behind it."""
    mode = s.attr("mode")
    for count, is_front in ((before, True), (after, False)):
        if not count:
            yield []
        elif mode == "constant":
            s.require_room(sizes := [*s.sizes(x)[:axis], count, *s.sizes(x)[axis + 1 :]])
            yield [s.constant(np.full(sizes, (s.listed("value", 2) or [0])[0]), x.dtype)]
        elif count > (s.sizes(x, [axis])[0] if mode == "wrap" else _MAX_PIECES):
            raise declined("pad-too-wide", f"{s.op.name} adds {count} to one axis")
        elif mode == "wrap":
            yield [s.slice(x, axis, -count, END) if is_front else s.slice(x, axis, 0, count)]
        elif mode == "edge":
            yield [s.slice(x, axis, 0, 1) if is_front else s.slice(x, axis, -1, END)] * count
        else:  # one row at a time, since devices often lack negative steps
            starts = range(count, 0, -1) if is_front else range(-2, -2 - count, -1)
            yield [s.slice(x, axis, start, start + 1) for start in starts]


@rewrite("split-as-slices", "Split", "spell {ops} with Slice")
def split_as_slices(s: Speller) -> list[Value]:
    """Split → a Slice for each result"""
    axis, count = s.attr("axis") % s.rank(s.x), len(s.op.outputs)
    lengths = s.listed("split", 1) or [math.ceil(s.sizes(s.x, [axis])[0] / count)] * count
    return [s.slice(s.x, axis, *bounds) for bounds in pairwise(accumulate(lengths, initial=0))]


@rewrite("gather-as-slice", "Gather", "spell {ops} with Slice")
def gather_as_slice(s: Speller) -> Value:
    """Gather of one constant index, or of adjacent ones → Slice"""
    tensor, axis = s.graph.constant(s.operand(1)), s.attr("axis") % s.rank(s.x)
    indices = tensor.array().ravel().tolist() if tensor and len(tensor.shape) < 2 else []
    first = indices[0] if indices else 0
    if not indices or indices != [*range(first, first + len(indices))] or first < 0 <= indices[-1]:
        raise does_not_apply("its indices are not one constant run")
    rows = s.slice(s.x, axis, first, indices[-1] + 1 or END)
    return rows if tensor and tensor.shape else s.over_axes("Squeeze", rows, [axis])


@rewrite("gather-nd-as-gather", "GatherND", "spell {ops} with Reshape and Gather")
def gather_nd_as_gather(s: Speller) -> Value:
    """GatherND of constant indices → Gather from the flattened data, or just a Reshape"""
    if s.attr("batch_dims"):
        raise declined("axes", f"{s.op.name} has batch dimensions")
    indices, sizes = s.array(s.operand(1)), s.sizes(s.x)
    indexed, rest = sizes[: indices.shape[-1]], sizes[indices.shape[-1] :]
    flat = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), indexed, mode="wrap")
    if np.array_equal(np.ravel(flat), np.arange(math.prod(indexed))):  # as an attention mask's are
        return s("Reshape", s.x, np.array(s.sizes(s.result), np.int64))
    rows = s.reshape(s.x, [math.prod(indexed), *rest])
    return s("Gather", rows, np.asarray(flat, np.int64))


@rewrite("as-reshape", "Flatten Squeeze Unsqueeze", "spell {ops} with Reshape")
def as_reshape(s: Speller) -> Value:
    """Flatten, Squeeze or Unsqueeze → Reshape"""
    return s("Reshape", s.x, np.array(s.sizes(s.result), np.int64))


@rewrite("expand-depth-to-space", "DepthToSpace SpaceToDepth", "spell {ops} with Transpose")
def depth_to_space(s: Speller) -> Value:
    """DepthToSpace or SpaceToDepth → Transposes of rank 4, between Reshapes"""
    (n, c, h, w), b = s.sizes(s.x), s.attr("blocksize")
    if s.op.kind == "SpaceToDepth":
        sizes = (n, c, h // b, b, w // b, b)
        perm = (0, 1, 3, 5, 2, 4) if s.attr("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    elif s.attr("mode") == "CRD":
        sizes, perm = (n, c // b**2, b, b, h, w), (0, 1, 4, 2, 5, 3)
    else:
        sizes, perm = (n, b, b, c // b**2, h, w), (0, 3, 4, 1, 5, 2)
    return s.reshape(_transpose_in_low_rank(s, s.x, sizes, perm), s.sizes(s.result))


@rewrite("as-2d", "Conv ConvTranspose MaxPool AveragePool", "give {ops} a second axis")
def as_2d(s: Speller) -> Value:
    """A 1-D convolution or pool → a 2-D one of height 1"""
    if s.rank(s.x) != 3 or "output_shape" in s.op.attrs:
        raise does_not_apply("it is not 1-D")
    s.require_one_result()
    x, *weights = s.operands()
    if weights and s.graph.constant(weights[0]):
        weights[0] = s.constant(s.array(weights[0])[:, :, None], x.dtype)
    elif weights:
        weights[0] = s.over_axes("Unsqueeze", weights[0], [2])
    attrs = dict(s.op.attrs)
    for name, neutral in (
        ("kernel_shape", 1),
        ("strides", 1),
        ("dilations", 1),
        ("output_padding", 0),
    ):
        attrs[name] = (neutral, *attrs[name]) if name in attrs else None
    attrs["pads"] = (0, attrs["pads"][0], 0, attrs["pads"][1]) if "pads" in attrs else None
    result = s(s.op.kind, s.over_axes("Unsqueeze", x, [2]), *weights, **attrs)
    return s.over_axes("Squeeze", result, [2])
