"""Inlines the taken branch of an If whose condition is constant."""

from __future__ import annotations

from collections.abc import Iterable

from graphscope.base.errors import WeightsError
from graphscope.ir.decisions import TAKE_BRANCH
from graphscope.ir.records import CONSTANT, Op
from graphscope.ops.runtime.control_flow import branch_taken
from graphscope.rewrite.refusals import no_weights, not_constant
from graphscope.rewrite.worklist import MissedRewrite, Rewriter


class FoldIfs(Rewriter):
    """Replace each If that has a constant condition by the branch that it takes."""

    def visit(self, op: Op) -> Iterable[MissedRewrite]:
        """Inline the taken branch if this op is an If with a constant condition."""
        if op.qualified_kind != "If" or not op.operands or op.inputs[0] is None:
            return
        graph, source = self.graph, self.source
        condition = graph.constant(op.inputs[0])
        if graph.is_overridable(op.inputs[0]):
            yield MissedRewrite(TAKE_BRANCH, [op], not_constant(graph, op.inputs[0]), source)
        if condition is None or condition.size != 1:
            return
        try:
            body = branch_taken(op, condition.array())
        except WeightsError as error:
            yield MissedRewrite(TAKE_BRANCH, [op], no_weights(error), source)
            return
        if body is None or len(graph.outputs(body)) != len(op.outputs):
            return
        if all("capture" in node.attrs for node in graph.inputs(body)):
            with self.ed.step(TAKE_BRANCH, op, taken=next(n for n, b in op.bodies if b == body)):
                self.ed.mutator.step.source = source
                self.inline(op, body)

    def inline(self, op: Op, body: int) -> None:
        """Move a branch's ops out of the If, rewire its inputs and outputs, and remove the If."""
        ed, graph = self.ed, self.graph
        moved = [node for node in graph.nodes(body) if node.computes or node.is_a(CONSTANT)]
        for node in moved:
            ed.mutator.update(node, body=op.body)
        for node in graph.inputs(body):
            ed.mutator.replace_uses(node.outputs[0], op.captured[node.attrs["capture"]])
        for value, node in zip(op.outputs, graph.outputs(body), strict=True):
            if value is not None:
                ed.mutator.replace_uses(value, node.inputs[0])
        for orphan in [*ed.mutator.remove(op), *reversed(moved)]:
            ed.mutator.remove_if_unused(orphan)
