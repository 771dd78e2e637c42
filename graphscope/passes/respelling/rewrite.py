"""How a rewrite is declared, and how it is applied to the ops that a device refuses."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.base.errors import GraphscopeWarning, InvariantError, WeightsError
from graphscope.ir.records import ROOT, Op, Value
from graphscope.ir.steps import CodeLocation, Refusal
from graphscope.ops.operands import NotConstant
from graphscope.ops.own import standard_kind
from graphscope.passes.respelling.speller import Speller
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.matcher import match_pattern
from graphscope.rewrite.passes import doc_summary, source_location
from graphscope.rewrite.pattern import all_kinds, root_kinds
from graphscope.rewrite.refusals import Declined, QuietRefusal, no_weights, not_constant
from graphscope.rewrite.rules import Rule, invalid_op_refusal, try_rule

# It returns the op's new results, or None if it has edited the graph itself.
RewriteFunction: TypeAlias = Callable[[Speller], Value | Sequence[Value] | None]
MAX_ROUNDS = 3  # of respelling what an earlier rewrite made, as two may undo each other


@dataclass(frozen=True, eq=False)
class Rewrite:
    """One equivalent form for some kinds of op.

    `action` words it in a plan, with `{ops}` for the ops' number and kind. One that `is_exact`
    gives the same results in real arithmetic.
    """

    name: str
    kinds: Collection[str]  # empty for any
    action: str
    doc: str
    function: RewriteFunction | Rule
    source: CodeLocation | None
    is_exact: bool = True

    @classmethod
    def from_rule(cls, rule: Rule) -> Rewrite:
        """Make a rewrite of a plugin's rule, which then fires only where it covers a refused op."""
        action = f"respell {{ops}} with {rule.name}"
        return cls(rule.name, set(all_kinds(rule.pattern)), action, rule.doc, rule, rule.source)

    def may_apply_to(self, op: Op) -> bool:
        """Whether the op is of a kind that this respells."""
        return not self.kinds or standard_kind(op) in self.kinds

    def would_apply(self, ed: Editor, ops: Sequence[Op]) -> bool:
        """Whether it would respell any of these ops. The graph is left as it is."""
        for op in filter(self.may_apply_to, ops):
            if isinstance(self.function, Rule):
                return True  # only a trial tells
            with ed.step(self.name, op):
                reason = _call(self.function, Speller(ed, op, for_provider=False))
                ed.cancel_step()
            if reason is None:
                return True
        return False

    def apply(self, ed: Editor, refused: Sequence[int], *, for_provider: bool) -> bool:
        """Respell the ops with these ids, in a step for each, and return whether any fitted."""
        last = ed.last_applied
        if isinstance(self.function, Rule):
            _apply_rule(ed, self.function, set(refused))
            return ed.last_applied is not last
        ops = (ed.graph.op(key) for key in refused if key in ed.graph)  # a step may take several
        for op in filter(self.may_apply_to, ops):
            with ed.step(self.name, op):
                ed.mutator.step.source = self.source
                reason = _call(self.function, Speller(ed, op, for_provider=for_provider))
                if isinstance(reason, QuietRefusal) or (self.name, op.id) in ed.reported_misses:
                    ed.cancel_step()
                elif reason is not None:
                    ed.reported_misses.add((self.name, op.id))
                    ed.refuse(reason)
        return ed.last_applied is not last


def rewrite(
    name: str, kinds: str, action: str = "spell out {ops}", *, is_exact: bool = True
) -> Callable[[RewriteFunction], Rewrite]:
    """Make a rewrite of a function. `kinds` has the kinds of op that it takes, between spaces."""
    return lambda function: Rewrite(
        name, kinds.split(), action, doc_summary(function), function, source_location(function),
        is_exact,
    )  # fmt: skip


def apply_in_rounds(
    where: str,
    rewrites: Sequence[Rewrite],
    run_round: Callable[[Sequence[Rewrite]], Collection[str]],
) -> None:
    """Call `run_round`, which applies some rewrites to what is refused and names those that fitted.

    The rewrites come into play one at a time, and each brings further rounds while any fits. So a
    longer list carries on from where a shorter one ends, and the entries of a plan add up.
    """
    applied: set[str] = set()
    for count in range(1, len(rewrites) + 1):
        for _ in range(MAX_ROUNDS):
            applied.update(names := run_round(rewrites[:count]))
            if not names:
                break
    for name in (each.name for each in rewrites if each.name not in applied):
        text = f"--rewrite {name} does nothing, as it fits no op that is refused"
        warnings.warn(f"{where}: {text}.", GraphscopeWarning, stacklevel=1)


def _call(function: RewriteFunction, speller: Speller) -> Refusal | None:
    """Call a rewrite's function and put its results in place, or return why it does not apply."""
    try:
        speller.finish(function(speller))
    except Declined as stop:
        return stop.reason
    except NotConstant as stop:
        return not_constant(speller.graph, stop.value)
    except WeightsError as error:
        return no_weights(error)
    except InvariantError as error:  # as when an old opset's Add takes no integers
        return Refusal("invalid-op", str(error))
    except Exception:
        if invalid := invalid_op_refusal(speller.graph, [speller.op]):
            return invalid
        raise
    return None


def _apply_rule(ed: Editor, rule: Rule, refused: Collection[int]) -> None:
    """Apply a rule at each of its matches that covers a refused op."""
    graph, kinds = ed.graph, root_kinds(rule.pattern)
    for key in [op.id for op in graph.ops(ROOT) if standard_kind(op) in kinds]:
        matches = list(match_pattern(graph, rule.pattern, graph.op(key))) if key in graph else []
        for found in matches:
            if any(op.id in refused for op in found.ops):
                if isinstance(try_rule(ed, rule, found), Value):
                    break
