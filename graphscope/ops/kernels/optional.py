"""Kernels for optionals, held as the bare value or None. onnx's reference uses a list."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel


@kernel("Optional", since=15)
def optional(x: Any = None, *, type: object = None) -> tuple[Any]:
    """Make an optional that holds `x`, or an empty one."""
    return (x,)


@kernel("OptionalHasElement", since=15)
def optional_has_element(x: Any = None) -> Array:
    return np.array(x is not None)


@kernel("OptionalGetElement", since=15)
def optional_get_element(x: Any) -> tuple[Any]:
    if x is None:
        raise ValueError("the optional is empty")
    return (x,)
