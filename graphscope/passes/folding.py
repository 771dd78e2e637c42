"""Constant folding."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from graphscope.ir.errors import GraphscopeError, WeightsError, one_line
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, byte_size, format_bytes, is_tensor
from graphscope.ops.disputes import dispute
from graphscope.ops.effort import effort, has_bounded_results
from graphscope.ops.infer import infer_op, small_constants
from graphscope.ops.interpret import run_op
from graphscope.ops.schema import is_random, schema_of
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import place_of
from graphscope.rewrite.refusals import no_weights, not_constant
from graphscope.rewrite.worklist import Miss, Rewriter

MAX_RESULT_BYTES = 64 << 20
MAX_TOTAL_BYTES = 192 << 20
_FREE_BYTES = 1024  # so that shapes and scalars fold whatever has been spent
_WIDENING = 4  # from int8 to float32


class Budget:
    """What one compilation may spend on folding. The trace keeps every result, and a few bytes of
    a model can ask for any number of them."""

    def __init__(self) -> None:
        self.left = MAX_TOTAL_BYTES
        self.made: set[int] = set()  # the values that it has paid for

    def charge(self, graph: Graph, op: Op, cost: int) -> Refusal | None:
        """Weights that the model holds in memory pay for their own conversion, once."""
        for value in {value for value in op.inputs if value is not None} - self.made:
            tensor = graph.constant(value)
            if tensor and tensor._array is not None and len(graph._links.readers[value]) == 1:
                cost -= _WIDENING * tensor._array.nbytes
        if cost <= _FREE_BYTES:
            return None
        if cost > self.left:
            return _SPENT
        self.left -= cost
        return None


_BUDGETS: WeakKeyDictionary[Editor, Budget] = WeakKeyDictionary()


def budget_of(ed: Editor) -> Budget:
    return _BUDGETS.setdefault(ed, Budget())


class FoldConstants(Rewriter):
    """Compute ahead of time each op whose operands are all constant."""

    def visit(self, op: Op) -> Iterable[Miss]:
        ed, graph = self.ed, self.graph
        operands = (value for value in op.inputs if value is not None)
        if not all(graph.constant(value) or graph._is_overridable(value) for value in operands):
            return
        if op.bodies or ("fold", op.id) in ed._missed or not any(map(graph.is_used, op.outputs)):
            return
        budget = budget_of(ed)
        results, source = _evaluate(graph, op, budget), place_of(FoldConstants.visit)
        if isinstance(results, Refusal):
            yield Miss("fold", [op], results, source)
            return
        with ed.step("fold", op):
            ed._step.source = source
            for value, array in zip(op.outputs, results, strict=True):
                if graph.is_used(value):
                    constant = ed.builder(op).const(array, graph.value(value).name)
                    budget.made.add(constant.id)
                    ed._replace(value, constant)
            ed.remove(op)


def _evaluate(graph: Graph, op: Op, budget: Budget) -> list[Array] | Refusal:
    if schema_of(graph, op) is None:
        return Refusal("unknown-op", f"{op.qualified_kind} is not an op that we know")
    for value in op.inputs:
        if value is not None and graph.constant(value) is None:
            return not_constant(graph, value)
    tensors = [graph.constant(value) for value in op.inputs]
    try:
        if is_random(graph, op):
            return Refusal("random", f"{op.kind} gives new values on every run")
        operand_types = [tensor.type if tensor else Type() for tensor in tensors]
        types = infer_op(graph, op, operand_types, small_constants(graph, op)) or []
        if any(type_.dtype and not is_tensor(type_.dtype) for type_ in types):
            return _NOT_A_TENSOR
        if refusal := too_large(types) or too_large(operand_types, "an operand"):
            return refusal
        if not has_bounded_results(op, types):
            return Refusal("too-large", "the size of the result is not known beforehand")
        data = {n: tensor.array() for n, tensor in enumerate(tensors) if tensor}
        if (work := effort(op, data, types)) > MAX_RESULT_BYTES:
            return Refusal("too-large", "it could take too long to compute")
        read, made = (sum(byte_size(t) or 0 for t in side) for side in (operand_types, types))
        if refusal := budget.charge(graph, op, max(work, read, made)):
            return refusal
        if matter := dispute(op, data, types):
            return Refusal("runtime-defined", f"runtimes differ in {matter}")
        results = run_op(graph, op, [data.get(n) for n in range(len(tensors))])
    except WeightsError as error:
        return no_weights(error)
    except GraphscopeError as error:
        return Refusal("cannot-compute", one_line(error))
    wanted = [r for r, value in zip(results, op.outputs, strict=True) if graph.is_used(value)]
    if not all(isinstance(result, np.ndarray) for result in wanted):
        return _NOT_A_TENSOR
    return too_large(Tensor.of(result).type for result in wanted) or results


_NOT_A_TENSOR = Refusal("not-a-tensor", "only a tensor can be a constant")
_SPENT = Refusal("too-large", f"folding has used up its {format_bytes(MAX_TOTAL_BYTES)}")


def too_large(types: Iterable[Type], what: str = "the result") -> Refusal | None:
    size = max((byte_size(type_) or 0 for type_ in types), default=0)
    if size <= MAX_RESULT_BYTES:
        return None
    limit = format_bytes(MAX_RESULT_BYTES)
    return Refusal("too-large", f"{what} takes {format_bytes(size)}, over {limit}", bytes=size)
