"""Converts a user's arrays to the dtypes that a model declares, where their values fit."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.ir.records import Value
from graphscope.ir.types import Array, dtype_name, numpy_dtype
from graphscope.request.inputs.array_files import JsonData

_ELEMENT_DTYPE = re.compile(r"(?:optional\(|seq\()*(\w+)\)*")
_SAVED_AS_FLOAT32 = re.compile(r"bfloat16|float[468]_|u?int[24]$")  # .npy has none of these


def as_declared(data: Any, value: Value, what: str) -> Any:
    """Convert an array, a list of arrays or JSON for the input `value`, which `what` names."""
    element = _ELEMENT_DTYPE.fullmatch(value.dtype or "")
    dtype, is_sequence = element[1] if element else None, "seq(" in (value.dtype or "")
    if not isinstance(data, JsonData):
        if isinstance(data, list):
            return [_converted(item, dtype, what) for item in data]
        return _converted(data, dtype, what)
    if data.content is None and str(value.dtype).startswith("optional("):
        return None
    if is_sequence and isinstance(data.content, list):
        return [_from_json(JsonData(item), dtype, what) for item in data.content]
    return _from_json(data, dtype, what)


def _from_json(data: JsonData, dtype: str | None, what: str) -> Array:
    """Convert JSON to an array of the dtype, silently, since its numbers have no dtype."""
    array = data.array(what)
    if dtype is None or (array.size and "string" in (dtype, dtype_name(array))):
        return array
    return _cast_if_it_fits(array.astype(np.float64) if "float" in dtype else array, dtype, what)


def _converted(array: Array, dtype: str | None, what: str) -> Array:
    """Convert an array to the dtype with a warning, or leave it for `convert_input` to refuse."""
    given = dtype_name(array)
    if dtype in (None, given, "string") or array.dtype.kind not in "biuf":
        return array
    if (given, dtype) == ("uint8", "float32"):  # probably pixels, for --uint8 or --mean to take
        return array
    assert dtype is not None
    converted = _cast_if_it_fits(array, dtype, what)
    if given == "float32" and _SAVED_AS_FLOAT32.match(dtype):
        return converted
    warnings.warn(f"{what} is converted from {given} to {dtype}.", GraphscopeWarning, stacklevel=1)
    return converted


def _cast_if_it_fits(array: Array, dtype: str, what: str) -> Array:
    """Cast an array, or raise if a value would be lost.

    Floats may be rounded to floats, but not overflow. Every other value must stay as it is.
    """
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_dtype(dtype))
        if converted.dtype.kind in "cO":
            return converted
        if array.dtype.kind == "f" and "float" in dtype:
            lost = np.isfinite(array) != np.isfinite(converted)
        else:  # -1 would survive the way to uint8 and back to int8
            lost = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if lost.any():
        example = array[lost].flat[0]
        raise GraphscopeError(f"{what} must be {dtype}, which cannot hold the value {example}.")
    return converted
