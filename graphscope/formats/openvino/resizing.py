"""Converters for Interpolate in its three versions, and for legacy Interp and Resample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.shapes import changed_axes, known_axis, known_dims, rank
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape

_COORD_MODES = "half_pixel pytorch_half_pixel asymmetric tf_half_pixel_for_nn align_corners"
_ROUNDINGS = "round_prefer_floor round_prefer_ceil floor ceil simple"
_MODES = "nearest linear linear_onnx cubic bilinear_pillow bicubic_pillow"
_SLACK = 1e-6  # OpenVINO adds it to a scale, so that 9 × 0.333333 is 3


@dataclass(frozen=True)
class _Target:
    """The axes to resize, with either their new sizes or their scales."""

    axes: list[int]
    sizes: Value | Sequence[int] | None = None
    scales: Value | Sequence[float] | None = None

    def resize(self, net: NetBuilder, x: Value, coords: str, **attrs: Any) -> Value:
        """Add a Resize of `x` to this target. `coords` is ONNX's coordinate_transformation_mode."""
        attrs["coordinate_transformation_mode"] = coords
        if self.scales is None or isinstance(self.scales, Value):
            return net.op("Resize", x, None, self.scales, self.sizes, axes=self.axes, **attrs)
        scales = np.ones(rank(x), np.float32)
        scales[self.axes] = self.scales
        if old := static_shape(tuple((x.shape or ())[axis] for axis in self.axes)):
            exact = np.multiply(old, scales[self.axes], dtype=float)
            if ((new := np.floor(exact + np.multiply(old, _SLACK))) > exact).any():
                return _Target(self.axes, new.astype(int).tolist()).resize(net, x, coords, **attrs)
        return net.op("Resize", x, None, scales, **attrs)

    def as_sizes(self, net: NetBuilder, x: Value) -> _Target:
        """Return the same target with sizes, computed from the shape of `x`, in place of scales."""
        if self.scales is None:
            return self
        old = lower.cast(net, net.op("Gather", net.op("Shape", x), self.axes), "float32")
        scales = self.scales if isinstance(self.scales, Value) else np.array(self.scales, "f")
        new = net.op("Mul", old, net.op("Add", scales, np.array(_SLACK, "f")))
        return _Target(self.axes, lower.cast(net, new, "int64"))

    def directions(self, net: NetBuilder, x: Value) -> set[int] | None:
        """Return a set with -1 if any axis shrinks and 1 if any grows, or None if unknown."""
        given = self.sizes if self.scales is None else self.scales
        new = net.known_data(given) if isinstance(given, Value) else given
        old = static_shape(tuple((x.shape or ())[axis] for axis in self.axes))
        old = old if self.scales is None else (1,) * len(self.axes)
        if new is None or old is None:
            return None
        return {*np.sign(np.subtract(new, old)).tolist()} - {0}


def _resize_nearest(
    net: NetBuilder, x: Value, target: _Target, coords: str, rounding: str
) -> Value:
    """Resize to the nearest neighbour, with one of OpenVINO's rounding modes.

    `simple` rounds up on an axis that shrinks, and down on one that grows.
    """
    if rounding == "simple":
        directions = target.directions(net, x)
        rounding = "ceil" if directions == {-1} else "floor"
        if directions is None or len(directions) > 1:
            if target.scales is None:
                old = net.op("Gather", net.op("Shape", x), target.axes)
                shrunk = replace(target, sizes=net.op("Min", old, target.sizes))
            elif isinstance(scales := target.scales, Value):
                shrunk = replace(target, scales=net.op("Min", scales, 1))
                target = replace(target, scales=net.op("Max", scales, 1))
            else:
                shrunk = replace(target, scales=[min(scale, 1) for scale in scales])
                target = replace(target, scales=[max(scale, 1) for scale in scales])
            if coords == "tf_half_pixel_for_nn":  # it would shift the axes that a step leaves alone
                raise Opaque("it may shrink one axis and enlarge another")
            x = shrunk.resize(net, x, coords, mode="nearest", nearest_mode="ceil")
    if (coords, rounding) == ("tf_half_pixel_for_nn", "floor"):  # ONNX has dropped this grid
        coords, rounding = "half_pixel", "round_prefer_ceil"
    return target.resize(net, x, coords, mode="nearest", nearest_mode=rounding)


def _resize_linear(
    net: NetBuilder, x: Value, target: _Target, coords: str, antialias: bool
) -> Value:
    """Resize with OpenVINO's `linear` filter, which with `antialias` widens when it shrinks."""
    directions = target.directions(net, x) if antialias else {1}
    if directions is None or len(directions) > 1:
        raise Opaque("it antialiases, and may shrink one axis and enlarge another")
    wide = {"antialias": 1, "exclude_outside": 1} if directions == {-1} else {}
    return target.resize(net, x, coords, mode="linear", **wide)


def _padded_input(layer: OvLayer) -> Value:
    """Return an Interpolate's data input, padded by its `pads_begin` and `pads_end`."""
    x = layer.data_input
    sides = [layer.attrs.integers(name, ()) for name in ("pads_begin", "pads_end")]
    pads = [size for side in sides for size in (side + [0] * rank(x))[: rank(x)]]
    return layer.net.op("Pad", x, pads) if any(pads) else x


def _read_target(layer: OvLayer, x: Value) -> _Target:
    """Read an Interpolate's axes, and its sizes or scales.

    Version 4 takes both sizes and scales, and version 11 either.
    """
    p, both = layer.attrs, layer.opset < 11 and "shape_calculation_mode" in layer.attrs
    scaled = p.choice("shape_calculation_mode", "sizes scales", "sizes") == "scales"
    port, axes_port = 1 + (both and scaled), 2 + both
    if layer.lacks_data(port, axes_port):
        axes = changed_axes(x.shape, layer.out_shape) or [rank(x) - 1]
        stated = static_shape(tuple(layer.out_shape[axis] for axis in axes))
        return _Target(axes, stated, None if stated else [1.0] * len(axes))
    given = len(layer.inputs(axes_port, axes_port + 1)) > axes_port
    axes = layer.input_ints(axes_port) if given else p.integers("axes", range(rank(x)))
    axes = [known_axis(x, axis) for axis in axes]
    if not scaled:
        return _Target(axes, layer.input_vector(port))
    scales = layer.input_array(port) if layer.net.graph.constant(layer.values[port]) else None
    return _Target(axes, None, layer.values[port] if scales is None else scales.ravel().tolist())


def convert_interpolate(layer: OvLayer) -> Value:
    p, net, x = layer.attrs, layer.net, _padded_input(layer)
    target, mode = _read_target(layer, x), p.choice("mode", f"{_MODES} area")
    if "shape_calculation_mode" in p:
        coords = p.choice("coordinate_transformation_mode", _COORD_MODES, "half_pixel")
        rounding = p.choice("nearest_mode", _ROUNDINGS, "round_prefer_floor")
    else:
        coords = "align_corners" if p.flag("align_corners", True) else "asymmetric"
        rounding = "simple"
    if mode == "area":
        raise Opaque("its mode is area")
    if mode == "nearest":
        return _resize_nearest(net, x, target, coords, rounding)
    if mode == "linear" and rank(x) > 4:  # on fewer axes, the CPU plugin ignores `antialias`
        return _resize_linear(net, x, target, coords, p.flag("antialias"))
    attrs: dict[str, Any] = {"mode": "linear"}
    if "cubic" in mode:
        attrs = {"mode": "cubic", "cubic_coeff_a": p.number("cube_coeff", -0.75)}
    if "pillow" in mode:
        target, coords = target.as_sizes(net, x), "half_pixel"
        attrs = {"antialias": 1, "exclude_outside": 1, **attrs}
    return target.resize(net, x, coords, **attrs)


def _read_legacy_target(layer: OvLayer, x: Value, factor: float) -> _Target:
    """Return a target that gives the shape which a legacy layer's output port declares.

    A rule that agrees with the port is preferred to fixed sizes, since it fits other inputs too.
    """
    net, axes, new = layer.net, list(range(2, rank(x))), known_dims(layer.out_shape[2:])
    old, (_, *like) = known_dims(x.shape)[2:], layer.inputs(1, 2)
    if like and (like[0].shape or ())[2:] == new:
        return _Target(axes, net.op("Shape", like[0], start=2))
    if like or layer.attrs.integer("height", 0) or layer.attrs.integer("width", 0):
        return _Target(axes, new)
    if tuple(size * factor for size in old) == new:
        return _Target(axes, None, [factor] * len(axes))
    zoom, shrink = (int(layer.attrs.number(f"{n}_factor", 1)) or 1 for n in ("zoom", "shrink"))
    if tuple((size - 1) // shrink * zoom + 1 for size in old) == new:  # as in Caffe
        gaps = net.op("Div", net.op("Sub", net.op("Shape", x, start=2), 1), shrink)
        return _Target(axes, lower.affine(net, gaps, zoom, 1))
    return _Target(axes, new)


def convert_interp(layer: OvLayer) -> Value:
    p, net, (x, *_) = layer.attrs, layer.net, layer.inputs(1, 2)
    before, after = p.integer("pad_beg", 0), p.integer("pad_end", 0)
    if before or after:  # negative ones crop
        x = net.op("Pad", x, [0, 0, before, before, 0, 0, after, after])
    factor = p.number("factor", 1) or 1
    factor *= (p.number("zoom_factor", 1) or 1) / (p.number("shrink_factor", 1) or 1)
    coords = "align_corners" if p.flag("align_corners", True) else "asymmetric"
    return _read_legacy_target(layer, x, factor).resize(net, x, coords, mode="linear")


def convert_resample(layer: OvLayer) -> Value:
    p, net, (x, *_) = layer.attrs, layer.net, layer.inputs(1, 2)
    method = p.choice("type", "nearest linear cubic area", "nearest")
    target = _read_legacy_target(layer, x, p.number("factor", 1))
    if method == "nearest":
        return _resize_nearest(net, x, target, "asymmetric", "floor")
    if method == "linear":
        return _resize_linear(net, x, target, "half_pixel", p.flag("antialias"))
    raise Opaque(f"its type is {method}")


LEGACY: dict[str, Converter] = {"Interp": convert_interp, "Resample": convert_resample}
CURRENT: dict[str, Converter] = {"Interpolate": convert_interpolate}
