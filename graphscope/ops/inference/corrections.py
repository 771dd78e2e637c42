"""Where onnx infers a size that the runtimes do not produce. Folding a Shape would bake it in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array, Dim, Shape, Type
from graphscope.ops.folding.disputes import slices_back_to_the_maximum
from graphscope.ops.kernels.windows import window_axes


def corrected(
    op: Op, operands: Sequence[Type], data: Mapping[int, Array], results: list[Type]
) -> list[Type]:
    correct = _CORRECTIONS.get(op.qualified_kind)
    if correct is None or not results or operands[0].shape is None or results[0].shape is None:
        return results
    shape = correct(op, operands[0].shape, data, results[0].shape)
    return [Type(result.dtype, shape) for result in results]


def _pool(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    """Before opset 22, onnx counts a last window that starts in the padding."""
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


def _squeeze(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape | None:
    """Before opset 11, onnx takes the axes to be sorted. An empty list is read in two ways."""
    axes = data[1].tolist() if 1 in data else op.attr("axes")
    if axes is None or not x:
        return inferred
    gone = {axis % len(x) for axis in np.ravel(axes).tolist()}
    return tuple(dim for n, dim in enumerate(x) if n not in gone) if gone else None


def _conv_transpose(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    if wanted := op.attr("output_shape"):
        return (*inferred[:2], *wanted[2 - len(x) :])
    if op.attr("auto_pad", "").startswith("SAME"):
        strides = op.attr("strides") or (1,) * len(x)
        steps = zip(x[2:], strides, inferred[2:], strict=False)
        agreed = (b if isinstance(a, int) and a * stride == b else None for a, stride, b in steps)
        return (*inferred[:2], *agreed)
    return inferred


def _resize(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    """10 × 0.7 is 7 in float32, and just under it in float64: such a size is not certain."""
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


def _unsqueeze(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape | None:
    """Before opset 11, onnx passes over negative axes."""
    return inferred if len(inferred) == len(x) + len(op.attr("axes", inferred[len(x) :])) else None


def _einsum(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    """onnx takes a label's size from its first operand, where it may be a 1 that broadcasts."""
    certain = (dim if isinstance(dim, int) and dim != 1 else None for dim in inferred)
    return tuple(certain) if len(op.inputs) > 1 else inferred


def _slice(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    return (None,) * len(x) if slices_back_to_the_maximum(data) else inferred


def _non_zero(op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape) -> Shape:
    return inferred if x else (None, None)


def _split_to_sequence(
    op: Op, x: Shape, data: Mapping[int, Array], inferred: Shape
) -> Shape | None:
    """ONNX Runtime heeds `keepdims` beside a scalar `split`, and onnx does not."""
    return None if len(op.inputs) > 1 and not op.attr("keepdims", 1) else inferred


_CORRECTIONS: dict[str, Callable[[Op, Shape, Mapping[int, Array], Shape], Shape | None]] = {
    "AveragePool": _pool,
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "LpPool": _pool,
    "MaxPool": _pool,
    "NonZero": _non_zero,
    "Resize": _resize,
    "Slice": _slice,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Upsample": _resize,
}
