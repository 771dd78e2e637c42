"""The memory that one compilation may spend on computing constants.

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
_HUGE_MODEL_BYTES = 96 << 20
_CREDIT_PER_BYTE = 16  # of weights: enough to widen int8 to float32, and rewrite that twice
_FREE_BYTES = 1024  # so that shapes and scalars fold whatever has been spent
_BUDGET_SPENT = Refusal("too-large", "the memory allowed for computed constants is used up")


class _FoldingBudget:
    """The bytes that a graph may still spend, and the weights that have yet to add to them."""

    def __init__(self, graph: Graph) -> None:
        weights = set(graph.tensors())
        # Weights beyond this are in files of their own, and are meant to stay there.
        fit = sum(byte_size(tensor.type) or 0 for tensor in weights) <= MAX_FILE_BYTES
        self.bytes_left = BASE_BYTES if fit else _HUGE_MODEL_BYTES
        self.uncredited = weights if fit else set()


_BUDGETS: WeakKeyDictionary[Graph, _FoldingBudget] = WeakKeyDictionary()


def charge_budget(
    graph: Graph, cost: int, operands: Iterable[Tensor | None] = ()
) -> Refusal | None:
    """Take `cost` bytes from the graph's constant-folding budget, or refuse if it has too few.

    Each of the model's own weights among `operands` first adds to the budget, once, if its data
    proves to be there. Raises WeightsError.
    """
    if cost <= _FREE_BYTES:
        return None
    if graph not in _BUDGETS:
        _BUDGETS[graph] = _FoldingBudget(graph)
    budget = _BUDGETS[graph]
    for tensor in operands:
        if tensor is not None and tensor in budget.uncredited:
            budget.bytes_left += _CREDIT_PER_BYTE * tensor.array().nbytes
            budget.uncredited.remove(tensor)
    if cost > budget.bytes_left:
        return _BUDGET_SPENT
    budget.bytes_left -= cost
    return None
