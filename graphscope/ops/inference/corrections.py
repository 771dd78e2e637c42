"""Corrections to the sizes that onnx infers but that runtimes do not produce.

Folding a Shape op would bake a wrong size in. Each correction takes the op, its first operand's
shape, its constant operands and the shape that onnx inferred.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array, Dim, Shape, Type
from graphscope.ops.folding.disagreements import is_backward_slice_to_max
from graphscope.ops.kernels.windows import window_axes

_Constants = Mapping[int, Array]  # by operand position


def correct_result_types(
    op: Op, operands: Sequence[Type], data: _Constants, results: list[Type]
) -> list[Type]:
    """Return onnx's inferred `results`, with any shape that it is known to get wrong corrected."""
    correct = _CORRECTIONS.get(op.qualified_kind)
    if correct is None or not results or operands[0].shape is None or results[0].shape is None:
        return results
    shape = correct(op, operands[0].shape, data, results[0].shape)
    return [Type(result.dtype, shape) for result in results]


def _correct_pool(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Recompute a pool's spatial sizes.

    Before opset 22, onnx counts a last window that starts in the padding.
    """
    sizes, auto_pad = x[2:], op.attr("auto_pad", "NOTSET")
    axes = window_axes(
        [size if isinstance(size, int) else 1 << 30 for size in sizes],
        op.attr("kernel_shape"),
        op.attr("strides"),
        op.attr("dilations"),
        op.attr("pads"),
        auto_pad,
        op.attr("ceil_mode", 0),
    )
    dims: list[Dim] = []
    for size, axis in zip(sizes, axes, strict=True):
        # Runtimes disagree on a window that is larger than its input, and on dilated SAME padding.
        fits = axis.before + axis.size + axis.after > (axis.kernel - 1) * axis.dilation
        fits |= bool(op.attr("ceil_mode")) and axis.windows == 1  # all round this one up
        agreed = fits and not (auto_pad.startswith("SAME") and axis.dilation > 1)
        dims.append(axis.windows if isinstance(size, int) and agreed else None)
    return (*inferred[:2], *dims)


def _correct_squeeze(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape | None:
    """Recompute a Squeeze's shape from its axes.

    Before opset 11, onnx takes the axes to be sorted. An empty list is read in two ways.
    """
    axes = data[1].tolist() if 1 in data else op.attr("axes")
    if axes is None or not x:
        return inferred
    gone = {axis % len(x) for axis in np.ravel(axes).tolist()}
    return tuple(dim for n, dim in enumerate(x) if n not in gone) if gone else None


def _correct_conv_transpose(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Apply `output_shape`; with SAME padding, keep only the sizes that are input × stride."""
    if wanted := op.attr("output_shape"):
        return (*inferred[:2], *wanted[2 - len(x) :])
    if op.attr("auto_pad", "").startswith("SAME"):
        strides = op.attr("strides") or (1,) * len(x)
        steps = zip(x[2:], strides, inferred[2:], strict=False)
        agreed = (b if isinstance(a, int) and a * stride == b else None for a, stride, b in steps)
        return (*inferred[:2], *agreed)
    return inferred


def _correct_resize(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Recompute a Resize's sizes from its scales, leaving unknown those that rounding decides.

    10 × 0.7 is 7 in float32, and just under it in float64.
    """
    axes = [axis % len(x) for axis in op.attr("axes") or range(len(x))]
    scales = op.attr("scales") or data.get(1 if len(op.inputs) == 2 else 2)
    if scales is None or len(scales) != len(axes):
        return inferred
    dims = list(inferred)
    for axis, scale in zip(axes, scales, strict=True):
        size = x[axis]
        if op.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
            dims[axis] = None  # only some runtimes scale the region rather than the whole
        elif isinstance(size, int):
            narrow = int(np.float32(size) * np.float32(scale))
            dims[axis] = narrow if narrow == int(size * float(scale)) else None
        else:
            dims[axis] = size if scale == 1 else None
    return tuple(dims)


def _correct_unsqueeze(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape | None:
    """Discard a shape of the wrong rank. Before opset 11, onnx passes over negative axes."""
    return inferred if len(inferred) == len(x) + len(op.attr("axes", inferred[len(x) :])) else None


def _correct_einsum(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Keep only the static sizes other than 1 in an Einsum of several operands.

    onnx takes a label's size from its first operand, where it may be a 1 that broadcasts.
    """
    certain = (dim if isinstance(dim, int) and dim != 1 else None for dim in inferred)
    return tuple(certain) if len(op.inputs) > 1 else inferred


def _correct_slice(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Make the sizes unknown for a backward Slice that ends at the largest integer."""
    return (None,) * len(x) if is_backward_slice_to_max(data) else inferred


def _correct_non_zero(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape:
    """Make the sizes unknown for NonZero of a scalar, on which runtimes disagree."""
    return inferred if x else (None, None)


def _correct_split_to_sequence(op: Op, x: Shape, data: _Constants, inferred: Shape) -> Shape | None:
    """Discard the shape if there is a `split` operand and `keepdims` is 0.

    ONNX Runtime heeds `keepdims` beside a scalar `split`, and onnx does not.
    """
    return None if len(op.inputs) > 1 and not op.attr("keepdims", 1) else inferred


_CORRECTIONS: dict[str, Callable[[Op, Shape, _Constants, Shape], Shape | None]] = {
    "AveragePool": _correct_pool,
    "ConvTranspose": _correct_conv_transpose,
    "Einsum": _correct_einsum,
    "LpPool": _correct_pool,
    "MaxPool": _correct_pool,
    "NonZero": _correct_non_zero,
    "Resize": _correct_resize,
    "Slice": _correct_slice,
    "SplitToSequence": _correct_split_to_sequence,
    "Squeeze": _correct_squeeze,
    "Unsqueeze": _correct_unsqueeze,
    "Upsample": _correct_resize,
}
