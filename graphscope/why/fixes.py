"""Changes that give fewer islands. Each is tried, by running the compiler with it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

from graphscope.backends import choose_backends
from graphscope.base.errors import CompileError, GraphscopeWarning, OptionError
from graphscope.compiler.driver import run_passes
from graphscope.compiler.pipeline import Pipeline, known_backends, plan
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.plugin import Backend
from graphscope.trace.lineage.history import provenance_of
from graphscope.trace.model import Trace
from graphscope.why.fix_candidates import Idea, Ideas
from graphscope.why.partition import Partition

# What all trials may cost, and what one of each sort does, in tenths of a compile. These are counts
# and not times, so that the answer is the same on every machine.
_BUDGET, _WHOLE, _FROM_ASSIGN = 24, 10, 2
_SMALL = 500  # ops, for which every trial together takes no time to speak of
_EARLY = ("prepare", "simplify")


@dataclass(frozen=True)
class Fix:
    idea: Idea
    island_count: int
    crossing_bytes: int

    @property
    def cost(self) -> tuple[int, int]:
        return self.island_count, self.crossing_bytes


@dataclass(frozen=True)
class Fixes:
    each: list[Fix]  # the best first
    together: Fix | None  # every kind supported at once
    untried: int


def find_fixes(trace: Trace, pipeline: Pipeline, now: Partition) -> Fixes:
    if now.count < 2:
        return Fixes([], None, 0)
    trials = _Trials(trace, pipeline, now)
    ideas = Ideas(trace, pipeline.options, trials.backends, now)
    kinds = ideas.single_kinds()
    singles = {kind: trials.run(ideas.support([kind])) for kind in kinds[:1]}
    together = trials.run(ideas.support(kinds)) if kinds[1:] else None
    singles |= {kind: trials.run(ideas.support([kind])) for kind in kinds[1:4]}

    def helps(fix: Fix | None) -> bool:
        return fix is not None and fix.island_count < now.count

    pairs = (
        pair for pair in ideas.pairs_of_kinds() if not any(helps(singles.get(k)) for k in pair)
    )
    rest = [*map(ideas.support, list(pairs)[:2] if kinds[2:] else ()), *ideas.others()]
    tried = [*singles.values(), *map(trials.run, rest)]
    tried += [trials.run(ideas.support([kind])) for kind in kinds[4:]]
    if not any(map(helps, tried)):  # no one change is enough
        tried.append(together)
    present = (now.count, now.crossing_bytes())
    better = [fix for fix in tried if fix and fix.cost < present]
    better.sort(key=lambda fix: (*fix.cost, len(fix.idea.options)))
    return Fixes(better, together, trials.untried)


class _Trials:
    def __init__(self, trace: Trace, pipeline: Pipeline, now: Partition) -> None:
        late = (run.offset for run in trace.passes if run.stage not in _EARLY)
        start = next(late, len(trace.steps))
        self._first, self._simplified = trace.at(0), trace.at(start)
        self._provenance = provenance_of(trace, start)
        backends = choose_backends(pipeline.options.backends, known_backends(pipeline.plugins))
        self._options = replace(pipeline.options, backends=backends, plugins=pipeline.plugins)
        self.backends = {backend.name: backend for backend in backends}
        self._remembering = [self._with_memory(backend, now.graph) for backend in backends]
        small = sum(op.computes for op in self._first.store.ops.values()) <= _SMALL
        self._left = 10 * _BUDGET if small else _BUDGET
        self.untried = 0

    def run(self, idea: Idea) -> Fix | None:
        options = replace(self._options, **idea.changes)
        # G-API's loop is most of a compile, so a trial of it costs as much.
        cost = _WHOLE if idea.whole or options.fusion == "gapi" else _FROM_ASSIGN
        if cost > self._left:
            self.untried += 1
            return None
        self._left -= cost
        pipeline = plan(options if idea.whole else replace(options, backends=self._remembering))
        # Our own lowering stays inside islands, so it cannot change their number.
        passes = [each for each in pipeline.passes if each.stage != "lower" or each.watched]
        passes = [each for each in passes if idea.whole or each.stage not in _EARLY]
        graph, provenance = (
            (self._first, None) if idea.whole else (self._simplified, self._provenance)
        )
        try:
            with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
                graph = run_passes(graph, replace(pipeline, passes=tuple(passes)), (), provenance)
        except (CompileError, OptionError):
            return None  # it clashes with another option
        result = Partition(graph)
        return Fix(idea, result.count, result.crossing_bytes())

    def _with_memory(self, backend: Backend, assigned: Graph) -> Backend:
        """These trials all start from one graph, so each op is asked about once."""
        verdicts: dict[int, Refusal | None] = {}
        for op in self._simplified.ops(ROOT):
            affinity = None if op.bodies else assigned.fact(op, Affinity)
            if affinity and affinity.backend == backend.name:
                verdicts[op.id] = None
            for name, code, text in affinity.declined if affinity else ():
                if name == backend.name and code != "placed":
                    verdicts[op.id] = Refusal(code, text)

        def check(graph: Graph, op: Op) -> Refusal | None:
            if op.id not in verdicts:
                verdicts[op.id] = backend.check(graph, op)
            return verdicts[op.id]

        return replace(backend, check=check)
