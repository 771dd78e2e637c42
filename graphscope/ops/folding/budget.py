"""What one compilation may spend on computing constants.

A trace keeps every result, and a few bytes of a model can ask for any number of them.
"""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from graphscope.base.limits import MAX_FILE_BYTES
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import byte_size

BASE_BYTES = 256 << 20
_LEAN_BYTES = 96 << 20
_CREDIT = 16  # for each byte of weights: enough to widen int8 to float32, and rewrite that twice
_FREE_BYTES = 1024  # so that shapes and scalars fold whatever has been spent
_SPENT = Refusal("too-large", "the memory allowed for computed constants is used up")


class _Budget:
    def __init__(self, graph: Graph) -> None:
        attrs = (value for op in graph.store.ops.values() for value in op.attrs.values())
        weights = {value for value in attrs if isinstance(value, Tensor)}
        # Weights beyond this are in files of their own, and are meant to stay there.
        fit = sum(byte_size(tensor.type) or 0 for tensor in weights) <= MAX_FILE_BYTES
        self.left = BASE_BYTES if fit else _LEAN_BYTES
        self.uncredited = weights if fit else set()


_BUDGETS: WeakKeyDictionary[Graph, _Budget] = WeakKeyDictionary()


def charge(graph: Graph, cost: int, operands: Iterable[Tensor | None] = ()) -> Refusal | None:
    """The model's own weights add to the budget, once they prove to be there. Raises
    WeightsError."""
    if cost <= _FREE_BYTES:
        return None
    if graph not in _BUDGETS:
        _BUDGETS[graph] = _Budget(graph)
    budget = _BUDGETS[graph]
    for tensor in operands:
        if tensor is not None and tensor in budget.uncredited:
            budget.left += _CREDIT * tensor.array().nbytes
            budget.uncredited.remove(tensor)
    if cost > budget.left:
        return _SPENT
    budget.left -= cost
    return None
