"""Rules, and trying one at an op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import CodePlace, Refusal
from graphscope.ir.types import Type, types_agree
from graphscope.ops.inference.single_op import InferenceError, infer_op, small_constants
from graphscope.ops.operands import NotConstant
from graphscope.ops.own import standard_kind
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.matcher import Bindings, Match, match_pattern
from graphscope.rewrite.passes import place_of, summary
from graphscope.rewrite.pattern import (
    ConstPattern,
    EitherPattern,
    OpPattern,
    depth,
    forms,
    top_kinds,
)
from graphscope.rewrite.refusals import Declined, Everyday, no_weights, not_constant
from graphscope.rewrite.worklist import Miss, Rewriter

RuleFunction: TypeAlias = Callable[[Match, Builder], Value | Refusal | None]


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: OpPattern | EitherPattern
    doc: str
    function: RuleFunction
    source: CodePlace | None


def rule(name: str, pattern: OpPattern | EitherPattern) -> Callable[[RuleFunction], Rule]:
    """Make a rule of a function that returns the value to stand for the pattern's root, a
    Refusal, or None when the match is not worth a word. List the rule in a Plugin."""
    if not all(isinstance(form, OpPattern) for form in forms(pattern)):
        raise GraphscopeError(f"rule {name}: its pattern must have a P.op at the top.")
    return lambda function: Rule(name, pattern, summary(function), function, place_of(function))


class RuleSet(Rewriter):
    """Tries each rule that fits an op's kind, in order, until one fires."""

    def __init__(self, ed: Editor, rules: Sequence[Rule]) -> None:
        super().__init__(ed)
        self.reach = max((depth(each.pattern) for each in rules), default=1)
        self._by_kind: dict[str, list[Rule]] = {}
        for each in rules:
            for kind in top_kinds(each.pattern):
                self._by_kind.setdefault(kind, []).append(each)

    def visit(self, op: Op) -> Iterable[Miss]:
        if not op.outputs or not self.graph.is_used(op.outputs[0]):
            return
        for each in self._by_kind.get(standard_kind(op), ()):
            ways = [
                found
                for found in match_pattern(self.graph, each.pattern, op)
                if self.ed.placement.may_fuse(found.ops)
            ]
            nearest = min((found.distance for found in ways), default=None)
            for found in (found for found in ways if found.distance == nearest):
                result = try_rule(self.ed, each, found)
                if isinstance(result, Value):
                    return
                if result is not None and not isinstance(result, Everyday):
                    yield Miss(each.name, found.in_order, result, each.source)


def try_rule(ed: Editor, rule: Rule, found: Bindings) -> Value | Refusal | None:
    """A Value means that the rule has been applied, as one step. Nothing else leaves a trace."""
    graph, root = ed.graph, found.ops[0]
    if reason := _misfit(graph, found):
        return reason
    last = ed.last_applied
    with ed.step(rule.name, *found.in_order):
        ed.mutator.step.source, ed.mutator.step.within_one_island = (
            rule.source,
            ed.placement.backend is not None,
        )
        result = _call(ed, rule, found)
        if isinstance(result, Value) and found.faults:  # it would fire, but for an override
            result = not_constant(graph, graph.value(found.faults[0].value).id)
        if isinstance(result, Value) and not types_agree(
            result.type, graph.value(root.outputs[0]).type
        ):
            result = _invalid_op(graph, found) or result
        if not isinstance(result, Value) or result.id == root.outputs[0]:
            ed.cancel_step()
            return None if isinstance(result, Value) else result
        ed.replace(root.outputs[0], result)
        made = [
            change.after for change in ed.mutator.step.changes.values() if change.before is None
        ]
        for op in [root, *reversed(made)]:
            if isinstance(op, Op):
                ed.mutator.remove_if_unused(op)
    return None if ed.last_applied is last else result  # a veto has its own step


def _misfit(graph: Graph, found: Bindings) -> Refusal | None:
    """Why the rule's function cannot even be asked. An overridable initializer will do for that."""
    reasons: list[Refusal] = []
    for visit in found.faults:
        value = graph.value(visit.value)
        everyday = len(found.ops) == 1
        if visit.fault == "different-values":
            other = graph.value(found.values[str(visit.name)])
            text = f"{value.name} and {other.name} would have to be the same value"
            reason, everyday = Refusal(visit.fault, text), len(found.ops) < 3
        elif graph.is_overridable(value):
            continue
        else:
            reason = not_constant(graph, value.id)
            everyday |= isinstance(visit.pattern, ConstPattern) and visit.pattern.quiet
        if everyday:
            return Everyday(reason.code, reason.text)
        reasons.append(reason)
    return reasons[0] if reasons else None


def _call(ed: Editor, rule: Rule, found: Bindings) -> Value | Refusal | None:
    # The earliest op's place keeps parallel branches in their order.
    builder = ed.builder(min(found.ops, key=lambda op: op.rank))
    try:
        result = rule.function(Match(ed.graph, found), builder)
    except Declined as stop:
        return stop.reason
    except NotConstant as stop:
        reason = not_constant(ed.graph, stop.value)
        return reason if len(found.ops) > 1 else Everyday(reason.code, reason.text)
    except WeightsError as error:
        return no_weights(error)
    except Exception:
        if invalid := _invalid_op(ed.graph, found):
            return invalid
        raise
    if not isinstance(result, Value | Refusal | None):
        raise TypeError(f"a rule returns a Value, a Refusal or None, not {type(result).__name__}")
    return result


def _invalid_op(graph: Graph, found: Bindings) -> Refusal | None:
    """A rule that trips on such an op is not at fault."""
    for op in found.ops:
        types = [Type() if value is None else graph.value(value).type for value in op.operands]
        try:
            results = infer_op(graph, op, types, small_constants(graph, op))
        except InferenceError:
            return Refusal("invalid-op", f"{op.name} does not accept its operands")
        pairs = zip(op.outputs, results or (), strict=False)
        if not all(types_agree(graph.value(v).type, t) for v, t in pairs if v):
            return Refusal("invalid-op", f"the type of {op.name} does not follow from its operands")
    return None
