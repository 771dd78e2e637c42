"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.constants import reshaped
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.settings import Settings
from graphscope.formats.openvino.shapes import rank, sizes
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, shapes_agree, static_shape
from graphscope.ops.kernels.windows import split_padding, window_axes


@dataclass(frozen=True)
class Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]
    same: str = ""  # ONNX's auto_pad, if the pads follow from the sizes

    @classmethod
    def of(cls, p: Settings, kernel: Sequence[int] = ()) -> Window:
        def listed(name: str, stem: str, default: list[int] | None, sides: str = "yx") -> list[int]:
            if "kernel_x" not in p:
                return p.wholes(name, default)
            usual = default or (None, None)  # version 2 names each side
            return [p.whole(f"{stem}_{side}", n) for side, n in zip(sides, usual, strict=True)]

        kernel = list(kernel) or listed("kernel", "kernel", None)
        ones, zeros = [1] * len(kernel), [0] * len(kernel)
        strides = listed("strides", "stride", ones)
        dilations = listed("dilations", "dilation", ones)
        before = listed("pads_begin", "pad", zeros)
        after = listed("pads_end", "pad", before, "br")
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
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def on(self, x: Value) -> Window:
        """With explicit pads where no size can change them, or where runtimes differ on SAME."""
        if rank(x) != len(self.kernel) + 2:
            raise ValueError(f"its kernel {self.kernel} does not fit an input of rank {rank(x)}")
        pairs, known = list(zip(self.spans, self.strides, strict=True)), static_shape(_spatial(x))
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
        pads = {"auto_pad": self.same} if self.same else {"pads": self.before + self.after}
        dilations = self.dilations if max(self.dilations) > 1 else None
        fixed = {"kernel_shape": self.kernel, "strides": self.strides, "dilations": dilations}
        return {**fixed, **(pads if padded else {})}

    def overhung(self, rounding: str) -> Window:
        """With more padding at the end, so that rounding down finds the same windows."""
        after = [pad + stride - 1 for pad, stride in zip(self.after, self.strides, strict=True)]
        if rounding == "ceil_torch":
            after = [min(pad, span - 1) for pad, span in zip(after, self.spans, strict=True)]
        return replace(self, after=after)

    def counts(self, known: Sequence[int], rounding: str) -> tuple[int, ...]:
        pads, ceil = self.before + self.after, rounding != "floor"
        axes = window_axes(known, self.kernel, self.strides, self.dilations, pads, "NOTSET", ceil)
        if rounding != "ceil":
            return tuple(axis.windows for axis in axes)
        pairs = zip(axes, self.spans, strict=True)
        return tuple(1 - (span - a.size - a.before - a.after) // a.stride for a, span in pairs)


def _spatial(x: Value) -> Shape:
    return (x.shape or ())[2:]


def _filters(layer: Layer, grouped: bool) -> tuple[Value, int, Window]:
    """OpenVINO gives the groups an axis of their own."""
    weights = layer.values[1]
    shape = sizes(weights.shape)
    if len(shape) < 3 + grouped:
        raise ValueError(f"its weights have rank {len(shape)}")
    if grouped:
        weights = reshaped(layer.net, weights, [shape[0] * shape[1], *shape[2:]])
    return weights, shape[0] if grouped else 1, Window.of(layer.p, shape[2 + grouped :])


def convolution(layer: Layer, grouped: bool = False) -> Value:
    x, _ = layer.inputs(2)
    weights, group, window = _filters(layer, grouped)
    return layer.net.op("Conv", x, weights, group=group, **window.on(x).attrs())


def backprop(layer: Layer, grouped: bool = False) -> Value:
    x, _, *stated = layer.inputs(2, 3)
    weights, group, window = _filters(layer, grouped)
    extra = layer.p.wholes("output_padding", [0] * len(window.kernel))
    wanted = layer.ints(2, lambda: sizes(layer.out[2:])) if stated else None
    # SAME puts the odd pixel on the other side than in a convolution, or in legacy IR.
    return _deconvolve(layer.net, [x, weights], group, window, extra, wanted, mirrored=True)


def _deconvolve(
    net: Net,
    operands: Sequence[Value | None],
    group: int,
    window: Window,
    extra: Sequence[int],
    wanted: Sequence[int] | None,
    mirrored: bool = False,
) -> Value:
    """A `wanted` size decides the pads at the end, and with SAME those at the start too."""
    x, before = operands[0], window.before
    assert x is not None
    ends = [after - more for after, more in zip(window.after, extra, strict=True)]
    if wanted is not None:
        axes = zip(sizes(_spatial(x)), window.strides, window.spans, wanted, strict=True)
        spare = [(size - 1) * stride + span - want for size, stride, span, want in axes]
        if window.same:
            totals = (max(0, each + more) for each, more in zip(spare, extra, strict=True))
            before = [split_padding(total, window.same)[mirrored] for total in totals]
        ends = [each - start for each, start in zip(spare, before, strict=True)]
    window = replace(window, before=before, after=[max(0, end) for end in ends], same="")
    extra = [max(0, -end) for end in ends]
    if all(more < stride for more, stride in zip(extra, window.strides, strict=True)):
        attrs = window.attrs() | {"output_padding": extra if any(extra) else None}
        return net.op("ConvTranspose", *operands, group=group, **attrs)
    if any(operands[2:]):
        raise Opaque("its output is larger than its windows reach")
    y = net.op("ConvTranspose", *operands, group=group, **window.attrs())
    return net.op("Pad", y, [*[0] * (len(extra) + 4), *extra])


def legacy_convolution(layer: Layer, transposed: bool = False) -> Value:
    p, (x, *_) = layer.p, layer.inputs(1, 3)
    window, group, out = Window.of(p), p.whole("group", 1), p.whole("output")
    padded, channels = window.on(x), sizes(x.shape)[1]
    if min(group, out) < 1 or out % group or channels % group:
        raise ValueError(f"{group} groups do not divide {channels} channels into {out}")
    sides = (channels, out // group) if transposed else (out, channels // group)
    weights = layer.blob("weights", 1, [*sides, *window.kernel])
    operands = [x, weights, layer.optional_blob("biases", 2, [out])]
    if not transposed:
        return layer.net.op("Conv", *operands, group=group, **padded.attrs())
    none, stated = [0] * len(window.kernel), layer.node.inputs[0].shape
    wanted = sizes(layer.out[2:]) if x.shape == stated else None  # it states no output padding
    return _deconvolve(layer.net, operands, group, window, none, wanted)


def pool(layer: Layer, kind: str) -> list[Value]:
    p, net, x = layer.p, layer.net, layer.x
    window = Window.of(p).on(x)
    rounding = _rounding(layer, window)
    counted = kind == "AveragePool" and not p.flag("exclude_pad")
    is_padded = any(window.before + window.after)
    if counted and is_padded and rounding != "floor" and not layer.is_legacy:
        window, rounding = window.overhung(rounding), "floor"  # today's plugin counts overhang too
    # With `ceil`, OpenVINO keeps a last window that starts past the input. ONNX drops it.
    slack = [stride - 1 if rounding == "ceil" else 0 for stride in window.strides]
    axes = zip(window.spans, window.before, window.after, slack, strict=True)
    if any(max(before, after + more) >= span for span, before, after, more in axes):
        if layer.needed > 1 or rounding == "ceil_torch":
            raise Opaque("one of its windows may hold nothing but padding")
        return [_padded_pool(net, kind, x, window, slack, counted)]
    attrs = {"ceil_mode": rounding != "floor", "count_include_pad": counted or None}
    y, *indices = net.ops(kind, max(1, layer.needed), x, **window.attrs(), **attrs)
    if indices and (axis := p.whole("axis", 0)):
        count = net.op("ReduceProd", net.op("Shape", x, start=axis))
        indices = [net.op("Mod", indices[0], count)]
    return [y, *(lower.cast(net, i, layer.dtype("index_element_type", "i64")) for i in indices)]


def _rounding(layer: Layer, window: Window) -> str:
    """`ceil_torch` is ONNX's rounding up, and Caffe's. Legacy plugins went by the output port."""
    default = "ceil" if layer.is_legacy else "floor"
    stated = layer.p.choice("rounding_type", "floor ceil ceil_torch", default)
    if layer.p.text("auto_pad", "").lower().startswith("same"):
        return "floor"
    if not layer.is_legacy:
        return stated
    ways = ["floor", "ceil_torch", "ceil"] if stated == "floor" else ["ceil_torch", "floor", "ceil"]
    known = sizes(layer.node.inputs[0].shape[2:])
    return next((way for way in ways if window.counts(known, way) == layer.out[2:]), ways[0])


def _padded_pool(
    net: Net, kind: str, x: Value, window: Window, slack: Sequence[int], counted: bool
) -> Value:
    """For windows that may see no input: they give the lowest number, or an average of 0."""

    def pooled(data: Value, inside: float, outside: float) -> Value:
        data = net.op("Pad", data, [0, 0, *window.before, 0, 0, *window.after], inside)
        data = net.op("Pad", data, [*[0] * (len(slack) + 4), *slack], outside)
        return net.op(kind, data, **window.attrs(padded=False))

    if kind == "MaxPool":
        limits = (np.iinfo if "int" in str(x.dtype) else np.finfo)(x.dtype or "float32")
        return pooled(x, *[np.array(limits.min).item()] * 2)
    share = pooled(net.op("Expand", np.ones((), x.dtype), net.op("Shape", x)), int(counted), 0)
    return net.op("Div", pooled(x, 0, 0), net.op("Max", share, 1e-30))


def legacy_pool(layer: Layer) -> list[Value]:
    method = layer.p.choice("pool_method", "max avg", "max")
    return pool(layer, "MaxPool" if method == "max" else "AveragePool")


def adaptive_average(layer: Layer) -> Value:
    x, wanted = layer.inputs(2)[0], layer.ints(1, lambda: sizes(layer.out[2:]))
    if not shapes_agree(tuple(wanted), layer.out[2:]):
        raise ValueError(f"its port does not have the sizes {wanted}")
    if set(wanted) == {1}:
        return layer.net.op("GlobalAveragePool", x)
    for axis, (size, count) in enumerate(zip(sizes(_spatial(x)), wanted, strict=True), 2):
        layer.net.afford(count * size)
        starts, places = np.arange(count)[:, None] * size, np.arange(size)
        inside = (starts // count <= places) & (places < -(-(starts + size) // count))
        shares = (inside / inside.sum(1, keepdims=True)).astype(x.dtype)
        old = "abcde"[: rank(x)]
        equation = f"{old},z{old[axis]}->{old.replace(old[axis], 'z')}"
        x = layer.net.op("Einsum", x, shares, equation=equation)
    return x


LEGACY: dict[str, Reader] = {
    "Convolution": legacy_convolution,
    "Deconvolution": partial(legacy_convolution, transposed=True),
    "Pooling": legacy_pool,
}
CURRENT: dict[str, Reader] = {
    "AvgPool": partial(pool, kind="AveragePool"),
    "Convolution": convolution,
    "ConvolutionBackpropData": backprop,
    "GroupConvolution": partial(convolution, grouped=True),
    "GroupConvolutionBackpropData": partial(backprop, grouped=True),
    "MaxPool": partial(pool, kind="MaxPool"),
    "AdaptiveAvgPool": adaptive_average,
}
