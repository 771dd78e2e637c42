"""Rough bounds on the work of running an op, and on the size of its results.

The unit of work is the time that it takes to copy a byte or so.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from graphscope.ir.records import Op
from graphscope.ir.types import Array, Type, static_shape

_PRODUCTS = frozenset({"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"})
# Their kernels go through an operand once for each element of another.
_PAIRWISE = frozenset(
    {"Attention", "Col2Im", "DeformConv", "Det", "DFT", "Einsum", "GRU", "LSTM", "MaxRoiPool"}
    | {"MaxUnpool", "MelWeightMatrix", "NonMaxSuppression", "RNN", "RoiAlign", "STFT"}
)
_SLOW = frozenset({"GatherND", "GridSample", "ScatterND", "TfIdfVectorizer", "TopK", "Unique"})
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}  # the weights
_WINDOW_ATTRIBUTES = ("kernel_shape", "sampling_ratio", "size")
# Whatever their operands hold, their results are about as large at most.
_SELECTING = frozenset(
    {"Compress", "NonMaxSuppression", "NonZero", "Reshape", "Slice", "Split", "Squeeze"}
    | {"TopK", "Unique", "Unsqueeze"}
)


def has_bounded_results(op: Op, results: Sequence[Type]) -> bool:
    """Whether the op's results have static shapes, or cannot much outgrow its operands."""
    wanted = (type_ for type_, value in zip(results, op.outputs, strict=False) if value is not None)
    known = bool(results) and all(static_shape(type_.shape) is not None for type_ in wanted)
    return known or op.qualified_kind in _SELECTING or op.kind.startswith("Reduce")


def estimate_work(op: Op, data: Mapping[int, Array], results: Sequence[Type]) -> int:
    """Estimate the work of running the op on `data`, which holds its operands by position."""
    sizes = [array.size for array in data.values()]
    out_size = max((math.prod(static_shape(type_.shape) or ()) for type_ in results), default=1)
    work = largest = max(out_size, *sizes, 1)
    if op.kind in _PRODUCTS and 0 in data:
        depth = max(data[0].shape[-2:] if op.attr("transA") else data[0].shape[-1:] or (1,))
        work = out_size * depth
        work //= 64 if "float" in data[0].dtype.name else 1  # numpy has BLAS only for floats
    elif op.kind in _CONVOLUTIONS and (weights := data.get(_CONVOLUTIONS[op.kind])) is not None:
        work *= math.prod(weights.shape[1:])
    elif op.kind in _SLOW:
        work *= 64
    elif op.kind in _PAIRWISE:
        work = 64 * (math.prod(filter(None, sizes)) if op.kind == "Einsum" else largest**2)
    texts = (array.flat for array in data.values() if array.dtype == object)
    work *= 1 + 16 * sum(max(map(len, each), default=0) for each in texts)
    if op.kind not in _CONVOLUTIONS:
        work *= math.prod(max(n, 1) for name in _WINDOW_ATTRIBUTES for n in _ints(op, name))
    return max(work, _padded_size(op, data))


def _padded_size(op: Op, data: Mapping[int, Array]) -> int:
    """An upper bound on the elements of the first operand once padded, or 0 without a window.

    Large strides can make a small result of a hugely padded operand.
    """
    margins = [abs(n) for name in ("pads", "dilations", "strides") for n in _ints(op, name)]
    if not margins or 0 not in data:
        return 0
    shape = data[0].shape
    return math.prod(shape[:2]) * math.prod(size + 2 * max(margins) for size in shape[2:])


def _ints(op: Op, name: str) -> list[int]:
    """The integers in an attribute, which may be one, a tuple or absent."""
    value = op.attr(name)
    return [n for n in (value if isinstance(value, tuple) else (value,)) if isinstance(n, int)]
