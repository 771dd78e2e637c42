"""Reads tensors from the .bin beside an IR, and maps OpenVINO's element types to dtypes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import LFS_HINT, is_lfs_pointer
from graphscope.formats.layered.net import check_type
from graphscope.formats.layered.weights_file import WeightsFile, read_spans
from graphscope.formats.openvino.document import BinRange
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, format_shape, numpy_dtype

# By OpenVINO's name: the bits of an element, its dtype in the file, and its dtype for us.
_ELEMENTS = {
    **{f"i{bits}": (bits, f"int{bits}", f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (bits, f"uint{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("bool", "boolean"), (8, "uint8", "bool")),
    **dict.fromkeys(("f16", "fp16"), (16, "float16", "float32")),
    **dict.fromkeys(("f32", "fp32"), (32, "float32", "float32")),
    **dict.fromkeys(("f64", "fp64"), (64, "float64", "float64")),
    "bf16": (16, "bfloat16", "float32"),
    "i4": (4, "int8", "int8"),
    "u4": (4, "uint8", "uint8"),
}


def dtype_of(precision: str) -> str | None:
    """Return our dtype for one of OpenVINO's element types, or None if it is unknown.

    Narrow floats are widened, as OpenVINO's CPU plugin widens them.
    """
    return _ELEMENTS[precision.lower()][2] if precision.lower() in _ELEMENTS else None


def element_count(blob: BinRange) -> int:
    """Return the number of elements in a range of the .bin."""
    return blob.size * 8 // _element_type(blob)[0]


class BinWeights:
    """Hands out ranges of a model's .bin as lazy tensors."""

    def __init__(self, model: Path, given: Path | None) -> None:
        self.file = WeightsFile.find(model, model.with_suffix(".bin"), given)
        self._model, self.path = model, self.file.path
        # One copy of a range, whatever its shapes, and only while a tensor holds on to it.
        self._ranges: WeakValueDictionary[BinRange, Array] = WeakValueDictionary()

    def check_length(self, ends: Mapping[str, int]) -> None:
        """Refuse a .bin that is too short, or much too long, for the model.

        `ends` gives the offset at which each layer's weights end.
        """
        if self.path is None:
            return
        length, used = self.path.stat().st_size, max(ends.values())
        is_pointer = is_lfs_pointer(self.path)
        bound = 0 if is_pointer else min(length, used - 1)
        _, layer = min((end, name) for name, end in ends.items() if end > bound or not used)
        if is_pointer and used:
            raise GraphscopeError(f"{self.path}: layer {layer!r} needs it, but it is {LFS_HINT}.")
        if length < used:
            raise GraphscopeError(
                f"{self.path}: it has {length:,} bytes, but layer {layer!r} reads up to byte "
                f"{ends[layer]:,}; it is cut short, or is not for {self._model.name}."
            )
        if length - used > max(used / 10, 1024):
            raise self.wrong_bin_error(
                f"it has {length:,} bytes, but the weights end at byte {used:,}, "
                f"with layer {layer!r}"
            )

    def wrong_bin_error(self, cause: str) -> GraphscopeError:
        """Return an error that gives `cause`, and asks whether the .bin is for this model."""
        return GraphscopeError(f"{self.path}: {cause}; is it for {self._model.name}?")

    def tensor(self, layer: str, blob: BinRange, shape: tuple[int, ...]) -> Tensor:
        """Return a range of the .bin as a lazy tensor, after checking that it fits the shape."""
        (bits, _, dtype), count = _element_type(blob), math.prod(shape)
        check_type(Type(dtype, shape))
        if not count:  # OpenVINO stores a byte for it
            return Tensor.of(np.zeros(shape, dtype))
        if blob.size != (needed := -(-count * bits // 8)):
            raise ValueError(
                f"a blob has {blob.size:,} bytes, but {format_shape(shape)} numbers "
                f"of {blob.precision} take {needed:,}"
            )
        if self.path is None:
            return self.file.missing_tensor(layer, dtype, shape)
        path = self.path.absolute()

        def load() -> Array:
            if (flat := self._ranges.get(blob)) is None:
                flat = self._ranges[blob] = _read_range(path, blob, layer)
            return flat[:count].reshape(shape)

        return Tensor(dtype, shape, load, in_source=self.file.in_source)


def _element_type(blob: BinRange) -> tuple[int, str, str]:
    """Return the bit width, stored dtype and loaded dtype of a range's elements."""
    if blob.precision.lower() not in _ELEMENTS:
        raise ValueError(f"its weights have the precision {blob.precision!r}, which we do not read")
    return _ELEMENTS[blob.precision.lower()]


def _read_range(path: Path, blob: BinRange, layer: str) -> Array:
    """Read a range of the .bin as a flat array, unpacking 4-bit integers."""
    data = read_spans(path, [(blob.offset, blob.offset + blob.size)], layer)
    bits, stored, dtype = _element_type(blob)
    array = np.frombuffer(data, numpy_dtype(stored))
    if bits == 4:  # the low half of a byte comes first; the shift to the right extends a sign
        array = np.stack([array << 4, array], axis=1).ravel() >> 4
    return array.astype(dtype, copy=False)
