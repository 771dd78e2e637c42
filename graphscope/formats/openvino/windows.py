"""Converters for OpenVINO's convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.attributes import XmlAttributes
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.rearrange import reshape_lazily
from graphscope.formats.openvino.shapes import known_dims, rank
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, shapes_agree, static_shape
from graphscope.ops.kernels.windows import split_padding, window_axes


@dataclass(frozen=True)
class SlidingWindow:
    """The kernel, strides, dilations and pads of a convolution or pool, for each spatial axis."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]
    same: str = ""  # ONNX's auto_pad, if the pads follow from the sizes

    @classmethod
    def parse(cls, p: XmlAttributes, kernel: Sequence[int] = ()) -> SlidingWindow:
        """Read a window from a layer's attributes. `kernel` is given where the weights fix it."""

        def per_axis(
            name: str, stem: str, default: list[int] | None, axes: str = "yx"
        ) -> list[int]:
            if "kernel_x" not in p:
                return p.integers(name, default)
            defaults = default or (None, None)  # version 2 names each side
            return [p.integer(f"{stem}_{axis}", n) for axis, n in zip(axes, defaults, strict=True)]

        kernel = list(kernel) or per_axis("kernel", "kernel", None)
        ones, zeros = [1] * len(kernel), [0] * len(kernel)
        strides = per_axis("strides", "stride", ones)
        dilations = per_axis("dilations", "dilation", ones)
        before = per_axis("pads_begin", "pad", zeros)
        after = per_axis("pads_end", "pad", before, "br")
        mode = p.choice("auto_pad", "explicit notset valid same_upper same_lower auto", "explicit")
        if mode not in ("explicit", "notset"):
            before = after = zeros
        if len({*map(len, (kernel, strides, dilations, before, after))}) > 1:
            raise ValueError("its kernel, strides, dilations and pads differ in length")
        if min(*kernel, *strides, *dilations) < 1:
            raise ValueError("its kernel, strides and dilations must be at least 1")
        if min(*before, *after) < 0:
            raise Opaque("its pads are negative")
        same = {"auto": "SAME_UPPER", "same_upper": "SAME_UPPER", "same_lower": "SAME_LOWER"}
        return cls(kernel, strides, dilations, before, after, same.get(mode, ""))

    @property
    def spans(self) -> list[int]:
        """The extent of the kernel along each axis, once dilated."""
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def resolve_pads(self, x: Value) -> SlidingWindow:
        """Return the window with SAME padding made explicit, after checking it against its input.

        SAME stays where a dynamic size can change the pads and all runtimes agree on it.
        """
        if rank(x) != len(self.kernel) + 2:
            raise ValueError(f"its kernel {self.kernel} does not fit an input of rank {rank(x)}")
        pairs = list(zip(self.spans, self.strides, strict=True))
        known = static_shape(_spatial_dims(x))
        if all(1 in pair for pair in pairs):
            known = (1,) * len(pairs)
        elif max(self.dilations) == 1 and all(span >= stride for span, stride in pairs):
            known = None
        if not self.same or known is None:
            return self
        axes = window_axes(known, self.kernel, self.strides, self.dilations, None, self.same)
        before, after = [axis.before for axis in axes], [axis.after for axis in axes]
        return replace(self, before=before, after=after, same="")

    def attrs(self, padded: bool = True) -> dict[str, Any]:
        """Return the window as ONNX attributes, leaving out the padding unless `padded`."""
        pads = {"auto_pad": self.same} if self.same else {"pads": self.before + self.after}
        dilations = self.dilations if max(self.dilations) > 1 else None
        fixed = {"kernel_shape": self.kernel, "strides": self.strides, "dilations": dilations}
        return {**fixed, **(pads if padded else {})}

    def with_ceil_padding(self, rounding: str) -> SlidingWindow:
        """Pad each axis's end, so that rounding down finds the windows that `rounding` does."""
        after = [pad + stride - 1 for pad, stride in zip(self.after, self.strides, strict=True)]
        if rounding == "ceil_torch":
            after = [min(pad, span - 1) for pad, span in zip(after, self.spans, strict=True)]
        return replace(self, after=after)

    def output_sizes(self, known: Sequence[int], rounding: str) -> tuple[int, ...]:
        """Return the number of windows along each axis of an input with the sizes `known`."""
        pads, ceil = self.before + self.after, rounding != "floor"
        axes = window_axes(known, self.kernel, self.strides, self.dilations, pads, "NOTSET", ceil)
        if rounding != "ceil":
            return tuple(axis.windows for axis in axes)
        pairs = zip(axes, self.spans, strict=True)
        return tuple(1 - (span - a.size - a.before - a.after) // a.stride for a, span in pairs)


def _spatial_dims(x: Value) -> Shape:
    return (x.shape or ())[2:]


def _read_filters(layer: OvLayer, grouped: bool) -> tuple[Value, int, SlidingWindow]:
    """Return a convolution's weights in ONNX's layout, its number of groups, and its window.

    OpenVINO gives the groups an axis of their own.
    """
    weights = layer.values[1]
    shape = known_dims(weights.shape)
    if len(shape) < 3 + grouped:
        raise ValueError(f"its weights have rank {len(shape)}")
    if grouped:
        weights = reshape_lazily(layer.net, weights, [shape[0] * shape[1], *shape[2:]])
    window = SlidingWindow.parse(layer.attrs, shape[2 + grouped :])
    return weights, shape[0] if grouped else 1, window


def convert_convolution(layer: OvLayer, grouped: bool = False) -> Value:
    x, _ = layer.inputs(2)
    weights, group, window = _read_filters(layer, grouped)
    return layer.net.op("Conv", x, weights, group=group, **window.resolve_pads(x).attrs())


def convert_backprop(layer: OvLayer, grouped: bool = False) -> Value:
    """Convert ConvolutionBackpropData, grouped or not, to ConvTranspose."""
    x, _, *stated = layer.inputs(2, 3)
    weights, group, window = _read_filters(layer, grouped)
    extra = layer.attrs.integers("output_padding", [0] * len(window.kernel))
    wanted = layer.input_ints(2, lambda: known_dims(layer.out_shape[2:])) if stated else None
    # SAME puts the odd pixel on the other side than in a convolution, or in legacy IR.
    return _deconvolve(layer.net, [x, weights], group, window, extra, wanted, mirrored=True)


def _deconvolve(
    net: NetBuilder,
    operands: Sequence[Value | None],
    group: int,
    window: SlidingWindow,
    extra: Sequence[int],
    wanted: Sequence[int] | None,
    mirrored: bool = False,
) -> Value:
    """Add a ConvTranspose with the output padding `extra`, and a Pad if that exceeds the stride.

    A `wanted` output size decides the pads at the end, and with SAME those at the start too.
    """
    x, before = operands[0], window.before
    assert x is not None
    ends = [after - more for after, more in zip(window.after, extra, strict=True)]
    if wanted is not None:
        axes = zip(known_dims(_spatial_dims(x)), window.strides, window.spans, wanted, strict=True)
        excess = [(size - 1) * stride + span - want for size, stride, span, want in axes]
        if window.same:
            totals = (max(0, each + more) for each, more in zip(excess, extra, strict=True))
            before = [split_padding(total, window.same)[mirrored] for total in totals]
        ends = [each - start for each, start in zip(excess, before, strict=True)]
    window = replace(window, before=before, after=[max(0, end) for end in ends], same="")
    extra = [max(0, -end) for end in ends]
    if all(more < stride for more, stride in zip(extra, window.strides, strict=True)):
        attrs = window.attrs() | {"output_padding": extra if any(extra) else None}
        return net.op("ConvTranspose", *operands, group=group, **attrs)
    if any(operands[2:]):
        raise Opaque("its output is larger than its windows reach")
    y = net.op("ConvTranspose", *operands, group=group, **window.attrs())
    return net.op("Pad", y, [*[0] * (len(extra) + 4), *extra])


def convert_legacy_convolution(layer: OvLayer, transposed: bool = False) -> Value:
    p, (x, *_) = layer.attrs, layer.inputs(1, 3)
    window, group, out = SlidingWindow.parse(p), p.integer("group", 1), p.integer("output")
    padded, channels = window.resolve_pads(x), known_dims(x.shape)[1]
    if min(group, out) < 1 or out % group or channels % group:
        raise ValueError(f"{group} groups do not divide {channels} channels into {out}")
    sides = (channels, out // group) if transposed else (out, channels // group)
    weights = layer.blob("weights", 1, [*sides, *window.kernel])
    operands = [x, weights, layer.optional_blob("biases", 2, [out])]
    if not transposed:
        return layer.net.op("Conv", *operands, group=group, **padded.attrs())
    no_extra, stated = [0] * len(window.kernel), layer.node.inputs[0].shape
    # The layer states no output padding, so the port decides.
    wanted = known_dims(layer.out_shape[2:]) if x.shape == stated else None
    return _deconvolve(layer.net, operands, group, window, no_extra, wanted)


def convert_pool(layer: OvLayer, kind: str) -> list[Value]:
    """Convert a pool to the ONNX op `kind`, with a MaxPool's indices if they are used."""
    p, net, x = layer.attrs, layer.net, layer.x
    window = SlidingWindow.parse(p).resolve_pads(x)
    rounding = _rounding_mode(layer, window)
    counts_pads = kind == "AveragePool" and not p.flag("exclude_pad")
    is_padded = any(window.before + window.after)
    if counts_pads and is_padded and rounding != "floor" and not layer.is_legacy:
        # Today's plugin counts the overhang too.
        window, rounding = window.with_ceil_padding(rounding), "floor"
    # With `ceil`, OpenVINO keeps a last window that starts past the input. ONNX drops it.
    slack = [stride - 1 if rounding == "ceil" else 0 for stride in window.strides]
    axes = zip(window.spans, window.before, window.after, slack, strict=True)
    if any(max(before, after + more) >= span for span, before, after, more in axes):
        if layer.used_outputs > 1 or rounding == "ceil_torch":
            raise Opaque("one of its windows may hold nothing but padding")
        return [_padded_pool(net, kind, x, window, slack, counts_pads)]
    attrs = {"ceil_mode": rounding != "floor", "count_include_pad": counts_pads or None}
    y, *indices = net.ops(kind, max(1, layer.used_outputs), x, **window.attrs(), **attrs)
    if indices and (axis := p.integer("axis", 0)):
        count = net.op("ReduceProd", net.op("Shape", x, start=axis))
        indices = [net.op("Mod", indices[0], count)]
    indices = [lower.cast(net, i, layer.dtype_attr("index_element_type", "i64")) for i in indices]
    return [y, *indices]


def _rounding_mode(layer: OvLayer, window: SlidingWindow) -> str:
    """Return how a pool rounds its output size: "floor", "ceil" or "ceil_torch".

    `ceil_torch` is ONNX's rounding up, and Caffe's. Legacy plugins went by the output port.
    """
    default = "ceil" if layer.is_legacy else "floor"
    stated = layer.attrs.choice("rounding_type", "floor ceil ceil_torch", default)
    if layer.attrs.text("auto_pad", "").lower().startswith("same"):
        return "floor"
    if not layer.is_legacy:
        return stated
    modes = ["floor", "ceil_torch"] if stated == "floor" else ["ceil_torch", "floor"]
    known = known_dims(layer.node.inputs[0].shape[2:])
    fitting = (m for m in [*modes, "ceil"] if window.output_sizes(known, m) == layer.out_shape[2:])
    return next(fitting, modes[0])


def _padded_pool(
    net: NetBuilder,
    kind: str,
    x: Value,
    window: SlidingWindow,
    slack: Sequence[int],
    counts_pads: bool,
) -> Value:
    """Pool an explicitly padded input, for windows that may hold nothing but padding.

    Such a window gives the lowest number, or an average of 0.
    """

    def pooled(data: Value, inside: float, outside: float) -> Value:
        data = net.op("Pad", data, [0, 0, *window.before, 0, 0, *window.after], inside)
        data = net.op("Pad", data, [*[0] * (len(slack) + 4), *slack], outside)
        return net.op(kind, data, **window.attrs(padded=False))

    if kind == "MaxPool":
        limits = (np.iinfo if "int" in str(x.dtype) else np.finfo)(x.dtype or "float32")
        return pooled(x, *[np.array(limits.min).item()] * 2)
    share = pooled(net.op("Expand", np.ones((), x.dtype), net.op("Shape", x)), int(counts_pads), 0)
    return net.op("Div", pooled(x, 0, 0), net.op("Max", share, 1e-30))


def convert_legacy_pool(layer: OvLayer) -> list[Value]:
    method = layer.attrs.choice("pool_method", "max avg", "max")
    return convert_pool(layer, "MaxPool" if method == "max" else "AveragePool")


def convert_adaptive_average(layer: OvLayer) -> Value:
    """Convert AdaptiveAvgPool to a global pool, or to an averaging matrix for each axis."""
    x, wanted = layer.inputs(2)[0], layer.input_ints(1, lambda: known_dims(layer.out_shape[2:]))
    if not shapes_agree(tuple(wanted), layer.out_shape[2:]):
        raise ValueError(f"its port does not have the sizes {wanted}")
    if set(wanted) == {1}:
        return layer.net.op("GlobalAveragePool", x)
    old_sizes = known_dims(_spatial_dims(x))
    for axis, (size, count) in enumerate(zip(old_sizes, wanted, strict=True), 2):
        layer.net.reserve_table(count * size)
        starts, places = np.arange(count)[:, None] * size, np.arange(size)
        inside = (starts // count <= places) & (places < -(-(starts + size) // count))
        shares = (inside / inside.sum(1, keepdims=True)).astype(x.dtype)
        old = "abcde"[: rank(x)]
        equation = f"{old},z{old[axis]}->{old.replace(old[axis], 'z')}"
        x = layer.net.op("Einsum", x, shares, equation=equation)
    return x


LEGACY: dict[str, Converter] = {
    "Convolution": convert_legacy_convolution,
    "Deconvolution": partial(convert_legacy_convolution, transposed=True),
    "Pooling": convert_legacy_pool,
}
CURRENT: dict[str, Converter] = {
    "AvgPool": partial(convert_pool, kind="AveragePool"),
    "Convolution": convert_convolution,
    "ConvolutionBackpropData": convert_backprop,
    "GroupConvolution": partial(convert_convolution, grouped=True),
    "GroupConvolutionBackpropData": partial(convert_backprop, grouped=True),
    "MaxPool": partial(convert_pool, kind="MaxPool"),
    "AdaptiveAvgPool": convert_adaptive_average,
}
