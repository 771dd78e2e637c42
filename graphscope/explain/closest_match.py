"""How far a pattern gets around an op, found with the compiler's own matcher."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, Op
from graphscope.ir.steps import Refusal
from graphscope.ops.own import standard_kind
from graphscope.rewrite.matcher import Bindings, Visit, match_pattern
from graphscope.rewrite.pattern import OpPattern, Pattern, alternatives, depth, op_alternatives
from graphscope.trace.dataflow import Dataflow

_MAX_ROOTS = 200
_Subpattern = tuple[OpPattern, OpPattern | None, frozenset[OpPattern]]


@dataclass(frozen=True)
class PartialMatch:
    """A match of a rule's pattern, or of a part of it, with whatever did not fit."""

    graph: Graph
    found: Bindings
    missing_consumer: OpPattern | None  # if only a part matched: the op that would have to read it
    size: int  # how many ops a whole match would have

    @property
    def has_every_op(self) -> bool:
        """Whether each op of the pattern was found, though an operand may still be wrong."""
        return self.missing_consumer is None and not self._mismatches

    @property
    def matched_share(self) -> float:
        """The fraction of the pattern's ops that were found."""
        return len(self.found.ops) / self.size

    @property
    def score(self) -> tuple[float, ...]:
        """A sort key by which the match that is closest to a whole one is the greatest."""
        wires, faults = self.found.distance
        count = len(self.found.ops)
        if self.has_every_op:
            return True, -wires, -faults, count
        return False, count, self.matched_share, self.missing_consumer is None, -wires, -faults

    @property
    def _mismatches(self) -> list[Visit]:
        """The places in the pattern at which the op, or its number of operands, is wrong."""
        return [visit for visit in self.found.mismatches if str(visit.mismatch).startswith("wrong")]

    def obstacle(self) -> tuple[Op, Refusal]:
        """The op that stands where the pattern wants another, and why it does not fit.

        Ask only if some op is missing.
        """
        graph, root = self.graph, self.found.ops[0]
        if self._mismatches:
            mismatch = self._mismatches[0]
            if mismatch.value is None:
                reader = self._consumer_of(mismatch)
                return reader, Refusal("wrong-operands", f"{reader.name} omits an operand")
            op = graph.producer(mismatch.value)
            if mismatch.mismatch == "wrong-operands":
                return op, Refusal(
                    mismatch.mismatch, f"{op.name} has more operands than the pattern"
                )
            assert isinstance(mismatch.pattern, OpPattern)
            wanted, reader = describe_kinds(mismatch.pattern), self._consumer_of(mismatch)
            if standard_kind(op) in mismatch.pattern.kinds:
                return op, Refusal("wrong-op", f"{reader.name} reads a later result of {op.name}")
            text = f"{reader.name} reads {describe_op(op)}, where the pattern wants {wanted}"
            return op, Refusal("wrong-op", text)
        assert self.missing_consumer is not None
        readers = graph.readers(root.outputs[0])
        goes = ", ".join(map(describe_op, readers[:3])) or "nothing"
        wanted = describe_kinds(self.missing_consumer)
        text = f"the result of {root.name} goes to {goes}, where the pattern wants {wanted}"
        return (*readers, root)[0], Refusal("wrong-op", text)

    def _consumer_of(self, visit: Visit) -> Op:
        """The matched op whose operand the matcher was looking at in this visit."""
        earlier = self.found.visits[: self.found.visits.index(visit)]
        parent = next(each for each in reversed(earlier) if each.depth < visit.depth)
        return self.graph.producer(parent.value)


def closest_match(flow: Dataflow, pattern: Pattern, ops: Iterable[Op]) -> PartialMatch | None:
    """Find the best match of a pattern, or of a part of it, that holds or stops at one of `ops`."""
    matches = (match for op in ops for match in _matches_around(flow, pattern, op))
    return max(matches, key=lambda each: each.score, default=None)


def _matches_around(flow: Dataflow, pattern: Pattern, op: Op) -> Iterator[PartialMatch]:
    """Yield each match of each part of a pattern that holds `op`, or fails at it."""
    roots = [op, *islice(flow.descendants(op.id, depth(pattern) - 1), _MAX_ROOTS - 1)]
    for part, consumer, around in _subpatterns(pattern):
        for root in (root for root in roots if standard_kind(root) in part.kinds):
            for found in match_pattern(flow.graph, part, root, past_mismatches=True):
                wrong = [visit for visit in found.mismatches if visit.mismatch == "wrong-op"]
                holds_op = any(each.id == op.id for each in found.ops)
                if holds_op or (found.ops and any(visit.value in op.outputs for visit in wrong)):
                    missing = around.union(*(_required_ops(visit.pattern) for visit in wrong))
                    missing -= {visit.pattern for visit in found.visits if visit not in wrong}
                    yield PartialMatch(flow.graph, found, consumer, len(found.ops) + len(missing))


def describe_op(op: Op) -> str:
    """Name an op for a sentence: "conv1 (Conv)", or "the input x"."""
    roles = {INPUT: "the input", OUTPUT: "the output", CONSTANT: "the constant"}
    return f"{op.name} ({op.kind})" if op.computes else f"{roles[op.kind]} {op.name}"


def describe_kinds(pattern: OpPattern) -> str:
    """List the op kinds that a pattern accepts, for a sentence: "Add or Sub"."""
    kinds = pattern.kinds if len(pattern.kinds) < 6 else (*pattern.kinds[:3], "the like")
    return " or ".join(kinds)


def _subpatterns(pattern: Pattern) -> Iterator[_Subpattern]:
    """Yield each op of a pattern, with its consumer and the fewest other ops that a match needs."""
    seen: set[OpPattern] = set()
    queue: list[_Subpattern] = [(form, None, frozenset()) for form in op_alternatives(pattern)]
    for form, parent, around in queue:
        if form not in seen:
            seen.add(form)
            yield form, parent, around
            for n, operand in enumerate(form.operands):
                siblings = (*form.operands[:n], *form.operands[n + 1 :])
                wider = around.union([form], *map(_required_ops, siblings))
                queue += [(inner, form, wider) for inner in op_alternatives(operand)]


def _required_ops(pattern: Pattern) -> frozenset[OpPattern]:
    """The smallest set of ops that a match of the pattern must have, over its alternatives."""
    choices = (
        frozenset({form}).union(*map(_required_ops, form.operands))
        if isinstance(form, OpPattern)
        else frozenset()
        for form in alternatives(pattern)
    )
    return min(choices, key=len, default=frozenset())
