"""Changes that give fewer islands. Each is tried, by running the compiler with it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

from graphscope.backends import choose_backends
from graphscope.base.errors import CompileError, GraphscopeWarning, OptionError
from graphscope.base.progress import progress_stage
from graphscope.compiler.driver import run_passes
from graphscope.compiler.pipeline import Pipeline, known_backends, plan
from graphscope.explain.fix_candidates import FixCandidate, FixProposer, SupportGap
from graphscope.explain.partition import Partition
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.plugin import Backend
from graphscope.trace.lineage.history import provenance_at
from graphscope.trace.model import Trace

# What all trials may cost, and what one of each sort does, in tenths of a compile. These are counts
# and not times, so that the answer is the same on every machine.
_BUDGET, _FULL_COMPILE, _FROM_ASSIGN = 24, 10, 2
_SMALL_MODEL = 500  # ops, for which every trial together takes no time to speak of
_EARLY_STAGES = ("prepare", "simplify")


@dataclass(frozen=True)
class Fix:
    """A candidate that was tried, and the partition that it gave."""

    candidate: FixCandidate
    island_count: int
    crossing_bytes: int

    @property
    def cost(self) -> tuple[int, int]:
        """A sort key: fewer islands first, and then fewer bytes copied."""
        return self.island_count, self.crossing_bytes


@dataclass(frozen=True)
class FixResults:
    """The changes that improved a partition, and how many went untried."""

    partition: Partition  # that they improve
    ranked: list[Fix]  # the best first
    together: Fix | None  # every kind supported at once
    untried: int
    were_tried: bool = True


def find_fixes(trace: Trace, pipeline: Pipeline, partition: Partition) -> FixResults:
    """Try likely changes of options, within a budget, and rank those that improve the partition."""
    if partition.count < 2:
        return FixResults(partition, [], None, 0)
    trials = _FixTrials(trace, pipeline, partition)
    proposer = FixProposer(trace, pipeline.options, trials.backends, partition)
    gaps = proposer.ranked_gaps()

    def try_support(*gaps: SupportGap) -> Fix | None:
        return trials.run(proposer.add_support(gaps))

    def helps(fix: Fix | None) -> bool:
        return fix is not None and fix.island_count < partition.count

    # The likeliest come first, since the budget may run out.
    singles = {gap: try_support(gap) for gap in gaps[:1]}
    together = try_support(*gaps) if gaps[1:] else None
    singles |= {gap: try_support(gap) for gap in gaps[1:4]}
    pairs = proposer.adjacent_gap_pairs() if gaps[2:] else []
    pairs = [pair for pair in pairs if not any(helps(singles.get(gap)) for gap in pair)]
    tried = [*singles.values(), *(try_support(*pair) for pair in pairs[:2])]
    tried += [*map(trials.run, proposer.other_candidates()), *map(try_support, gaps[4:])]
    if not any(map(helps, tried)):  # no one change is enough
        tried.append(together)
    present = (partition.count, partition.crossing_bytes())
    better = [fix for fix in tried if fix and fix.cost < present]
    better.sort(key=lambda fix: (*fix.cost, len(fix.candidate.options)))
    return FixResults(partition, better, together, trials.untried)


class _FixTrials:
    """Compiles a model again with each candidate, until a fixed budget of work is spent."""

    def __init__(self, trace: Trace, pipeline: Pipeline, partition: Partition) -> None:
        late = (run.offset for run in trace.passes if run.stage not in _EARLY_STAGES)
        start = next(late, len(trace.steps))
        self._first, self._simplified = trace.at(0), trace.at(start)
        self._binding = partition.binding
        self._provenance = provenance_at(trace, start)
        backends = choose_backends(pipeline.options.backends, known_backends(pipeline.plugins))
        self._options = replace(pipeline.options, backends=backends, plugins=pipeline.plugins)
        self.backends = {backend.name: backend for backend in backends}
        self._caching = [self._with_cached_check(each, partition.graph) for each in backends]
        small = sum(op.computes for op in self._first.store.ops.values()) <= _SMALL_MODEL
        self._budget_left = 10 * _BUDGET if small else _BUDGET
        self.untried = 0

    def run(self, candidate: FixCandidate) -> Fix | None:
        """Compile with a candidate, or return None if that fails or is over the budget."""
        options = replace(self._options, **candidate.changes)
        # G-API's loop is most of a compile, so a trial of it costs as much.
        cost = _FULL_COMPILE if candidate.recompiles or options.fusion == "gapi" else _FROM_ASSIGN
        if cost > self._budget_left:
            self.untried += 1
            return None
        self._budget_left -= cost
        backends = options.backends if candidate.recompiles else self._caching
        pipeline = plan(replace(options, backends=backends))
        # Our own lowering stays inside islands, so it cannot change their number.
        passes = [
            each for each in pipeline.passes if each.stage != "lower" or each.runs_plugin_code
        ]
        graph, provenance = self._first, None
        if not candidate.recompiles:
            passes = [each for each in passes if each.stage not in _EARLY_STAGES]
            graph, provenance = self._simplified, self._provenance
        try:
            with (
                warnings.catch_warnings(action="ignore", category=GraphscopeWarning),
                progress_stage(f"trying {' '.join(candidate.options[:2])}"),
            ):
                graph = run_passes(graph, replace(pipeline, passes=tuple(passes)), (), provenance)
        except (CompileError, OptionError):
            return None  # it clashes with another option
        result = Partition(graph, self._binding)
        return Fix(candidate, result.count, result.crossing_bytes())

    def _with_cached_check(self, backend: Backend, assigned: Graph) -> Backend:
        """Copy a backend so that its `check` is asked once about each op, across all trials.

        They all start from one graph. `assigned` supplies the answers that it has given already.
        """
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
