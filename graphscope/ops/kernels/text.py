"""Casts to and from strings, where onnx's reference follows Python's spelling and not ONNX's."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array, dtype_name

_SPELLINGS = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


def cast_text(x: Array, dtype: np.dtype[Any]) -> Array:
    """Either `x` or `dtype` is of strings."""
    items = x.ravel().tolist()
    if dtype_name(x) != "string":
        items = list(map(_spelt, items))
    elif dtype.kind != "O":
        numbers = [_whole(item) if dtype.kind in "iub" else float(item) for item in items]
        return np.array(numbers, dtype).reshape(x.shape)
    return np.array(items, object).reshape(x.shape)


def _spelt(number: float) -> str:
    """Eight digits, as in ONNX Runtime."""
    text = f"{number:d}" if isinstance(number, int) else f"{number:.8g}"
    return _SPELLINGS.get(text, text)


def _whole(text: str) -> int:
    try:
        return int(text)  # exact past 2**53
    except ValueError:
        return int(float(text))
