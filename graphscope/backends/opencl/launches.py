"""Launches the kernels in kernels.cl for each kind of op.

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
from graphscope.ops.kernels.windows import WindowAxis, window_axes
from graphscope.ops.operands import attr_or_operand, clip_bounds
from graphscope.ops.runtime.interpret import run_op
from graphscope.ops.schema import effective_attribute

Sizes = tuple[int, ...]
# In the order of the enums in kernels.cl.
_UNARY = ("Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
_BINARY = ("Add", "Div", "Max", "Min", "Mul", "PRelu", "Sub")
_LANES = 8  # the positions, and at most the filters, that one work-item of a convolution computes


class OpLauncher:
    """Runs one op of an island: a call queues its kernels, and returns the result's buffer."""

    def __init__(self, driver: Driver, graph: Graph, op: Op, mappable: bool) -> None:
        self.driver, self.graph, self.op, self._mappable = driver, graph, op, mappable
        self._function = _view if is_view(op) else _FUNCTIONS[op.kind]

    def __call__(self, *operands: Any) -> Buffer:
        return self._function(self, *operands)

    def attr(self, name: str) -> Any:
        """Return an attribute of the op, or its default."""
        return effective_attribute(self.graph, self.op, name)

    def new_result(self, shape: Sequence[int]) -> Buffer:
        """Allocate a buffer for the op's result."""
        return self.driver.allocate(tuple(shape), self._mappable)

    def fill(self, shape: Sequence[int], kernel: str, *arguments: Any) -> Buffer:
        """Allocate the result, and launch a kernel with one work-item for each of its elements."""
        y = self.new_result(shape)
        self.driver.launch(kernel, y.size, y, *arguments)
        return y


def _view(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Return the operand's memory under the result's shape, without launching a kernel.

    numpy works the shape out, on an array that takes no memory.
    """
    dummy = np.broadcast_to(np.float32(0), x.shape)
    if ctx.op.kind == "Reshape":
        sizes = attr_or_operand(ctx.graph, ctx.op, "shape", 1) or []
        if not ctx.op.attr("allowzero"):
            _expect(0 not in sizes[len(x.shape) :], "a 0 in the shape has no axis to copy", x)
            sizes = [size or x.shape[n] for n, size in enumerate(sizes)]
        return Buffer(x.memory, dummy.reshape(sizes).shape)
    if ctx.op.domain:  # Map and Unmap
        return x
    constants = (value and ctx.graph.constant(value) for value in ctx.op.operands[1:])
    params = [tensor.array() if tensor else None for tensor in constants]
    return Buffer(x.memory, run_op(ctx.graph, ctx.op, [dummy, *params])[0].shape)


def _unary(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Launch an elementwise activation."""
    kind = ctx.op.kind
    a, b = clip_bounds(ctx.graph, ctx.op) if kind == "Clip" else map(ctx.attr, ("alpha", "beta"))
    return ctx.fill(x.shape, "unary", x, _UNARY.index(kind), float(a or 0), float(b or 0))


def _arithmetic(ctx: OpLauncher, a: Buffer, *others: Buffer) -> Buffer:
    """Launch a broadcasting binary op once for each operand after the first."""
    code = _BINARY.index("Add" if ctx.op.kind == "Sum" else ctx.op.kind)
    for b in others:
        shape = np.broadcast_shapes(a.shape, b.shape)
        walk = _index_arguments(shape, _strides(a.shape, shape), _strides(b.shape, shape))
        a = ctx.fill(shape, "binary", a, b, code, *walk)
    return a


def _transpose(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Launch a Transpose."""
    axes = range(len(x.shape))
    perm = ctx.op.attr("perm") or axes[::-1]
    _expect(sorted(perm) == list(axes), "perm must name each axis once", x)
    shape, strides = [x.shape[n] for n in perm], _strides(x.shape, x.shape)
    return ctx.fill(shape, "transpose", x, *_index_arguments(shape, [strides[n] for n in perm]))


def _strides(shape: Sizes, broadcast: Sizes) -> list[int]:
    """Return the strides, in elements, that read `shape` as if broadcast to `broadcast`."""
    steps = [0 if size == 1 else math.prod(shape[n + 1 :]) for n, size in enumerate(shape)]
    return [0] * (len(broadcast) - len(shape)) + steps


def _index_arguments(shape: Sequence[int], *strides: Sequence[int]) -> list[Any]:
    """Return a kernel's indexing arguments: a rank, the sizes and each operand's strides.

    Axes are innermost first. Each costs a division, so those contiguous in every operand are
    joined.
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


def _concat(ctx: OpLauncher, *parts: Buffer) -> Buffer:
    """Launch a Concat, as one copy for each part."""
    first = parts[0].shape
    axis = normalize_axis_index(ctx.attr("axis"), len(first))
    others = {(len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    _expect(len(others) == 1, f"the parts may differ only on axis {axis}", *parts)
    y = ctx.new_result((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]))
    start, stride = 0, math.prod(y.shape[axis:])
    for part in parts:
        length = math.prod(part.shape[axis:])
        ctx.driver.launch("place", part.size, y, part, length, stride, start)
        start += length
    return y


def _softmax(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Launch a Softmax, with one work-item for each row."""
    axis = normalize_axis_index(ctx.attr("axis"), len(x.shape))
    end = axis + 1 if (ctx.graph.opset() or 0) >= 13 else len(x.shape)  # it used to flatten
    length, stride = math.prod(x.shape[axis:end]), math.prod(x.shape[end:])
    y = ctx.new_result(x.shape)
    ctx.driver.launch("softmax", y.size and y.size // length, y, x, length, stride)
    return y


def _batch_norm(ctx: OpLauncher, x: Buffer, *statistics: Buffer) -> Buffer:
    """Launch a BatchNormalization for inference."""
    channels = math.prod(x.shape[1:2])
    fit = [each.shape for each in statistics] == [(channels,)] * 4
    _expect(fit, "each statistic needs one number for each channel", x, *statistics)
    area, epsilon = math.prod(x.shape[2:]), float(ctx.attr("epsilon"))
    return ctx.fill(x.shape, "batch_norm", x, *statistics, channels, area, epsilon)


def _gemm(ctx: OpLauncher, a: Buffer, b: Buffer, c: Buffer | None = None) -> Buffer:
    """Launch a Gemm."""
    _expect(len(a.shape) == len(b.shape) == 2, "both operands must be matrices", a, b)
    order_a, order_b = (slice(None, None, -1 if ctx.attr(f"trans{n}") else 1) for n in "AB")
    (rows, depth), (b_depth, columns) = a.shape[order_a], b.shape[order_b]
    _expect(depth == b_depth, "the inner sizes differ", a, b)
    shape, c_shape = (rows, columns), c.shape if c else ()
    _expect(np.broadcast_shapes(shape, c_shape) == shape, "C is larger than the product")
    steps = [_strides(a.shape, shape)[order_a], _strides(b.shape, shape)[order_b]]
    steps.append(_strides(c_shape, shape))
    alpha, beta = float(ctx.attr("alpha")), float(ctx.attr("beta"))
    return ctx.fill(shape, "gemm", a, b, c if beta else None, *steps, columns, depth, alpha, beta)


def _conv(ctx: OpLauncher, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    """Launch a 2-D Conv, with the kernel that suits its number of filters per group."""
    _expect(len(x.shape) == len(w.shape) == 4, "the input and weights need four axes", x, w)
    groups, (filters, depth), kernel = ctx.attr("group"), w.shape[:2], w.shape[2:]
    fit = groups > 0 and x.shape[1] == depth * groups and filters % groups == 0
    _expect(fit, f"the channels do not fit the weights with group {groups}", x, w)
    _expect(tuple(ctx.op.attr("kernel_shape") or kernel) == kernel, "kernel_shape is wrong", w)
    _expect(bias is None or bias.shape == (filters,), "the bias needs one number for each filter")
    axes = _spatial_axes(ctx, x, kernel)
    y = ctx.new_result((x.shape[0], filters, *(axis.windows for axis in axes)))
    each = filters // groups
    name, tile = ("conv_wide", _LANES) if each > 2 else ("conv_narrow", 1)
    items = x.shape[0] * groups * -(-each // tile) * -(-math.prod(y.shape[2:]) // _LANES)
    ctx.driver.launch(name, items, y, x, w, bias, groups, each, depth, *map(_pack_axis, axes))
    return y


def _pool(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Launch a 2-D MaxPool or AveragePool."""
    axes = _spatial_axes(ctx, x, ctx.attr("kernel_shape"))
    shape = (*x.shape[:2], *(axis.windows for axis in axes))
    modes = ctx.op.kind == "MaxPool", bool(ctx.attr("count_include_pad"))
    return ctx.fill(shape, "pool", x, *modes, *map(_pack_axis, axes))


def _global_pool(ctx: OpLauncher, x: Buffer) -> Buffer:
    """Launch a GlobalMaxPool or GlobalAveragePool."""
    shape = (*x.shape[:2], *(1 for _ in x.shape[2:]))
    return ctx.fill(shape, "global_pool", x, ctx.op.kind == "GlobalMaxPool", math.prod(x.shape[2:]))


def _spatial_axes(ctx: OpLauncher, x: Buffer, kernel: Sequence[int]) -> list[WindowAxis]:
    """Return the window geometry of a Conv or pool along each of its two spatial axes."""
    _expect(len(x.shape) == 4, "the input needs four axes", x)
    strides, dilations, pads = map(ctx.op.attr, ("strides", "dilations", "pads"))
    auto_pad, ceil_mode = ctx.attr("auto_pad"), ctx.op.attr("ceil_mode", 0)
    axes = window_axes(x.shape[2:], kernel, strides, dilations, pads, auto_pad, ceil_mode)
    _expect(all(axis.windows for axis in axes), "the window does not fit the input", x)
    reach = max(axis.before + axis.size + axis.after for axis in axes)
    _expect(reach <= MAX_ELEMENTS, f"opencl {too_large(reach)}")
    return axes


def _pack_axis(axis: WindowAxis) -> list[int]:
    """Pack an axis's window geometry into the int8 vector that `unpack` in kernels.cl reads."""
    steps = [axis.stride, axis.dilation, axis.before, axis.after]
    return [axis.size, axis.kernel, *steps, axis.windows, 0]


def _expect(holds: bool, fault: str, *given: Buffer) -> None:
    """Raise ValueError with `fault` and the given buffers' shapes, unless the condition holds."""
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
