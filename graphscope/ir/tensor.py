"""Weights: read-only arrays, held by reference and read on demand."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from graphscope.ir.metadata import Metadata
from graphscope.ir.types import Array, Type, dtype_name, numpy_dtype


class Tensor:
    """Constant data that is loaded on first use, and whose type is known without loading it."""

    __slots__ = ("_array", "_digest", "_load", "dtype", "in_source", "shape", "source_metadata")

    def __init__(
        self,
        dtype: str,
        shape: tuple[int, ...],
        load: Callable[[], Array],
        *,
        in_source: bool = False,
        digest: str | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.in_source = in_source  # a trace can point at the model file instead of copying it
        self.source_metadata: Metadata | None = None
        self._load = load
        self._array: Array | None = None
        self._digest = digest

    @classmethod
    def of(cls, array: Array) -> Tensor:
        """Wrap an array that is already in memory."""
        return cls(dtype_name(array), array.shape, lambda: array)

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def array(self) -> Array:
        """The data, which nobody may write to. Raises WeightsError when it cannot be read."""
        if self._array is None:
            array = self._load()
            array = array.astype(object) if array.dtype.kind == "U" else array.view()
            array.flags.writeable = False
            self._array = array
        return self._array

    def digest(self) -> str:
        """The SHA-256 of `tensor_bytes`. Reading for it does not keep the data in memory."""
        if self._digest is None:
            array = self._load() if self._array is None else self._array
            self._digest = hashlib.sha256(tensor_bytes(array)).hexdigest()
        return self._digest

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape})"


def tensor_bytes(array: Array) -> memoryview:
    """Serialise an array's elements: raw and in C order, or for strings as a JSON list."""
    if dtype_name(array) == "string":
        return memoryview(json.dumps(array.ravel().tolist()).encode())
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def array_from_bytes(data: bytes, dtype: str, shape: Sequence[int]) -> Array:
    """Rebuild the array that `tensor_bytes` serialised. A numeric one shares `data`."""
    if dtype == "string":
        return np.array(json.loads(data), object).reshape(shape)
    return np.frombuffer(data, numpy_dtype(dtype)).reshape(shape)


def attribute_key(value: object, hashed: bool) -> Hashable:
    """A hashable key for an attribute's value, which tells even 0.0 from -0.0.

    A tensor's key is its type, and also a digest of its data if `hashed`.
    """
    if isinstance(value, Tensor):
        return value.type, value.digest() if hashed else None
    return repr(value)
