"""The geometry of a sliding window, shared by convolutions and pools."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from graphscope.ir.types import Array

Ints: TypeAlias = Sequence[int] | None


@dataclass(frozen=True)
class WindowAxis:
    """The geometry of a sliding window along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    windows: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the padding, when sizes round up."""
        reach = (self.windows - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(0, reach - self.before - self.size - self.after)

    def tap(self, offset: int) -> slice:
        """The padded positions that one kernel element sees, window by window."""
        start = offset * self.dilation
        return slice(start, start + self.windows * self.stride, self.stride)


def window_axes(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[WindowAxis]:
    """Resolve a convolution's or pool's attributes into the padding and windows of each axis."""
    axes, rank = [], len(sizes)
    for n, (size, length) in enumerate(zip(sizes, kernel, strict=True)):
        stride = strides[n] if strides else 1
        dilation = dilations[n] if dilations else 1
        span = (length - 1) * dilation + 1
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            windows = -(-size // stride)
            before, after = split_padding(max(0, (windows - 1) * stride + span - size), auto_pad)
        else:
            before, after = (pads[n], pads[n + rank]) if pads and auto_pad != "VALID" else (0, 0)
            room = size + before + after - span
            windows = (-(-room // stride) if ceil_mode else room // stride) + 1
            if ceil_mode and (windows - 1) * stride >= size + before:
                windows -= 1  # a window may not start in the padding
        if windows < 0:
            raise ValueError(f"a window of {span} does not fit an axis of {size}")
        axes.append(WindowAxis(size, length, stride, dilation, before, after, windows))
    return axes


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """Divide padding into the amounts before and after an axis.

    SAME_UPPER puts the odd element at the end; everything else, at the start.
    """
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def window_views(x: Array, axes: Sequence[WindowAxis], fill: Any) -> Iterator[Array]:
    """For each kernel element, in C order, a view of what it sees: [N, C, *windows]."""
    widths = [(0, 0), (0, 0), *((axis.before, axis.after + axis.overhang) for axis in axes)]
    padded = np.pad(x, widths, constant_values=fill) if any(map(any, widths)) else x
    for offsets in itertools.product(*(range(axis.kernel) for axis in axes)):
        yield padded[:, :, *(axis.tap(k) for axis, k in zip(axes, offsets, strict=True))]
