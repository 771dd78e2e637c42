"""A PNG or JPEG file as the array for a model's image input."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, reraise
from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array, Shape, format_type, is_tensor, numpy_dtype

if TYPE_CHECKING:
    from PIL.Image import Image

SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_MODES = {3: ("RGB", "RGB"), 1: ("L", "grey"), 4: ("RGBA", "RGBA")}  # by channels, likeliest first
_TOO_NARROW = ("bool", "int2", "uint2", "int4", "uint4", "int8", "string")


@dataclass(frozen=True)
class ImageFile:
    """An image that is decoded once its input is known."""

    path: Path

    def array_for(self, graph: Graph, op: Op) -> Array:
        """Decode the image to pixels from 0 to 255, in the input's layout, size and dtype."""
        from PIL.Image import Resampling

        value = graph.value(op.outputs[0])
        shape = (1, 3, None, None) if value.shape is None else value.shape
        channel_axis = _channel_axis(shape)
        if channel_axis is None or not is_tensor(value.dtype) or value.dtype in _TOO_NARROW:
            raise GraphscopeError(
                f"{self.path}: input {op.name!r} is {format_type(value.type)}, which does not "
                "take an image; give it an array."
            )
        channels = shape[channel_axis]
        mode, colours = _MODES[channels if isinstance(channels, int) else 3]
        image = self._decode(mode)
        height, width = shape[-3:-1] if channel_axis == -1 else shape[-2:]
        size = (_fixed(width, image.width), _fixed(height, image.height))
        news = f"{colours} from 0 to 255"
        if size != image.size:
            news += f", resized from {image.width}×{image.height} to {size[0]}×{size[1]}"
            image = image.resize(size, Resampling.BILINEAR)
        pixels = np.moveaxis(np.atleast_3d(np.asarray(image)), -1, channel_axis)
        if len(shape) == 4:
            per_item = graph.fact(op, PerItem)
            batch = per_item.batch if per_item else _fixed(shape[0], 1)
            news += f", {batch} times" * (batch > 1)
            pixels = np.repeat(pixels[None], batch, axis=0)
        text = f"{self.path}: input {op.name!r} gets it as {news}, before any --mean and --scale."
        warnings.warn(text, GraphscopeWarning, stacklevel=1)
        return np.ascontiguousarray(pixels, numpy_dtype(str(value.dtype)))

    def _decode(self, mode: str) -> Image:
        """Open the image in a Pillow mode, upright and with 8 bits a channel."""
        from PIL import Image, ImageOps

        with reraise(
            f"{self.path}: cannot read the image",
            OSError,
            SyntaxError,
            ValueError,
            Image.DecompressionBombError,
        ):
            with Image.open(self.path, formats=("PNG", "JPEG")) as file:
                image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                elif image.has_transparency_data:
                    image = image.convert("RGBA")
                return image.convert(mode)


def _channel_axis(shape: Shape) -> int | None:
    """Find the channels in a shape: -3 for NCHW or CHW, -1 for NHWC or HWC, or else None."""
    if len(shape) not in (3, 4) or 0 in shape:
        return None
    fixed = (axis for channels in _MODES for axis in (-3, -1) if shape[axis] == channels)
    free = (axis for axis in (-3, -1) if len(shape) == 4 and not isinstance(shape[axis], int))
    return next(fixed, None) or next(free, None)


def _fixed(size: object, otherwise: int) -> int:
    """A dimension's size, or `otherwise` if it is dynamic."""
    return size if isinstance(size, int) else otherwise
