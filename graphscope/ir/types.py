"""Element types and shapes.

A dtype is numpy's name for it (`float32`, `bfloat16`), or `string`. Containers wrap it:
`seq(float32)`, `optional(seq(int64))`, `map(int64,float32)`. A container's shape is that of the
tensors inside it.
"""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Dim: TypeAlias = int | str | None  # a size, a symbol, or unknown
Shape: TypeAlias = tuple[Dim, ...]
_IS_SUM = re.compile(r"\w\)* ?[-+][^)]*$")
_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4": 4, "float6": 6}


class DerivedDim(str):
    """The name of a dynamic dimension that we worked out for display, which no export states."""

    __slots__ = ()


class Type(NamedTuple):
    """A value's dtype and shape. None means unknown."""

    dtype: str | None = None
    shape: Shape | None = None


def is_tensor(dtype: str | None) -> bool:
    """Whether the dtype is known and is not a sequence, map, optional or sparse tensor."""
    return dtype is not None and "(" not in dtype


def dtype_name(array: Array) -> str:
    """The IR's name for an array's dtype."""
    return "string" if array.dtype.kind in "OUS" else array.dtype.name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The numpy dtype for one of the IR's dtype names."""
    if name == "string":
        return np.dtype(object)
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes  # slow to import, and only the narrow formats need it

        narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return narrow


def static_shape(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape if every dimension is a number, or else None."""
    if shape is None:
        return None
    sizes = tuple(dim for dim in shape if isinstance(dim, int))
    return sizes if len(sizes) == len(shape) else None


def rank_only(type_: Type) -> Type:
    """The type with its dtype and rank kept, and every dimension unknown."""
    return Type(type_.dtype, type_.shape and (None,) * len(type_.shape))


def shapes_agree(a: Shape | None, b: Shape | None) -> bool:
    """Whether one tensor could have both shapes. Unknown and symbolic dimensions match any."""
    if a is None or b is None:
        return True
    sized = (
        (x, y) for x, y in zip(a, b, strict=False) if isinstance(x, int) and isinstance(y, int)
    )
    return len(a) == len(b) and all(x == y for x, y in sized)


def types_agree(a: Type, b: Type) -> bool:
    """Whether one value could have both types. What is unknown matches anything."""
    return (a.dtype == b.dtype or None in (a.dtype, b.dtype)) and shapes_agree(a.shape, b.shape)


def byte_size(type_: Type) -> int | None:
    """The packed size of a tensor of this type, or None unless it is a tensor of static shape."""
    shape = static_shape(type_.shape)
    if shape is None or type_.dtype is None or not is_tensor(type_.dtype):
        return None
    return (math.prod(shape) * element_bits(type_.dtype) + 7) // 8


def element_bits(dtype: str) -> int:
    """The bits in one element as runtimes and files pack it. numpy gives even int4 a byte."""
    return _PACKED_BITS.get(dtype.partition("_")[0]) or 8 * numpy_dtype(dtype).itemsize


def format_shape(shape: Shape | None) -> str:
    """A shape for display: `1×n×?`, `[36]`, `scalar`, or nothing if the rank is unknown."""
    if shape is None:
        return ""
    dims = ["?" if dim is None else str(dim) for dim in shape]
    if len(dims) == 1:
        return f"[{dims[0]}]"
    return "×".join(f"({dim})" if _IS_SUM.search(dim) else dim for dim in dims) or "scalar"


def format_type(type_: Type) -> str:
    """A type for display: `f32 1×64×56×56`."""
    dtype = type_.dtype or "?"
    for long, short in (("float", "f"), ("uint", "u"), ("int", "i")):
        dtype = dtype.replace(long, short)
    return f"{dtype} {format_shape(type_.shape)}".strip()
