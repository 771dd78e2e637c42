"""Predicts what a provider would take of an edited model, from what it took of the original."""

from __future__ import annotations

from graphscope.external.providers import reasons
from graphscope.external.providers.answer import ProviderAnswer
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal

_ANY_KIND = (reasons.DYNAMIC, "unsupported-rank")  # the limits that hold for a whole device
_WIDE_TYPES = "it computes in "


class Predictor:
    """Takes an op to be refused if it has a feature for which a logged op was refused.

    Where the feature is not known, every new op of that kind is.
    """

    def __init__(self, logged_graph: Graph, logged: ProviderAnswer) -> None:
        self._logged, self._graph = logged, logged_graph
        self._by_kind: dict[str, Refusal] = {}
        self._by_trait: dict[tuple[str, str], Refusal] = {}  # by kind, or "" for any, and trait
        self._blamed: dict[int, str] = {}  # the trait of each op that has one to blame
        for key, reason in logged.refused.items():
            op = logged_graph.op(key)
            traits = (t for t in reasons.traits_of(logged_graph, op) if t.code == reason.code)
            if trait := next((each for each in traits if each.text in reason.text), None):
                is_general = trait.code in _ANY_KIND or trait.text.startswith(_WIDE_TYPES)
                self._by_trait["" if is_general else op.kind, trait.text] = reason
                self._blamed[key] = trait.text
            elif reason.code in (reasons.NO_KERNEL, reasons.UNEXPLAINED):
                self._by_kind[op.kind] = reason

    def predict(self, graph: Graph) -> ProviderAnswer:
        """Return the likely answer for a graph that shares ids with the logged one."""
        logged, answer = self._logged, ProviderAnswer()
        ops = {op.name: op for op in graph.ops(ROOT)}
        for op in ops.values():
            is_old = op in self._graph and self._graph.op(op.id).name == op.name
            if is_old and not logged.mentions(op):
                answer.size_ops |= {op.id} & logged.size_ops
            elif reason := self._refusal(graph, op, is_old):
                answer.refused[op.id] = reason
            else:
                answer.taken[op.id] = None
        for key, reason in list(answer.refused.items()):
            leader = ops.get(reason.details.get("leader", ""))
            if reason.code == reasons.WITH_ANOTHER and not (leader and leader.id in answer.refused):
                del answer.refused[key]
                answer.taken[key] = None
        return answer

    def _refusal(self, graph: Graph, op: Op, is_old: bool) -> Refusal | None:
        """Why an op would be refused, or None."""
        if is_old and op.id not in self._blamed:
            return self._logged.refused.get(op.id)
        for trait in reasons.traits_of(graph, op):
            kinds = (
                (op.kind,) if op.kind == "Cast" and trait.code != reasons.DYNAMIC else (op.kind, "")
            )
            for reason in filter(None, (self._by_trait.get((kind, trait.text)) for kind in kinds)):
                is_alike = is_old or reason.code == reasons.DYNAMIC
                return reason if is_alike else Refusal(reason.code, f"{op.kind}: {trait.text}")
        return self._by_kind.get(op.kind)
