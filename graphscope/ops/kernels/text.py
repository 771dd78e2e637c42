"""Casts to and from strings, where onnx's reference follows Python's spelling and not ONNX's."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array, dtype_name

_SPELLINGS = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


def cast_text(x: Array, dtype: np.dtype[Any]) -> Array:
    """Cast an array to or from strings: either `x` or `dtype` is of strings."""
    items = x.ravel().tolist()
    if dtype_name(x) != "string":
        items = list(map(_format_number, items))
    elif dtype.kind != "O":
        numbers = [_parse_int(item) if dtype.kind in "iub" else float(item) for item in items]
        return np.array(numbers, dtype).reshape(x.shape)
    return np.array(items, object).reshape(x.shape)


def _format_number(number: float) -> str:
    """A number as Cast writes it: a float has eight digits, as in ONNX Runtime."""
    text = f"{number:d}" if isinstance(number, int) else f"{number:.8g}"
    return _SPELLINGS.get(text, text)


def _parse_int(text: str) -> int:
    """Parse text as an integer, truncating any fraction."""
    try:
        return int(text)  # exact past 2**53
    except ValueError:
        return int(float(text))
