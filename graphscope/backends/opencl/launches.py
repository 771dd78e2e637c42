"""From an op and the shapes that reach it to launches of the kernels in kernels.cl.

A kernel trusts its arguments, so shapes that do not fit raise ValueError here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from graphscope.backends.opencl.driver import Buffer, Driver
from graphscope.backends.opencl.limits import ARITHMETIC, MAX_AXES, MAX_ELEMENTS, is_view, too_large
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import format_shape
from graphscope.ops.kernels.windows import Axis, window_axes
from graphscope.ops.operands import clip_bounds, setting
from graphscope.ops.runtime.interpret import run_op
from graphscope.ops.schema import effective_attribute

Sizes = tuple[int, ...]
# In the order of the enums in kernels.cl.
_UNARY = ("Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
_BINARY = ("Add", "Div", "Max", "Min", "Mul", "PRelu", "Sub")
_LANES = 8  # the positions, and at most the filters, that one work-item of a convolution computes


class Launch:
    """One op of an island. Calling it queues the op's kernels, and gives the result's buffer."""

    def __init__(self, driver: Driver, graph: Graph, op: Op, mappable: bool) -> None:
        self.driver, self.graph, self.op, self._mappable = driver, graph, op, mappable
        self._function = _view if is_view(op) else _FUNCTIONS[op.kind]

    def __call__(self, *operands: Any) -> Buffer:
        return self._function(self, *operands)

    def attr(self, name: str) -> Any:
        return effective_attribute(self.graph, self.op, name)

    def result(self, shape: Sequence[int]) -> Buffer:
        return self.driver.allocate(tuple(shape), self._mappable)

    def fill(self, shape: Sequence[int], kernel: str, *arguments: Any) -> Buffer:
        """A result, of which each work-item computes one element."""
        y = self.result(shape)
        self.driver.launch(kernel, y.size, y, *arguments)
        return y


def _view(at: Launch, x: Buffer) -> Buffer:
    """numpy works the shape out, on an array that takes no memory."""
    hollow = np.broadcast_to(np.float32(0), x.shape)
    if at.op.kind == "Reshape":
        sizes = setting(at.graph, at.op, "shape", 1) or []
        if not at.op.attr("allowzero"):
            _expect(0 not in sizes[len(x.shape) :], "a 0 in the shape has no axis to copy", x)
            sizes = [size or x.shape[n] for n, size in enumerate(sizes)]
        return Buffer(x.memory, hollow.reshape(sizes).shape)
    if at.op.domain:  # Map and Unmap
        return x
    constants = (value and at.graph.constant(value) for value in at.op.operands[1:])
    settings = [tensor.array() if tensor else None for tensor in constants]
    return Buffer(x.memory, run_op(at.graph, at.op, [hollow, *settings])[0].shape)


def _unary(at: Launch, x: Buffer) -> Buffer:
    kind = at.op.kind
    a, b = clip_bounds(at.graph, at.op) if kind == "Clip" else (at.attr("alpha"), at.attr("beta"))
    return at.fill(x.shape, "unary", x, _UNARY.index(kind), float(a or 0), float(b or 0))


def _arithmetic(at: Launch, a: Buffer, *others: Buffer) -> Buffer:
    code = _BINARY.index("Add" if at.op.kind == "Sum" else at.op.kind)
    for b in others:
        shape = np.broadcast_shapes(a.shape, b.shape)
        walk = _walk(shape, _strides(a.shape, shape), _strides(b.shape, shape))
        a = at.fill(shape, "binary", a, b, code, *walk)
    return a


def _transpose(at: Launch, x: Buffer) -> Buffer:
    axes = range(len(x.shape))
    perm = at.op.attr("perm") or axes[::-1]
    _expect(sorted(perm) == list(axes), "perm must name each axis once", x)
    shape, strides = [x.shape[n] for n in perm], _strides(x.shape, x.shape)
    return at.fill(shape, "transpose", x, *_walk(shape, [strides[n] for n in perm]))


def _strides(shape: Sizes, broadcast: Sizes) -> list[int]:
    steps = [0 if size == 1 else math.prod(shape[n + 1 :]) for n, size in enumerate(shape)]
    return [0] * (len(broadcast) - len(shape)) + steps


def _walk(shape: Sequence[int], *strides: Sequence[int]) -> list[Any]:
    """A rank, the sizes and each operand's strides, innermost first.

    An axis costs a division, so those that every operand walks as one are joined.
    """
    axes: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size != 1:
            axes.append([size, *steps])
    _expect(len(axes) <= MAX_AXES, f"there are more than {MAX_AXES} axes")
    spare = [[1] * (1 + len(strides))] * (MAX_AXES - len(axes))
    return [len(axes), *map(list, zip(*axes, *spare, strict=True))]


def _concat(at: Launch, *parts: Buffer) -> Buffer:
    first = parts[0].shape
    axis = normalize_axis_index(at.attr("axis"), len(first))
    others = {(len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    _expect(len(others) == 1, f"the parts may differ only on axis {axis}", *parts)
    y = at.result((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]))
    start, stride = 0, math.prod(y.shape[axis:])
    for part in parts:
        length = math.prod(part.shape[axis:])
        at.driver.launch("place", part.size, y, part, length, stride, start)
        start += length
    return y


def _softmax(at: Launch, x: Buffer) -> Buffer:
    axis = normalize_axis_index(at.attr("axis"), len(x.shape))
    end = axis + 1 if (at.graph.opset() or 0) >= 13 else len(x.shape)  # it used to flatten
    length, stride = math.prod(x.shape[axis:end]), math.prod(x.shape[end:])
    y = at.result(x.shape)
    at.driver.launch("softmax", y.size and y.size // length, y, x, length, stride)
    return y


def _batch_norm(at: Launch, x: Buffer, *statistics: Buffer) -> Buffer:
    channels = math.prod(x.shape[1:2])
    fit = [each.shape for each in statistics] == [(channels,)] * 4
    _expect(fit, "each statistic needs one number for each channel", x, *statistics)
    area = math.prod(x.shape[2:])
    return at.fill(x.shape, "batch_norm", x, *statistics, channels, area, float(at.attr("epsilon")))


def _gemm(at: Launch, a: Buffer, b: Buffer, c: Buffer | None = None) -> Buffer:
    _expect(len(a.shape) == len(b.shape) == 2, "both operands must be matrices", a, b)
    turn_a, turn_b = (slice(None, None, -1 if at.attr(f"trans{n}") else 1) for n in "AB")
    (rows, depth), (b_depth, columns) = a.shape[turn_a], b.shape[turn_b]
    _expect(depth == b_depth, "the inner sizes differ", a, b)
    shape, c_shape = (rows, columns), c.shape if c else ()
    _expect(np.broadcast_shapes(shape, c_shape) == shape, "C is larger than the product")
    steps = [_strides(a.shape, shape)[turn_a], _strides(b.shape, shape)[turn_b]]
    steps.append(_strides(c_shape, shape))
    alpha, beta = float(at.attr("alpha")), float(at.attr("beta"))
    return at.fill(shape, "gemm", a, b, c if beta else None, *steps, columns, depth, alpha, beta)


def _conv(at: Launch, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    _expect(len(x.shape) == len(w.shape) == 4, "the input and weights need four axes", x, w)
    groups, (filters, depth), kernel = at.attr("group"), w.shape[:2], w.shape[2:]
    fit = groups > 0 and x.shape[1] == depth * groups and filters % groups == 0
    _expect(fit, f"the channels do not fit the weights with group {groups}", x, w)
    _expect(tuple(at.op.attr("kernel_shape") or kernel) == kernel, "kernel_shape is wrong", w)
    _expect(bias is None or bias.shape == (filters,), "the bias needs one number for each filter")
    axes = _axes(at, x, kernel)
    y = at.result((x.shape[0], filters, *(axis.windows for axis in axes)))
    each = filters // groups
    name, tile = ("conv_wide", _LANES) if each > 2 else ("conv_narrow", 1)
    items = x.shape[0] * groups * -(-each // tile) * -(-math.prod(y.shape[2:]) // _LANES)
    at.driver.launch(name, items, y, x, w, bias, groups, each, depth, *map(_packed, axes))
    return y


def _pool(at: Launch, x: Buffer) -> Buffer:
    axes = _axes(at, x, at.attr("kernel_shape"))
    shape = (*x.shape[:2], *(axis.windows for axis in axes))
    modes = at.op.kind == "MaxPool", bool(at.attr("count_include_pad"))
    return at.fill(shape, "pool", x, *modes, *map(_packed, axes))


def _global_pool(at: Launch, x: Buffer) -> Buffer:
    shape = (*x.shape[:2], *(1 for _ in x.shape[2:]))
    return at.fill(shape, "global_pool", x, at.op.kind == "GlobalMaxPool", math.prod(x.shape[2:]))


def _axes(at: Launch, x: Buffer, kernel: Sequence[int]) -> list[Axis]:
    _expect(len(x.shape) == 4, "the input needs four axes", x)
    strides, dilations, pads = map(at.op.attr, ("strides", "dilations", "pads"))
    ceil_mode = at.op.attr("ceil_mode", 0)
    axes = window_axes(
        x.shape[2:], kernel, strides, dilations, pads, at.attr("auto_pad"), ceil_mode
    )
    _expect(all(axis.windows for axis in axes), "the window does not fit the input", x)
    reach = max(axis.before + axis.size + axis.after for axis in axes)
    _expect(reach <= MAX_ELEMENTS, f"opencl {too_large(reach)}")
    return axes


def _packed(axis: Axis) -> list[int]:
    """As `unpack` reads it."""
    steps = [axis.stride, axis.dilation, axis.before, axis.after]
    return [axis.size, axis.kernel, *steps, axis.windows, 0]


def _expect(holds: bool, fault: str, *given: Buffer) -> None:
    if not holds:
        shapes = " and ".join(format_shape(each.shape) for each in given)
        raise ValueError(f"{fault} (given {shapes})" if given else fault)


_FUNCTIONS: dict[str, Callable[..., Buffer]] = {
    **dict.fromkeys(_UNARY, _unary),
    **dict.fromkeys(ARITHMETIC, _arithmetic),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), _global_pool),
    "BatchNormalization": _batch_norm,
    "Concat": _concat,
    "Conv": _conv,
    "Gemm": _gemm,
    "Softmax": _softmax,
    "Transpose": _transpose,
}
