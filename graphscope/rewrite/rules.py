"""Rewrite rules: how one is declared, and how it is applied at an op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value, created_ops
from graphscope.ir.steps import CodeLocation, Refusal
from graphscope.ir.types import types_agree
from graphscope.ops.inference.single_op import InferenceError, infer_op, small_constants
from graphscope.ops.operands import NotConstant
from graphscope.ops.own import standard_kind
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.matcher import Bindings, Match, match_pattern
from graphscope.rewrite.passes import doc_summary, source_location
from graphscope.rewrite.pattern import (
    ConstPattern,
    EitherPattern,
    OpPattern,
    alternatives,
    depth,
    root_kinds,
)
from graphscope.rewrite.refusals import Declined, QuietRefusal, no_weights, not_constant
from graphscope.rewrite.worklist import MissedRewrite, Rewriter

RuleFunction: TypeAlias = Callable[[Match, Builder], Value | Refusal | None]


@dataclass(frozen=True)
class Rule:
    """A pattern, and the function that builds a replacement for the pattern's root."""

    name: str
    pattern: OpPattern | EitherPattern
    doc: str
    function: RuleFunction
    source: CodeLocation | None


def rule(name: str, pattern: OpPattern | EitherPattern) -> Callable[[RuleFunction], Rule]:
    """Make a rule of a function. This registers nothing: list the rule in a Plugin.

    The function returns the value that replaces the pattern's root, a Refusal, or None to skip the
    match without a record.
    """
    if not all(isinstance(form, OpPattern) for form in alternatives(pattern)):
        raise GraphscopeError(f"rule {name}: its pattern must have a P.op at the top.")
    return lambda func: Rule(name, pattern, doc_summary(func), func, source_location(func))


class RuleSet(Rewriter):
    """Tries each rule that fits an op's kind, in order, until one fires."""

    def __init__(self, ed: Editor, rules: Sequence[Rule]) -> None:
        super().__init__(ed)
        self.reach = max((depth(each.pattern) for each in rules), default=1)
        self._by_kind: dict[str, list[Rule]] = {}
        for each in rules:
            for kind in root_kinds(each.pattern):
                self._by_kind.setdefault(kind, []).append(each)

    def visit(self, op: Op) -> Iterable[MissedRewrite]:
        """Apply the first rule that fires at an op, and yield the refusals of those before it."""
        if not op.outputs or not self.graph.is_used(op.outputs[0]):
            return
        for each in self._by_kind.get(standard_kind(op), ()):
            matches = match_pattern(self.graph, each.pattern, op)
            allowed = [found for found in matches if self.ed.placement.may_fuse(found.ops)]
            if not allowed:
                continue
            nearest = min(found.distance for found in allowed)
            for found in (found for found in allowed if found.distance == nearest):
                result = try_rule(self.ed, each, found)
                if isinstance(result, Value):
                    return
                if result is not None and not isinstance(result, QuietRefusal):
                    yield MissedRewrite(each.name, found.in_order, result, each.source)


def try_rule(ed: Editor, rule: Rule, found: Bindings) -> Value | Refusal | None:
    """Apply a rule to one match as one step, and return the value that replaced the root.

    If the rule does not apply, the graph is unchanged, and its Refusal or None is returned.
    """
    graph, root = ed.graph, found.ops[0]
    if reason := _mismatch_refusal(graph, found):
        return reason
    last = ed.last_applied
    with ed.step(rule.name, *found.in_order):
        step = ed.mutator.step
        step.source, step.within_one_island = rule.source, ed.placement.backend is not None
        result, old = _call_rule(ed, rule, found), graph.value(root.outputs[0])
        if (
            isinstance(result, Value) and found.mismatches
        ):  # it would fire if the input were constant
            result = not_constant(graph, graph.value(found.mismatches[0].value).id)
        if isinstance(result, Value) and not types_agree(result.type, old.type):
            result = invalid_op_refusal(graph, found.ops) or result
        if not isinstance(result, Value) or result.id == old.id:
            ed.cancel_step()
            return None if isinstance(result, Value) else result
        ed.replace(old, result)
        for op in [root, *reversed(created_ops(step.changes.values()))]:
            ed.mutator.remove_if_unused(op)
    return None if ed.last_applied is last else result  # a veto has its own step


def _mismatch_refusal(graph: Graph, found: Bindings) -> Refusal | None:
    """Return a refusal for a match whose mismatches keep the rule's function from being called.

    An overridable initializer does not: the function is called, to learn whether --freeze would
    help.
    """
    reasons: list[Refusal] = []
    for visit in found.mismatches:
        value = graph.value(visit.value)
        quiet = len(found.ops) == 1
        if visit.mismatch == "different-values":
            other = graph.value(found.values[str(visit.name)])
            text = f"{value.name} and {other.name} would have to be the same value"
            reason, quiet = Refusal(visit.mismatch, text), len(found.ops) < 3
        elif graph.is_overridable(value):
            continue
        else:
            reason = not_constant(graph, value.id)
            quiet |= isinstance(visit.pattern, ConstPattern) and visit.pattern.quiet
        if quiet:
            return QuietRefusal(reason.code, reason.text)
        reasons.append(reason)
    return reasons[0] if reasons else None


def _call_rule(ed: Editor, rule: Rule, found: Bindings) -> Value | Refusal | None:
    """Call a rule's function, and turn the exceptions that mean a refusal into one."""
    # The earliest op's place keeps parallel branches in their order.
    builder = ed.builder(min(found.ops, key=lambda op: op.rank))
    try:
        result = rule.function(Match(ed.graph, found), builder)
    except Declined as stop:
        return stop.reason
    except NotConstant as stop:
        reason = not_constant(ed.graph, stop.value)
        return reason if len(found.ops) > 1 else QuietRefusal(reason.code, reason.text)
    except WeightsError as error:
        return no_weights(error)
    except Exception:
        if invalid := invalid_op_refusal(ed.graph, found.ops):
            return invalid
        raise
    if not isinstance(result, Value | Refusal | None):
        raise TypeError(f"a rule returns a Value, a Refusal or None, not {type(result).__name__}")
    return result


def invalid_op_refusal(graph: Graph, ops: Iterable[Op]) -> Refusal | None:
    """Return a refusal if a matched op fails type inference, so that the rule is not blamed."""
    for op in ops:
        try:
            results = infer_op(graph, op, graph.types(op.operands), small_constants(graph, op))
        except InferenceError:
            return Refusal("invalid-op", f"{op.name} does not accept its operands")
        pairs = zip(op.outputs, results or (), strict=False)
        if not all(types_agree(graph.value(v).type, t) for v, t in pairs if v):
            return Refusal("invalid-op", f"the type of {op.name} does not follow from its operands")
    return None
