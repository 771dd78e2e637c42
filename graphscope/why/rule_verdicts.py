"""Why a rule did or did not fire at an op."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from graphscope.base.errors import GraphscopeError, suggestion
from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import CodePlace, Refusal, Step
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.failures import failure_reason
from graphscope.rewrite.rules import Rule, try_rule
from graphscope.trace.lineage.history import OpHistory
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step
from graphscope.why.closest_match import Closest, closest


@dataclass(frozen=True)
class Verdict:
    rule: str
    doc: str
    source: CodePlace | None
    outcome: Literal["applied", "refused", "failed", "unmatched"]
    reason: Refusal | None = None
    step: Step | None = None
    match: Closest | None = None
    stopped_at: Op | None = None

    @property
    def nearness(self) -> float:
        """The share of the pattern's ops that are there."""
        if self.outcome != "unmatched":
            return 1
        return self.match.nearness if self.match else 0


class RuleJudge:
    """A trace holds only decisions, so patterns are matched again on the graph as it stood."""

    def __init__(self, trace: Trace, pipeline: Pipeline, history: OpHistory) -> None:
        self._trace, self._history = trace, history
        self._rules = {rule.name: rule for rule in pipeline.rules}
        self._owners = {rule.name: each.name for each in pipeline.backends for rule in each.rules}
        self._names = list(dict.fromkeys([*trace.header.rules, *self._rules]))
        self._plugins = pipeline.plugins
        self._graphs: dict[int, Graph] = {}

    def near(self) -> list[Verdict]:
        """Of the rules that fired here, or found at least half of their ops. The nearest first."""
        ran = {run.name for run in self._trace.passes}
        idle = {name for name, owner in self._owners.items() if f"lower-{owner}" not in ran}
        verdicts = (self.judge(name) for name in self._names if name not in idle)
        close = (each for each in verdicts if each.nearness >= 0.5 and self._holds_op(each))
        return sorted(close, key=lambda each: (-each.nearness, each.step is None))

    def judge(self, name: str) -> Verdict:
        if name not in self._names:
            for backend in (each for plugin in self._plugins for each in plugin.backends):
                if any(rule.name == name for rule in backend.rules):
                    raise GraphscopeError(
                        f"{name} is a rule of {backend.name}; add --backend {backend.name}."
                    )
            raise GraphscopeError(
                f"there is no rule named {name!r}; {suggestion(name, self._names)}"
            )
        rule = self._rules.get(name)
        steps = [s for s in self._history.steps if s.name == name and is_rule_step(self._trace, s)]
        doc = rule.doc if rule else self._trace.header.rules[name]
        verdict = Verdict(name, doc, rule.source if rule else None, "unmatched")
        if steps:
            step = min(steps, key=lambda each: each.outcome == "refused")
            graph = self._at(step.number - 1)
            root = graph.op(step.about[-1]) if step.about and step.about[-1] in graph else None
            match = closest(graph, rule.pattern, root) if rule and root else None
            stopped_at = root if step.reason else None
            return Verdict(
                name, doc, step.source, step.outcome, step.reason, step, match, stopped_at
            )
        if rule is None:
            text = (
                "the trace has no step of it here, and its pattern is in a plugin; give the model"
            )
            return replace(verdict, reason=Refusal("no-pattern", text))
        matches = (closest(graph, rule.pattern, op) for graph, op in self._places(name))
        match = _best(matches)
        if match is None or match.nearness < 0.5:
            match = self._just_upstream(rule) or match
        if match is None:
            op = self._history.op
            reason = Refusal("wrong-op", f"its pattern has no place for {op.name} ({op.kind})")
            return replace(verdict, reason=reason, stopped_at=op)
        if not match.has_every_op:
            op, reason = match.obstacle()
            return replace(verdict, reason=reason, match=match, stopped_at=op)
        reason = self._objection(rule, match)
        root = match.found.ops[0]
        return replace(verdict, outcome="refused", reason=reason, match=match, stopped_at=root)

    def _holds_op(self, verdict: Verdict) -> bool:
        matched = {op.id for op in verdict.match.found.ops} if verdict.match else set()
        return verdict.step is not None or bool(matched & self._history.heirs)

    def _places(self, name: str) -> Iterator[tuple[Graph, Op]]:
        """The op or its heirs once the rules have run, and the op as it was last seen."""
        early = [run for run in self._trace.passes if run.stage in ("prepare", "simplify")]
        end = len(self._trace.steps) if name in self._owners else early[-1].end if early else 0
        created, removed = self._trace.lineage.lifetime(self._history.op.id)
        graph = self._at(max(end, created))
        yield from ((graph, op) for op in self._history.heirs_in(graph) if op.computes)
        if self._history.op not in graph and removed:
            graph = self._at(removed - 1)
            yield graph, graph.op(self._history.op.id)

    def _just_upstream(self, rule: Rule) -> Closest | None:
        """People name the last op of a norm, whose scale and shift are for other rules."""
        run = next((run for run in self._trace.passes if run.name == "apply-rules"), None)
        graph = self._at(run.offset if run else len(self._trace.steps))
        wave = [graph.op(self._history.op.id)] if self._history.op in graph else []
        ops: list[Op] = []
        for _ in range(2):
            wave = [graph.producer(v) for op in wave for v in op.inputs[:2] if v is not None]
            ops += wave
        match = _best(closest(graph, rule.pattern, op) for op in ops)
        return match if match and match.size > 4 and match.nearness > 0.5 else None

    def _objection(self, rule: Rule, match: Closest) -> Refusal:
        """Ask the rule, on a copy."""
        try:
            result = try_rule(Editor(match.graph.copy(), lambda step: None), rule, match.found)
        except Exception as error:
            return failure_reason(error)
        if not isinstance(result, Value):
            return result or Refusal("declined", "the rule declined, and gave no reason")
        disabled = self._trace.header.options.get("disable", ())
        owner = self._owners.get(rule.name)
        switches = {
            rule.name,
            *((f"lower-{owner}", "lower") if owner else ("apply-rules", "simplify")),
        }
        if off := sorted(switches.intersection(disabled)):
            return Refusal("disabled", f"it would fire, but {off[0]} is disabled")
        matched = {op.id: op for op in match.found.ops}
        for step in self._trace.steps:
            for table, key, _, after in step.changes:
                if table == "op" and isinstance(key, int) and key in matched and after is None:
                    text = f"step {step.number} ({step.name}) took {matched[key].name} first"
                    return Refusal("overtaken", text)
        if owner:
            return Refusal("other-backend", f"its ops are not in one island of {owner}")
        return Refusal("not-reached", "it would fire, but the compilation did not get to it")

    def _at(self, position: int) -> Graph:
        if position not in self._graphs:
            self._graphs[position] = self._trace.at(position)
        return self._graphs[position]


def _best(matches: Iterable[Closest | None]) -> Closest | None:
    return max(filter(None, matches), key=lambda each: each.score, default=None)
