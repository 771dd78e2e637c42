"""Seeded inputs for a run, chosen to suit their use."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.binding import SizeBinding, declared_input_shapes, named_dims
from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array, is_tensor, numpy_dtype
from graphscope.ops.kernels.table import dtype_limits

_RESHAPING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_ARITHMETIC = {
    "Abs",
    "Add",
    "Cast",
    "Clip",
    "Div",
    "Equal",
    "Greater",
    "Less",
    "MatMul",
    "Max",
    "Min",
}
_ARITHMETIC |= {"Mod", "Mul", "Neg", "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Sign", "Sub"}
_OUT_OF_MEMORY = re.compile(r"(?i)bad_alloc|to allocate|out of memory|exceed\w* .*(bytes|GB)")
MAX_SEEDED_ELEMENTS = 1 << 28
_ADVICE_TRIALS = 3


def seeded_feeds(
    graph: Graph, trial: int = 0, free_size: int = 0, sizes: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """Make the same random inputs each time, one set for each `trial`.

    Trial 1 has a wider range with exact zeros, a second item, masks padded on the right and false
    flags. Trial 2 is negative. Trials 4 and 5 have masks padded on the left and right.
    `sizes` are those of some
    dynamic dimensions, and `free_size` that of the others.
    """
    random = np.random.RandomState(trial)
    values = ((op, graph.value(op.outputs[0])) for op in graph.required_inputs())
    wanted = (op for op, value in values if graph.is_used(value) or value.shape is not None)
    batch = 2 if trial in (1, 4, 5) else 1
    usual = SizeBinding.of(declared_input_shapes(graph), batch=batch, other=free_size)
    binding = SizeBinding({**usual.sizes, **(sizes or {})}, usual.letters)
    shapes = [(op, _seeded_shape(graph, op, binding)) for op in wanted]
    # Even an empty array cannot be made with other sizes that large.
    counts = {op.name: math.prod(filter(None, shape)) for op, shape in shapes}
    if (total := sum(counts.values())) > MAX_SEEDED_ELEMENTS:
        raise GraphscopeError(
            f"{graph.source.name}: with {max(counts, key=counts.__getitem__)!r}, the inputs have "
            f"{total:,} elements, too many to seed, so give them with --inputs."
        )
    return {op.name: _seeded_array(graph, op, shape, random, trial) for op, shape in shapes}


def with_advice_on_inputs(
    error: GraphscopeError, graph: Graph, run: Callable[[Mapping[str, Any]], object]
) -> GraphscopeError:
    """Suggest real inputs for a run that failed on seeded ones, unless others fail alike."""
    if _OUT_OF_MEMORY.search(str(error)):
        return error
    for trial in range(1, _ADVICE_TRIALS):
        try:
            run(seeded_feeds(graph, trial, free_size=32 * trial))
        except GraphscopeError as other:
            if str(other) == str(error):
                continue
        advice = "If the seeded inputs do not suit it, give real ones with --inputs."
        return GraphscopeError(f"{error} {advice}")
    return error


def _seeded_shape(graph: Graph, op: Op, binding: SizeBinding) -> list[int]:
    """The shape of an input, with its dynamic dimensions bound."""
    value = graph.value(op.outputs[0])
    if value.dtype is None or not is_tensor(value.dtype) or value.shape is None:
        raise GraphscopeError(
            f"{graph.source.name}: input {op.name!r} is not a tensor of known type and rank, "
            "so give it with --inputs."
        )
    shape = [binding.size_of(dim) or 0 for dim in named_dims(op.name, value.shape)]
    if per_item := graph.fact(op, PerItem):
        shape[0] = per_item.batch
    return shape


def _seeded_array(
    graph: Graph, op: Op, shape: list[int], random: np.random.RandomState, trial: int
) -> Array:
    """Fill one input: a mask, indices within their table, or floats around 0."""
    value = graph.value(op.outputs[0])
    dtype = numpy_dtype(str(value.dtype))
    if value.dtype == "string":
        return np.full(shape, "a", object)
    if is_mask(graph, op):
        return _seeded_mask(shape, dtype, trial)
    if "int" not in dtype.name:
        data = random.uniform(-1, 1, shape)
        if trial == 1:
            data = 8 * data * (random.uniform(0, 1, shape) > 0.2)
        return np.asarray(-abs(data) if trial == 2 else data).astype(dtype)
    low, high = map(int, dtype_limits(dtype))
    if limit := _index_limit(graph, value.id):
        low, high = 0, min(limit - 1, high)
    elif dtype.itemsize > 1:  # perhaps a count or a size, for which 0 would do nothing
        is_signed = low < 0 and trial == 2 and _is_only_computed_with(graph, value.id)
        low, high = (-9, -1) if is_signed else (1, 4 if trial else 1)
    return np.asarray(random.randint(low, high + 1, shape)).astype(dtype)


def is_mask(graph: Graph, op: Op) -> bool:
    """Whether an input is taken to be a mask or a flag, by its type or its name."""
    return graph.value(op.outputs[0]).dtype == "bool" or "mask" in op.name.lower()


def _seeded_mask(shape: list[int], dtype: np.dtype[Any], trial: int) -> Array:
    """A mask of ones, in which some trials hide the end or the start of each row."""
    ones = np.ones(shape, dtype)
    if trial in (1, 5):  # the second half of each row, or a lone flag
        np.atleast_1d(ones)[..., (shape[-1] + 1) // 2 if ones.size > 1 else 0 :] = 0
    elif trial == 4 and len(shape) > 1:  # more of the last row, as the items of a batch differ
        ones[..., : shape[-1] // 4] = ones[-1:, ..., : shape[-1] // 2] = 0
    return ones


def _is_only_computed_with(graph: Graph, value: int) -> bool:
    """Whether integers reach nothing but arithmetic, and so are no size, count or index."""
    queue, seen = [value], {value}
    for each in queue:
        for reader in (op for op in graph.readers(each) if op.computes):
            if reader.kind not in _ARITHMETIC:
                return False
            result = graph.value(reader.outputs[0])
            if "int" in str(result.dtype) and result.id not in seen:
                queue.append(result.id)
                seen.add(result.id)
    return True


def _index_limit(graph: Graph, value: int) -> int | None:
    """The size of the smallest table that the value is an index into, if there is one."""
    limits, queue = [], [value]
    for each in queue:
        for reader in graph.readers(each):
            if reader.kind in _RESHAPING and reader.inputs[0] == each and reader.outputs[0]:
                queue.append(reader.outputs[0])
            elif reader.kind in ("Gather", "GatherElements") and reader.inputs[1:] == (each,):
                table, axis = graph.value(reader.inputs[0]).shape or (), reader.attr("axis", 0)
                size = table[axis] if -len(table) <= axis < len(table) else None
                limits.append(size if isinstance(size, int) else 1)
    return min(limits, default=None)
