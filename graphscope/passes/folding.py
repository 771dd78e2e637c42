"""Constant folding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.base.wording import format_bytes
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, byte_size, is_tensor
from graphscope.ops.folding.budget import charge_budget
from graphscope.ops.folding.disagreements import runtime_disagreement
from graphscope.ops.folding.work import estimate_work, has_bounded_results
from graphscope.ops.inference.single_op import infer_op, small_constants
from graphscope.ops.runtime.interpret import run_op
from graphscope.ops.schema import is_random, schema_of
from graphscope.passes.quantized import folding_refusal
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.refusals import no_weights, not_constant
from graphscope.rewrite.vetoes import veto_id
from graphscope.rewrite.worklist import MissedRewrite, Rewriter

MAX_RESULT_BYTES = 64 << 20
_WIDE = 100  # operands; those of a wider op are folded in one step


class FoldConstants(Rewriter):
    """Compute ahead of time each op whose operands are all constant, up to 64 MB a result."""

    def __init__(self, ed: Editor) -> None:
        super().__init__(ed)
        self._waiting: dict[int, tuple[Op, list[Array]]] = {}  # for a wide reader's turn, by id
        self._visited_wide: set[int] = set()

    def visit(self, op: Op) -> Iterable[MissedRewrite]:
        """Replace an op by constants if all its operands are constant."""
        ed, graph = self.ed, self.graph
        if len(op.inputs) > _WIDE and op.id not in self._visited_wide:
            self._visited_wide.add(op.id)
            waiting = (self._waiting.pop(each.id, None) for each in graph.producers(op))
            if ready := [
                each for each in waiting if each and graph.store.ops.get(each[0].id) is each[0]
            ]:
                return self._fold(ready)
        for value in op.inputs:
            if value is not None and graph.producer(value).computes:
                return
        operands = (value for value in op.inputs if value is not None)
        if not all(graph.constant(value) or graph.is_overridable(value) for value in operands):
            return
        already_refused = ("fold", op.id) in ed.reported_misses
        if op.bodies or already_refused or not any(map(graph.is_used, op.outputs)):
            return
        results = _evaluate(graph, op)
        if isinstance(results, Refusal):
            yield MissedRewrite("fold", [op], results, self.source)
        elif self._can_wait(op):
            self._waiting[op.id] = op, results
        else:
            self._fold([(op, results)])

    def _can_wait(self, op: Op) -> bool:
        """Whether the op is read by a wide one that is yet to be visited.

        A step records each op that it changes, so a step for each operand would be quadratic.
        """
        wide = (each for each in self.graph.consumers(op) if len(each.inputs) > _WIDE)
        return (
            any(each.id not in self._visited_wide for each in wide)
            and veto_id("fold", [op], self.ed.provenance) not in self.ed.vetoes.ids
        )

    def _fold(self, folded: Sequence[tuple[Op, list[Array]]]) -> None:
        """Replace ops by their results, in one step."""
        ed, graph = self.ed, self.graph
        with ed.step("fold", *(op for op, _ in folded)):
            ed.mutator.step.source = self.source
            constants = {
                value: ed.builder(op).const(array, graph.value(value).name).id
                for op, results in folded
                for value, array in zip(op.outputs, results, strict=True)
                if value is not None and graph.is_used(value)
            }
            if len(folded) > 1:
                readers = {each.id: each for value in constants for each in graph.readers(value)}
                for reader in readers.values():
                    ed.mutator.update(
                        reader, inputs=tuple(constants.get(v or 0, v) for v in reader.inputs)
                    )
            for value, constant in constants.items():
                ed.mutator.replace_uses(value, constant)
            for op, _ in folded:
                ed.remove(op)


def _evaluate(graph: Graph, op: Op) -> list[Array] | Refusal:
    """Compute the results of an op with constant operands, or return why it must not be folded."""
    if schema_of(graph, op) is None:
        return Refusal("unknown-op", f"{op.qualified_kind} is not an op that we know")
    for value in op.inputs:
        if value is not None and graph.constant(value) is None:
            return not_constant(graph, value)
    if refusal := folding_refusal(graph, op):
        return refusal
    tensors = [graph.constant(value) for value in op.inputs]
    try:
        if is_random(graph, op):
            return Refusal("random", f"{op.kind} gives new values on every run")
        operand_types = [tensor.type if tensor else Type() for tensor in tensors]
        types = infer_op(graph, op, operand_types, small_constants(graph, op)) or []
        if any(type_.dtype and not is_tensor(type_.dtype) for type_ in types):
            return _NOT_A_TENSOR
        if refusal := size_refusal(types) or size_refusal(operand_types, "an operand"):
            return refusal
        if not has_bounded_results(op, types):
            return Refusal("too-large", "the size of the result is not known beforehand")
        read, made = (sum(byte_size(t) or 0 for t in side) for side in (operand_types, types))
        if refusal := charge_budget(graph, size := max(read, made), tensors):
            return refusal
        data = {n: tensor.array() for n, tensor in enumerate(tensors) if tensor}
        if (work := estimate_work(op, data, types)) > MAX_RESULT_BYTES:
            return Refusal("too-large", "it could take too long to compute")
        if refusal := charge_budget(graph, work - size):
            return refusal
        if difference := runtime_disagreement(op, data, types):
            return Refusal("runtime-defined", f"runtimes differ in {difference}")
        results = run_op(graph, op, [data.get(n) for n in range(len(tensors))])
    except WeightsError as error:
        return no_weights(error)
    except GraphscopeError as error:
        return Refusal("cannot-compute", brief_error(error))
    wanted = [r for r, value in zip(results, op.outputs, strict=True) if graph.is_used(value)]
    if not all(isinstance(result, np.ndarray) for result in wanted):
        return _NOT_A_TENSOR
    return size_refusal(Tensor.of(result).type for result in wanted) or results


_NOT_A_TENSOR = Refusal("not-a-tensor", "only a tensor can be a constant")


def size_refusal(types: Iterable[Type], what: str = "the result") -> Refusal | None:
    """Return a refusal if a tensor of one of these types is too large to fold."""
    size = max((byte_size(type_) or 0 for type_ in types), default=0)
    if size <= MAX_RESULT_BYTES:
        return None
    limit = format_bytes(MAX_RESULT_BYTES)
    return Refusal("too-large", f"{what} takes {format_bytes(size)}, over {limit}", bytes=size)
