"""The sizes of an op's results as formulas, for the ops that make new dynamic dimensions.

A rule takes the op, its operands' shapes and their data. It may assume that all are known: one that
meets an unknown says nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, TypeAlias

from graphscope.ir.records import Op
from graphscope.ir.sizes import Formula, Size, is_at_least, larger, smaller
from graphscope.ir.types import Array
from graphscope.ops.inference.symbols import BROADCASTING
from graphscope.ops.own import FUSED_CONV

Sizes: TypeAlias = Sequence[Size | None]
_Shapes: TypeAlias = Sequence[Any]  # each a list of sizes
_Data: TypeAlias = Mapping[int, Array]
_TO_THE_END = (1 << 31) - 1  # and any larger bound of a Slice


def result_sizes(op: Op, shapes: Sequence[Sizes | None], data: _Data) -> list[Sizes]:
    """The sizes of each of an op's results; the last also stands for any further ones."""
    rule = _RULES.get(op.kind) if not op.domain or op.kind == FUSED_CONV else None
    try:
        if op.qualified_kind == "Split":
            return _split(op, shapes, data)
        return [rule(op, shapes, data) if rule else ()]
    except (TypeError, LookupError, ValueError, ZeroDivisionError):  # it met an unknown
        return [()]


def _listed(op: Op, data: _Data, position: int, attribute: str, default: Any = None) -> Any:
    """A list that is an operand in later opsets and an attribute in earlier ones."""
    if attribute not in op.attrs and any(op.inputs[position : position + 1]):
        return data[position].ravel().tolist()
    return op.attr(attribute, default)


def _replaced(shape: Sequence[Any], sizes: Mapping[int, Any]) -> Sizes:
    """A shape with other sizes on some axes, which may be negative."""
    result = list(shape)
    for axis, size in sizes.items():
        result[axis] = size
    return result


def _broadcast(*shapes: Sequence[Any]) -> Sizes:
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return [reduce(_broadcast_sizes, column) for column in columns][::-1]


def _broadcast_sizes(a: Size | None, b: Size | None) -> Size | None:
    """Two sizes that broadcast are equal, unless one is 1. Of two spellings, take the shorter."""
    if a == 1 or b == 1:
        return b if a == 1 else a
    if isinstance(a, Formula) and isinstance(b, Formula):
        return min(a, b, key=lambda size: len(size.text)) if a.names == b.names else larger(a, b)
    return next((size for size in (a, b) if isinstance(size, int)), None)


def _matmul(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    a, b = shapes[0], shapes[3 if op.kind == "QLinearMatMul" else 1]
    return [*_broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[-1:] * (len(b) > 1)]


def _einsum(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    operands, result = op.attr("equation").replace(" ", "").split("->")
    sizes: dict[str, Size | None] = {}
    for letters, shape in zip(operands.split(","), shapes, strict=True):
        for letter, size in zip(letters, shape, strict=True):
            sizes[letter] = _broadcast_sizes(sizes.get(letter, 1), size)
    return [sizes[letter] for letter in result]


def _reshape(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    copies = not op.attr("allowzero")
    target = [shapes[0][n] if d == 0 and copies else d for n, d in enumerate(data[1].tolist())]
    if -1 not in target:
        return target
    is_known = shapes[0] is not None and None not in (*shapes[0], *target)
    rest = math.prod(shapes[0]) // math.prod(d for d in target if d != -1) if is_known else None
    return _replaced(target, {target.index(-1): rest})


def _flatten(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    axis = op.attr("axis", 1)
    return [math.prod(shapes[0][:axis]), math.prod(shapes[0][axis:])]


def _concat(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    axis = op.attr("axis")
    return _replaced(shapes[0], {axis: sum(shape[axis] for shape in shapes)})


def _split(op: Op, shapes: _Shapes, data: _Data) -> list[Sizes]:
    axis, count = op.attr("axis", 0), len(op.outputs)
    if (parts := _listed(op, data, 1, "split")) is None:
        most = (shapes[0][axis] + count - 1) // count
        parts = [*[most] * (count - 1), shapes[0][axis] - most * (count - 1)]
    return [_replaced(shapes[0], {axis: size}) for size in parts]


def _range(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    start, limit, step = (data[n].item() for n in range(3))
    if not isinstance(step, int) or any(isinstance(each, float) for each in (start, limit)):
        return ()
    return [_count(limit - start if step > 0 else start - limit, abs(step))]


def _count(length: Size, step: int) -> Size:
    """How many steps start within a length, which is taken not to be negative."""
    return max(0, count) if isinstance(count := (length + step - 1) // step, int) else count


def _slice(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    starts, ends = _listed(op, data, 1, "starts"), _listed(op, data, 2, "ends")
    axes = _listed(op, data, 3, "axes", range(len(starts)))
    steps = _listed(op, data, 4, "steps", [1] * len(starts))
    bounds = zip(axes, starts, ends, steps, strict=True)
    return _replaced(shapes[0], {axis: _sliced(shapes[0][axis], *rest) for axis, *rest in bounds})


def _sliced(size: Size | None, start: Size | None, end: Size | None, step: int) -> Size | None:
    """The length of a slice of one axis."""
    if size is None or start is None or end is None:
        return None

    def index(bound: Size, lowest: int) -> Size:
        """A bound counted from the front, and held between `lowest` and `size + lowest`."""
        if isinstance(bound, int) and abs(bound) >= _TO_THE_END:
            return size + lowest if bound > 0 else lowest
        if is_at_least(-1, bound):
            return size + bound if isinstance(size, Formula) else larger(size + bound, lowest)
        return smaller(bound, size + lowest)

    if step > 0:  # a small start is taken to lie inside the axis
        first = start if isinstance(start, int) and 0 <= start < _TO_THE_END else index(start, 0)
        return _count(index(end, 0) - first, step)
    return _count(index(start, -1) - index(end, -1), -step)


def _pad(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    x, pads = shapes[0], _listed(op, data, 1, "pads")
    axes = _listed(op, data, 3, "axes", range(len(x)))
    grown = {a: (x[a], pads[n], pads[n + len(axes)]) for n, a in enumerate(axes)}
    return _replaced(x, {a: None if None in each else sum(each) for a, each in grown.items()})


def _resize(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    x, axes = shapes[0], op.attr("axes") or range(len(shapes[0]))
    if any(op.inputs[3:]) and data[3].size:
        stretches = op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
        return _replaced(x, dict(zip(axes, data[3].tolist(), strict=True))) if stretches else ()
    if op.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return ()
    scales = _listed(op, data, 1 if len(op.inputs) == 2 else 2, "scales")
    ratios = {axis: float(s).as_integer_ratio() for axis, s in zip(axes, scales, strict=True)}
    return _replaced(x, {a: x[a] * n // d if d <= 64 else None for a, (n, d) in ratios.items()})


def _window_axes(op: Op, shapes: _Shapes) -> list[tuple[Any, int, int, int, int]]:
    """For each spatial axis: its size, the window's span, the stride, and the two paddings."""
    sizes = shapes[0][2:]
    kernel = op.attr("kernel_shape") or shapes[3 if op.kind == "QLinearConv" else 1][2:]
    strides, dilations = (op.attr(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    pads = op.attr("pads") if op.attr("auto_pad") != "VALID" else None
    pads = pads or [0] * 2 * len(sizes)
    spans = ((length - 1) * gap + 1 for length, gap in zip(kernel, dilations, strict=True))
    return list(zip(sizes, spans, strides, pads, pads[len(sizes) :], strict=False))


def _windows(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    counts = []
    for size, span, stride, before, after in _window_axes(op, shapes):
        if op.attr("auto_pad", "").startswith("SAME"):
            counts.append((size + stride - 1) // stride)
            continue
        room = size + before + after - span
        if op.attr("ceil_mode"):  # but a window may not start in the padding
            room = smaller(room + stride - 1, size + before - 1)
        counts.append(room // stride + 1)
    return [shapes[0][0], None, *counts]


def _conv_transpose(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    axes = _window_axes(op, shapes)
    if op.attr("auto_pad", "").startswith("SAME"):
        return [shapes[0][0], None, *(size * stride for size, _, stride, _, _ in axes)]
    extras = op.attr("output_padding") or [0] * len(axes)
    sizes = (
        (size - 1) * stride + span + extra - before - after
        for (size, span, stride, before, after), extra in zip(axes, extras, strict=True)
    )
    return [shapes[0][0], None, *sizes]


def _depth_and_space(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    (n, c, h, w), block = shapes[0], op.attr("blocksize")
    if op.kind == "DepthToSpace":
        return [n, c // block**2, h * block, w * block]
    return [n, c * block**2, h // block, w // block]


def _tile(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    return [size * count for size, count in zip(shapes[0], data[1].tolist(), strict=True)]


def _top_k(op: Op, shapes: _Shapes, data: _Data) -> Sizes:
    return _replaced(shapes[0], {op.attr("axis", -1): data[1].item()})


_RULES: dict[str, Callable[[Op, _Shapes, _Data], Sizes]] = {
    **dict.fromkeys(BROADCASTING, lambda op, shapes, data: _broadcast(*shapes)),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv", FUSED_CONV), _windows),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _windows),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _depth_and_space),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Concat": _concat,
    "ConstantOfShape": lambda op, shapes, data: data[0].tolist(),
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "Expand": lambda op, shapes, data: _broadcast(shapes[0], data[1].tolist()),
    "Flatten": _flatten,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": _tile,
    "TopK": _top_k,
}
