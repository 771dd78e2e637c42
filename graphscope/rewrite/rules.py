"""Rules, and the one worklist driver that applies them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.ir.errors import WeightsError, one_line
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import summary
from graphscope.rewrite.pattern import (
    Bindings,
    Match,
    OpPattern,
    OptionalPattern,
    Pattern,
    match_pattern,
)

RuleFunction: TypeAlias = Callable[[Match, Builder], Value | Refusal | None]


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: OpPattern
    doc: str
    function: RuleFunction


def rule(name: str, pattern: OpPattern) -> Callable[[RuleFunction], Rule]:
    """Make a rule of a function that returns the value to stand for the pattern's root, a
    Refusal, or None when the match is not worth a word. List the rule in a Plugin."""
    return lambda function: Rule(name, pattern, summary(function), function)


def overridable(graph: Graph, value: int) -> Refusal:
    name = graph._origin(value).name
    text = f"{name} is an input that a caller may override; --freeze makes it a constant"
    return Refusal("overridable", text, input=name)


def no_weights(error: WeightsError) -> Refusal:
    return Refusal("no-weights", one_line(error))


def apply_rules(ed: Editor, rules: Sequence[Rule]) -> None:
    """Rewrite until no rule fires. Ops near each change are tried again."""
    _Driver(ed, rules).run()


class _Driver:
    def __init__(self, ed: Editor, rules: Sequence[Rule]) -> None:
        self.ed, self.graph = ed, ed.graph
        self.by_kind: dict[str, list[Rule]] = {}
        for each in rules:
            for kind in each.pattern.kinds:
                self.by_kind.setdefault(kind, []).append(each)
        self.reach = max((_depth(each.pattern) for each in rules), default=0)
        self.queue: deque[int] = deque()
        self.queued: set[int] = set()
        self.refused: set[tuple[str, int]] = set()

    def run(self) -> None:
        self.enqueue(self.graph.ops())
        while self.queue:
            key = self.queue.popleft()
            self.queued.remove(key)
            if key in self.graph:
                op = self.graph.op(key)
                any(self.try_rule(each, op) for each in self.by_kind[op.qualified_kind])

    def enqueue(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if op.id not in self.queued and op.qualified_kind in self.by_kind:
                self.queued.add(op.id)
                self.queue.append(op.id)

    def try_rule(self, rule: Rule, root: Op) -> bool:
        if not root.outputs or not self.graph.is_used(root.outputs[0]):
            return False
        misses: list[tuple[Bindings, Refusal]] = []
        for found in sorted(
            match_pattern(self.graph, rule.pattern, root), key=lambda b: len(b.not_constant)
        ):
            result = self.attempt(rule, found)
            if isinstance(result, Value):
                return True
            if result is not None:
                misses.append((found, result))
        if misses and (rule.name, root.id) not in self.refused:
            self.refused.add((rule.name, root.id))
            found, reason = misses[0]
            with self.ed.step(rule.name, *reversed(found.ops)):
                self.ed.refuse(reason)
        return False

    def attempt(self, rule: Rule, found: Bindings) -> Value | Refusal | None:
        ed, graph, root = self.ed, self.graph, found.ops[0]
        if variable := [v for v in found.not_constant if not graph._is_overridable(v)]:
            text = f"{graph.value(variable[0]).name} is not a constant"
            return Refusal("not-constant", text) if len(found.ops) > 1 else None
        with ed.step(rule.name, *reversed(found.ops)):
            # The earliest op's place keeps parallel branches in their order.
            first = min(found.ops, key=lambda op: op.rank)
            try:
                result = rule.function(Match(graph, found), ed.builder(first))
            except WeightsError as error:
                result = no_weights(error)
            if not isinstance(result, Value | Refusal | None):
                raise TypeError(f"a rule returns a Value, a Refusal or None, not {result!r}")
            if isinstance(result, Value) and found.not_constant:
                result = overridable(graph, found.not_constant[0])
            if not isinstance(result, Value) or result.id == root.outputs[0]:
                ed._cancel()
                return None if isinstance(result, Value) else result
            ed.replace(root.outputs[0], result)
            made = [c.after for c in ed._step.changes.values() if c.before is None]
            for op in [root, *reversed(made)]:
                if isinstance(op, Op):
                    ed._sweep(op)
            self.revisit(c.after or c.before for c in ed._step.changes.values())
        return result

    def revisit(self, changed: Iterable[object]) -> None:
        """A change can complete a pattern as far downstream as the deepest pattern reaches."""
        graph = self.graph
        touched = [op for op in changed if isinstance(op, Op)]
        wave = {op.id: graph.op(op.id) for op in touched if op in graph}
        for op in touched:  # a value that has lost a reader may now have just one
            for value in op.inputs if op not in graph else ():
                if len(graph._links.readers.get(value or -1, ())) == 1:
                    wave |= {reader.id: reader for reader in graph.readers(value)}
        seen = set(wave)
        for _ in range(self.reach):
            self.enqueue(wave.values())
            readers = (r for op in wave.values() for v in op.outputs for r in graph.readers(v))
            wave = {reader.id: reader for reader in readers if reader.id not in seen}
            seen |= wave.keys()


def _depth(pattern: Pattern) -> int:
    if isinstance(pattern, OptionalPattern):
        return _depth(pattern.inner)
    if isinstance(pattern, OpPattern):
        return 1 + max(map(_depth, pattern.operands), default=0)
    return 0
