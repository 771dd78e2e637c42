"""The table of numpy kernels, and the dtype helpers that they share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, numpy_dtype
from graphscope.ops.dialects import dialect_of

Function = TypeVar("Function", bound=Callable[..., Any])
# By kind, then by first op version. None leaves the versions from there on to onnx's reference.
KERNELS: dict[str, dict[int, Callable[..., Any] | None]] = {}
_parameters_of = cache(inspect.getfullargspec)


def kernel(
    kind: str, *, since: int = 1, until: int | None = None
) -> Callable[[Function], Function]:
    """Register a function as the kernel of `kind`, from op version `since` until the next kernel's.

    From version `until` on, the op is left to onnx's reference.
    Operands are positional, with None for an omitted one. Attributes are keywords, with the
    specification's names and defaults. The keyword `outputs` receives the number of results.
    """

    def register(function: Function) -> Function:
        KERNELS.setdefault(kind, {})[since] = function
        if until:
            KERNELS[kind].setdefault(until, None)
        return function

    return register


def bind_kernel(op: Op, version: int) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    """Our kernel for this version of the op, with the op's attributes applied.

    None if there is no kernel, or the op has an attribute that the kernel does not know.
    """
    versions = KERNELS.get(op.kind, {}) if dialect_of(op).uses_numpy_kernels else {}
    since = max((since for since in versions if since <= version), default=None)
    if since is None or (function := versions[since]) is None:
        return None
    parameters = _parameters_of(function)
    if not parameters.varkw and op.attrs.keys() - parameters.kwonlyargs:
        return None
    keywords = {k: v.array() if isinstance(v, Tensor) else v for k, v in op.attrs.items()}
    if "outputs" in parameters.kwonlyargs:
        keywords["outputs"] = len(op.outputs)

    def run(operands: Sequence[Any]) -> Sequence[Any]:
        results = function(*operands, **keywords)
        return results if isinstance(results, tuple) else (results,)

    return run


def upcast(x: Array) -> Array:
    """Convert 16-bit floats to float32, in which numpy is faster and sums do not overflow."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def dtype_from_code(code: int) -> np.dtype[Any]:
    """The numpy dtype for one of ONNX's element type numbers."""
    from graphscope.ops.proto import DTYPE_NAMES

    return numpy_dtype(DTYPE_NAMES[code])


def dtype_limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest finite value of a dtype, the narrow formats included."""
    import ml_dtypes

    whole = "int" in dtype.name
    describe: Callable[..., Any] = ml_dtypes.iinfo if whole else ml_dtypes.finfo
    info = describe(dtype)
    return (info.min, info.max) if whole else (float(info.min), float(info.max))
