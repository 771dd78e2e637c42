"""How far a pattern gets around an op, found with the compiler's own matcher."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, Op
from graphscope.ir.steps import Refusal
from graphscope.ops.own import standard_kind
from graphscope.rewrite.matcher import Bindings, Visit, match_pattern
from graphscope.rewrite.pattern import OpPattern, Pattern, depth, forms, op_forms

_MAX_ROOTS = 200


@dataclass(frozen=True)
class Closest:
    graph: Graph
    found: Bindings
    above: OpPattern | None  # if only a part matched: the op that would have to read it
    size: int  # how many ops a whole match would have

    @property
    def has_every_op(self) -> bool:
        return self.above is None and not self._stops

    @property
    def nearness(self) -> float:
        return len(self.found.ops) / self.size

    @property
    def score(self) -> tuple[float, ...]:
        wires, faults = self.found.distance
        count = len(self.found.ops)
        if self.has_every_op:
            return True, -wires, -faults, count
        return False, count, self.nearness, self.above is None, -wires, -faults

    @property
    def _stops(self) -> list[Visit]:
        return [visit for visit in self.found.faults if str(visit.fault).startswith("wrong")]

    def obstacle(self) -> tuple[Op, Refusal]:
        """The op that stands where another is wanted. Ask only if some op is missing."""
        graph, root = self.graph, self.found.ops[0]
        if self._stops:
            stop = self._stops[0]
            if stop.value is None:
                reader = self._reader_of(stop)
                return reader, Refusal("wrong-operands", f"{reader.name} omits an operand")
            op = graph.producer(stop.value)
            if stop.fault == "wrong-operands":
                return op, Refusal(stop.fault, f"{op.name} has more operands than the pattern")
            assert isinstance(stop.pattern, OpPattern)
            wanted, reader = wanted_kinds(stop.pattern), self._reader_of(stop)
            if standard_kind(op) in stop.pattern.kinds:
                return op, Refusal("wrong-op", f"{reader.name} reads a later result of {op.name}")
            text = f"{reader.name} reads {describe(op)}, where the pattern wants {wanted}"
            return op, Refusal("wrong-op", text)
        assert self.above is not None
        readers = graph.readers(root.outputs[0])
        goes = ", ".join(map(describe, readers[:3])) or "nothing"
        text = f"the result of {root.name} goes to {goes}, where the pattern wants "
        return (*readers, root)[0], Refusal("wrong-op", text + wanted_kinds(self.above))

    def _reader_of(self, visit: Visit) -> Op:
        earlier = self.found.trail[: self.found.trail.index(visit)]
        parent = next(each for each in reversed(earlier) if each.depth < visit.depth)
        return self.graph.producer(parent.value)


def closest(graph: Graph, pattern: Pattern, op: Op) -> Closest | None:
    """The best match of the pattern, or of a part of it, that holds `op` or stops at it."""
    best, roots = None, _downstream(graph, op, depth(pattern))
    for part, above, around in _parts(pattern):
        for root in (root for root in roots if standard_kind(root) in part.kinds):
            for found in match_pattern(graph, part, root, patient=True):
                stops = [visit for visit in found.faults if visit.fault == "wrong-op"]
                if not found.ops or not (
                    any(each.id == op.id for each in found.ops)
                    or any(visit.value in op.outputs for visit in stops)
                ):
                    continue
                missing = around.union(*(_fewest_ops(visit.pattern) for visit in stops))
                missing -= {visit.pattern for visit in found.trail if visit not in stops}
                candidate = Closest(graph, found, above, len(found.ops) + len(missing))
                if best is None or candidate.score > best.score:
                    best = candidate
    return best


def describe(op: Op) -> str:
    roles = {INPUT: "the input", OUTPUT: "the output", CONSTANT: "the constant"}
    return f"{op.name} ({op.kind})" if op.computes else f"{roles[op.kind]} {op.name}"


def wanted_kinds(pattern: OpPattern) -> str:
    kinds = pattern.kinds if len(pattern.kinds) < 6 else (*pattern.kinds[:3], "the like")
    return " or ".join(kinds)


def _parts(pattern: Pattern) -> Iterator[tuple[OpPattern, OpPattern | None, frozenset[OpPattern]]]:
    """Each op of the pattern, the one above it, and the fewest others that it needs around it."""
    seen: set[OpPattern] = set()
    queue: list[tuple[OpPattern, OpPattern | None, frozenset[OpPattern]]]
    queue = [(form, None, frozenset()) for form in op_forms(pattern)]
    for form, parent, around in queue:
        if form not in seen:
            seen.add(form)
            yield form, parent, around
            for n, operand in enumerate(form.operands):
                siblings = (*form.operands[:n], *form.operands[n + 1 :])
                wider = around.union([form], *map(_fewest_ops, siblings))
                queue += [(inner, form, wider) for inner in op_forms(operand)]


def _fewest_ops(pattern: Pattern) -> frozenset[OpPattern]:
    choices = (
        frozenset({form}).union(*map(_fewest_ops, form.operands))
        if isinstance(form, OpPattern)
        else frozenset()
        for form in forms(pattern)
    )
    return min(choices, key=len, default=frozenset())


def _downstream(graph: Graph, op: Op, levels: int) -> list[Op]:
    found, wave = {op.id: op}, [op]
    for _ in range(levels - 1):
        readers = (reader for each in wave for v in each.outputs for reader in graph.readers(v))
        wave = list({r.id: r for r in readers if r.id not in found}.values())[:_MAX_ROOTS]
        found |= {each.id: each for each in wave}
    return list(found.values())[:_MAX_ROOTS]
