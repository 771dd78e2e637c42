"""Why a rule did or did not fire at an op."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Literal

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.compiler.pipeline import Pipeline
from graphscope.explain.closest_match import PartialMatch, closest_match
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.failures import failure_reason
from graphscope.rewrite.rules import Rule, try_rule
from graphscope.trace.dataflow import Dataflow
from graphscope.trace.lineage.history import OpHistory
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step


@dataclass(frozen=True)
class RuleVerdict:
    """Whether one rule fired at an op and, if not, how far it got and what stopped it."""

    rule: str
    doc: str
    source: CodeLocation | None
    outcome: Literal["applied", "refused", "failed", "unmatched"]
    reason: Refusal | None = None
    step: Step | None = None
    match: PartialMatch | None = None
    stopped_at: Op | None = None

    @property
    def matched_share(self) -> float:
        """The fraction of the pattern's ops that were found."""
        if self.outcome != "unmatched":
            return 1
        return self.match.matched_share if self.match else 0


class RuleJudge:
    """Works out why each rule did or did not fire at one op.

    A trace holds only decisions, so patterns are matched again on the graph as it stood.
    """

    def __init__(self, trace: Trace, pipeline: Pipeline, history: OpHistory) -> None:
        self._trace, self._history = trace, history
        self._rules = {rule.name: rule for rule in pipeline.rules}
        self._backend_of = {rule.name: b.name for b in pipeline.backends for rule in b.rules}
        self._names = list(dict.fromkeys([*trace.header.rules, *self._rules]))
        self._plugins = pipeline.plugins
        self._flow_at = cache(lambda position: Dataflow(trace.at(position)))

    def relevant_verdicts(self) -> list[RuleVerdict]:
        """The verdicts of the rules that fired here or found half of their ops, closest first."""
        ran = {run.name for run in self._trace.passes}
        idle = {name for name, owner in self._backend_of.items() if f"lower-{owner}" not in ran}
        verdicts = (self.judge(name) for name in self._names if name not in idle)
        close = (each for each in verdicts if each.matched_share >= 0.5 and self._involves_op(each))
        return sorted(close, key=lambda each: (-each.matched_share, each.step is None))

    def judge(self, name: str) -> RuleVerdict:
        """Give the verdict of the named rule: from its step if it has one, or else by matching."""
        if name not in self._names:
            raise GraphscopeError(self._unknown_rule_message(name))
        rule = self._rules.get(name)
        steps = [s for s in self._history.steps if s.name == name and is_rule_step(self._trace, s)]
        doc = rule.doc if rule else self._trace.header.rules[name]
        if steps:
            step = min(steps, key=lambda each: each.outcome == "refused")
            flow = self._flow_at(step.number - 1)
            roots = [flow.graph.op(key) for key in step.about[-1:] if key in flow.graph]
            match = closest_match(flow, rule.pattern, roots) if rule else None
            root = roots[0] if roots and step.reason else None
            return RuleVerdict(name, doc, step.source, step.outcome, step.reason, step, match, root)
        if rule is None:
            text = "the trace has no step of it here, and its pattern is in a plugin"
            reason = Refusal("no-pattern", f"{text}; give the model")
            return RuleVerdict(name, doc, None, "unmatched", reason)
        match = self._match_at_op(rule)
        if match is None or match.matched_share < 0.5:
            match = self._match_upstream(rule) or match
        if match is None:
            op = self._history.op
            reason = Refusal("wrong-op", f"its pattern has no place for {op.name} ({op.kind})")
        elif match.has_every_op:
            op, reason = match.found.ops[0], self._why_not_applied(rule, match)
            return RuleVerdict(name, doc, rule.source, "refused", reason, None, match, op)
        else:
            op, reason = match.obstacle()
        return RuleVerdict(name, doc, rule.source, "unmatched", reason, None, match, op)

    def _unknown_rule_message(self, name: str) -> str:
        for backend in (each for plugin in self._plugins for each in plugin.backends):
            if any(rule.name == name for rule in backend.rules):
                return f"{name} is a rule of {backend.name}; add --backend {backend.name}."
        return f"there is no rule named {name!r}; {did_you_mean(name, self._names)}"

    def _involves_op(self, verdict: RuleVerdict) -> bool:
        """Whether a verdict's step or match includes the op or one of its heirs."""
        matched = {op.id for op in verdict.match.found.ops} if verdict.match else set()
        return verdict.step is not None or bool(matched & self._history.heirs)

    def _match_at_op(self, rule: Rule) -> PartialMatch | None:
        """Find the best match at the op's heirs once the rules have run, or as it was last seen."""
        trace, op = self._trace, self._history.op
        created, removed = trace.lineage.lifetime(op.id)
        early = [run.end for run in trace.passes if run.stage in ("prepare", "simplify")]
        end = len(trace.steps) if rule.name in self._backend_of else max(early, default=0)
        flow = self._flow_at(max(end, created))
        heirs = (each for each in self._history.heirs_in(flow.graph) if each.computes)
        matches = [closest_match(flow, rule.pattern, heirs)]
        if op not in flow.graph and removed:
            flow = self._flow_at(removed - 1)
            matches.append(closest_match(flow, rule.pattern, [flow.graph.op(op.id)]))
        return max(filter(None, matches), key=lambda each: each.score, default=None)

    def _match_upstream(self, rule: Rule) -> PartialMatch | None:
        """Find a mostly complete match of a large pattern that ends one or two ops earlier.

        People name the last op of a norm, whose scale and shift are for other rules.
        """
        run = next((run for run in self._trace.passes if run.name == "apply-rules"), None)
        flow, op = self._flow_at(run.offset if run else len(self._trace.steps)), self._history.op
        ops = flow.ancestors(op.id, depth=2, fan_in=2) if op in flow.graph else ()
        match = closest_match(flow, rule.pattern, ops)
        return match if match and match.size > 4 and match.matched_share > 0.5 else None

    def _why_not_applied(self, rule: Rule, match: PartialMatch) -> Refusal:
        """Find why a rule whose ops all match did not fire, by trying it on a copy of the graph."""
        try:
            result = try_rule(Editor(match.graph.copy(), lambda step: None), rule, match.found)
        except Exception as error:
            return failure_reason(error)
        if not isinstance(result, Value):
            return result or Refusal("declined", "the rule declined, and gave no reason")
        disabled = self._trace.header.options.get("disable", ())
        owner = self._backend_of.get(rule.name)
        passes = (f"lower-{owner}", "lower") if owner else ("apply-rules", "simplify")
        if off := sorted({rule.name, *passes}.intersection(disabled)):
            return Refusal("disabled", f"it would fire, but {off[0]} is disabled")
        removals = self._trace.lineage.removals
        if removed := [op for op in match.found.ops if op.id in removals]:
            first = min(removed, key=lambda op: removals[op.id].step)
            step = self._trace.steps[removals[first.id].step - 1]
            return Refusal("overtaken", f"step {step.number} ({step.name}) took {first.name} first")
        if owner:
            return Refusal("other-backend", f"its ops are not in one island of {owner}")
        return Refusal("not-reached", "it would fire, but the compilation did not get to it")
