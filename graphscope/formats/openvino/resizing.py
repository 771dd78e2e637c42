"""Interpolate in its three versions, and legacy Interp and Resample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import axis_in, changed_axes, rank, sizes
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape

_GRIDS = "half_pixel pytorch_half_pixel asymmetric tf_half_pixel_for_nn align_corners"
_ROUNDINGS = "round_prefer_floor round_prefer_ceil floor ceil simple"
_MODES = "nearest linear linear_onnx cubic bilinear_pillow bicubic_pillow"
_SLACK = 1e-6  # OpenVINO adds it to a scale, so that 9 × 0.333333 is 3


@dataclass(frozen=True)
class _Target:
    """The new sizes of some axes, or else their scales."""

    axes: list[int]
    sizes: Value | Sequence[int] | None = None
    scales: Value | Sequence[float] | None = None

    def resize(self, net: Net, x: Value, grid: str, **attrs: Any) -> Value:
        attrs["coordinate_transformation_mode"] = grid
        if self.scales is None or isinstance(self.scales, Value):
            return net.op("Resize", x, None, self.scales, self.sizes, axes=self.axes, **attrs)
        scales = np.ones(rank(x), np.float32)
        scales[self.axes] = self.scales
        if old := static_shape(tuple((x.shape or ())[axis] for axis in self.axes)):
            exact = np.multiply(old, scales[self.axes], dtype=float)
            if ((new := np.floor(exact + np.multiply(old, _SLACK))) > exact).any():
                return _Target(self.axes, new.astype(int).tolist()).resize(net, x, grid, **attrs)
        return net.op("Resize", x, None, scales, **attrs)

    def sized(self, net: Net, x: Value) -> _Target:
        if self.scales is None:
            return self
        old = lower.cast(net, net.op("Gather", net.op("Shape", x), self.axes), "float32")
        scales = self.scales if isinstance(self.scales, Value) else np.array(self.scales, "f")
        new = net.op("Mul", old, net.op("Add", scales, np.array(_SLACK, "f")))
        return _Target(self.axes, lower.cast(net, new, "int64"))

    def trends(self, net: Net, x: Value) -> set[int] | None:
        """Holds -1 if an axis shrinks, and 1 if one grows."""
        given = self.sizes if self.scales is None else self.scales
        new = net.known(given) if isinstance(given, Value) else given
        old = static_shape(tuple((x.shape or ())[axis] for axis in self.axes))
        old = old if self.scales is None else (1,) * len(self.axes)
        if new is None or old is None:
            return None
        return {*np.sign(np.subtract(new, old)).tolist()} - {0}


def _nearest(net: Net, x: Value, target: _Target, grid: str, rounding: str) -> Value:
    """`simple` rounds up on an axis that shrinks, and down on one that grows."""
    if rounding == "simple":
        trends = target.trends(net, x)
        rounding = "ceil" if trends == {-1} else "floor"
        if trends is None or len(trends) > 1:
            if target.scales is None:
                old = net.op("Gather", net.op("Shape", x), target.axes)
                shrunk = replace(target, sizes=net.op("Min", old, target.sizes))
            elif isinstance(scales := target.scales, Value):
                shrunk = replace(target, scales=net.op("Min", scales, 1))
                target = replace(target, scales=net.op("Max", scales, 1))
            else:
                shrunk = replace(target, scales=[min(scale, 1) for scale in scales])
                target = replace(target, scales=[max(scale, 1) for scale in scales])
            if grid == "tf_half_pixel_for_nn":  # it would shift the axes that a step leaves alone
                raise Opaque("it may shrink one axis and enlarge another")
            x = shrunk.resize(net, x, grid, mode="nearest", nearest_mode="ceil")
    if (grid, rounding) == ("tf_half_pixel_for_nn", "floor"):  # ONNX has dropped this grid
        grid, rounding = "half_pixel", "round_prefer_ceil"
    return target.resize(net, x, grid, mode="nearest", nearest_mode=rounding)


def _triangle(net: Net, x: Value, target: _Target, grid: str, antialias: bool) -> Value:
    """OpenVINO's `linear`, whose filter widens when it shrinks with `antialias`."""
    trends = target.trends(net, x) if antialias else {1}
    if trends is None or len(trends) > 1:
        raise Opaque("it antialiases, and may shrink one axis and enlarge another")
    wide = {"antialias": 1, "exclude_outside": 1} if trends == {-1} else {}
    return target.resize(net, x, grid, mode="linear", **wide)


def _padded(layer: Layer) -> Value:
    x = layer.data
    ends = [layer.p.wholes(name, ()) for name in ("pads_begin", "pads_end")]
    pads = [size for end in ends for size in (end + [0] * rank(x))[: rank(x)]]
    return layer.net.op("Pad", x, pads) if any(pads) else x


def _target(layer: Layer, x: Value) -> _Target:
    """Version 4 takes both sizes and scales, and version 11 either."""
    p, both = layer.p, layer.opset < 11 and "shape_calculation_mode" in layer.p
    scaled = p.choice("shape_calculation_mode", "sizes scales", "sizes") == "scales"
    place, axes_place = 1 + (both and scaled), 2 + both
    if layer.lacks(place, axes_place):
        axes = changed_axes(x.shape, layer.out) or [rank(x) - 1]
        stated = static_shape(tuple(layer.out[axis] for axis in axes))
        return _Target(axes, stated, None if stated else [1.0] * len(axes))
    given = len(layer.inputs(axes_place, axes_place + 1)) > axes_place
    axes = layer.ints(axes_place) if given else p.wholes("axes", range(rank(x)))
    axes = [axis_in(x, axis) for axis in axes]
    if not scaled:
        return _Target(axes, layer.vector(place))
    scales = layer.array(place) if layer.net.graph.constant(layer.values[place]) else None
    return _Target(axes, None, layer.values[place] if scales is None else scales.ravel().tolist())


def interpolate(layer: Layer) -> Value:
    p, net, x = layer.p, layer.net, _padded(layer)
    target, mode = _target(layer, x), p.choice("mode", f"{_MODES} area")
    if "shape_calculation_mode" in p:
        grid = p.choice("coordinate_transformation_mode", _GRIDS, "half_pixel")
        rounding = p.choice("nearest_mode", _ROUNDINGS, "round_prefer_floor")
    else:
        grid = "align_corners" if p.flag("align_corners", True) else "asymmetric"
        rounding = "simple"
    if mode == "area":
        raise Opaque("its mode is area")
    if mode == "nearest":
        return _nearest(net, x, target, grid, rounding)
    if mode == "linear" and rank(x) > 4:  # on fewer axes, the CPU plugin ignores `antialias`
        return _triangle(net, x, target, grid, p.flag("antialias"))
    attrs: dict[str, Any] = {"mode": "linear"}
    if "cubic" in mode:
        attrs = {"mode": "cubic", "cubic_coeff_a": p.number("cube_coeff", -0.75)}
    if "pillow" in mode:
        target, grid = target.sized(net, x), "half_pixel"
        attrs = {"antialias": 1, "exclude_outside": 1, **attrs}
    return target.resize(net, x, grid, **attrs)


def _legacy_target(layer: Layer, x: Value, factor: float) -> _Target:
    """The port is the authority. A rule that agrees with it is better: it fits other sizes too."""
    net, axes, new = layer.net, list(range(2, rank(x))), sizes(layer.out[2:])
    old, (_, *like) = sizes(x.shape)[2:], layer.inputs(1, 2)
    if like and (like[0].shape or ())[2:] == new:
        return _Target(axes, net.op("Shape", like[0], start=2))
    if like or layer.p.whole("height", 0) or layer.p.whole("width", 0):
        return _Target(axes, new)
    if tuple(size * factor for size in old) == new:
        return _Target(axes, None, [factor] * len(axes))
    zoom, shrink = (int(layer.p.number(f"{n}_factor", 1)) or 1 for n in ("zoom", "shrink"))
    if tuple((size - 1) // shrink * zoom + 1 for size in old) == new:  # as in Caffe
        gaps = net.op("Div", net.op("Sub", net.op("Shape", x, start=2), 1), shrink)
        return _Target(axes, lower.affine(net, gaps, zoom, 1))
    return _Target(axes, new)


def interp(layer: Layer) -> Value:
    p, net, (x, *_) = layer.p, layer.net, layer.inputs(1, 2)
    before, after = p.whole("pad_beg", 0), p.whole("pad_end", 0)
    if before or after:  # negative ones crop
        x = net.op("Pad", x, [0, 0, before, before, 0, 0, after, after])
    factor = p.number("factor", 1) or 1
    factor *= (p.number("zoom_factor", 1) or 1) / (p.number("shrink_factor", 1) or 1)
    grid = "align_corners" if p.flag("align_corners", True) else "asymmetric"
    return _legacy_target(layer, x, factor).resize(net, x, grid, mode="linear")


def resample(layer: Layer) -> Value:
    p, net, (x, *_) = layer.p, layer.net, layer.inputs(1, 2)
    method = p.choice("type", "nearest linear cubic area", "nearest")
    target = _legacy_target(layer, x, p.number("factor", 1))
    if method == "nearest":
        return _nearest(net, x, target, "asymmetric", "floor")
    if method == "linear":
        return _triangle(net, x, target, "half_pixel", p.flag("antialias"))
    raise Opaque(f"its type is {method}")


LEGACY: dict[str, Reader] = {"Interp": interp, "Resample": resample}
CURRENT: dict[str, Reader] = {"Interpolate": interpolate}
