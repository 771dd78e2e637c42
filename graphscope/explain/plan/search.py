"""The search for a plan: the best cure first, then ask again, and try together what fails alone."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, brief_error
from graphscope.base.progress import progress_stage
from graphscope.explain.plan.cures import Cure, cures_for
from graphscope.explain.plan.output_check import OutputChange, OutputCheck
from graphscope.explain.plan.trials import Trial, TrialRunner
from graphscope.external.providers.reasons import BY_DESIGN
from graphscope.ir.graph import Graph
from graphscope.passes.respelling.rewrite import Rewrite

# The budget is in ops partitioned, and not in time, so the plan is the same on every machine.
_BUDGET, _MIN_TRIALS, _MAX_TRIALS = 20_000, 8, 80
_MUCH_WORK = 0.05  # a share of the model's, which outweighs any number of partitions
_LITTLE_WORK = 0.01  # a share that may go back to the host, for fewer partitions
_MAX_CHAIN = 4  # cures, each for the ops that the one before made
# Relative L2 errors of an output: what is still rounding, and what rules a cure out.
_ROUNDING, _NARROW_ROUNDING = 1e-4, 2e-2
_MAX_EXACT_ERROR, _MAX_INEXACT_ERROR = 0.05, 0.25


class _Attempt(NamedTuple):
    """Some cures, and their trial."""

    cures: tuple[Cure, ...]
    trial: Trial


@dataclass
class PlanEntry:
    """Cures that help together, and the model with them and with all the entries before."""

    cures: tuple[Cure, ...]
    trial: Trial
    change: OutputChange
    is_exact: bool


@dataclass
class Plan:
    """Changes to the model, in the order in which they were found to help."""

    first: Trial  # of the model as it is
    is_tried: bool  # on the partitioner, and not just predicted
    entries: list[PlanEntry] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)  # sentences on what looked good and was not
    untried: int = 0

    @property
    def last(self) -> Trial:
        """The trial of the whole plan."""
        return self.entries[-1].trial if self.entries else self.first


def find_plan(partitioner: TrialRunner, rewrites: Sequence[Rewrite], check: OutputCheck) -> Plan:
    """Search for the changes that put most of a model's work on the device, in few partitions."""
    with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
        return _Search(partitioner, rewrites, check).run()


class _Search:
    """A greedy search for a plan, within a budget of trials."""

    def __init__(
        self, partitioner: TrialRunner, rewrites: Sequence[Rewrite], check: OutputCheck
    ) -> None:
        self._partitioner, self._rewrites, self._check = partitioner, rewrites, check
        self._plan = Plan(partitioner.first, partitioner.is_real)
        partition = partitioner.first.partition
        self._binding, self._work = partition.binding, max(1, partition.work[0] + partition.work[1])
        size = max(1, len(partition.model.island_of))
        self._trials_left = min(max(_BUDGET // size, _MIN_TRIALS), _MAX_TRIALS)
        self._tried: dict[tuple[Cure, ...], Trial | None] = {}  # on top of the plan so far
        self._useless: set[Cure] = set()  # alone, when last tried
        self._banned: set[Cure] = set()

    def run(self) -> Plan:
        """Find the plan, and make sure that it compiles in full."""
        plan = self._plan
        self._extend()
        while plan.entries and (error := self._partitioner.compile_in_full(plan.last)):
            entry = plan.entries.pop()
            text = "; ".join(cure.describe(entry.trial) for cure in entry.cures)
            plan.rejected.append(f"{text}: the model is taken, but does not compile ({error})")
            self._banned.update(entry.cures)
            self._tried.clear()
            self._extend()
        self._join_entries_that_help_together()
        return plan

    def _extend(self) -> None:
        """Add entries to the plan while anything helps."""
        while attempt := self._best_attempt():
            if entry := self._checked(attempt):
                self._plan.entries.append(entry)
                self._tried.clear()
            else:
                self._banned.update([c for c in attempt.cures if not c.is_exact] or attempt.cures)

    def _cures(self, trial: Trial) -> list[Cure]:
        return [c for c in cures_for(trial, self._rewrites, self._binding) if c not in self._banned]

    def _best_attempt(self) -> _Attempt | None:
        """The best attempt. Inexact ones come last, so that a user can stop before them."""
        cures = self._cures(self._plan.last)
        exact = [cure for cure in cures if cure.is_exact]
        sizes = [cure for cure in cures if cure.sizes]  # which hide every other cause
        fresh = [cure for cure in exact if cure not in self._useless]
        larger = [c.enlarged() for c in sizes if c.is_guess and not self._try((c,))]
        larger = [cure for cure in larger if cure not in self._banned]
        if found := self._best_alone(larger or sizes) or self._best_alone(fresh):
            return found
        inexact = self._best_alone([cure for cure in cures if not cure.is_exact])  # while it can
        found = self._best_alone(exact) or self._first_together(exact) or inexact
        return found or self._first_together(cures)

    def _best_alone(self, cures: Sequence[Cure]) -> _Attempt | None:
        attempts = [a for cure in cures if (a := self._try((cure,))) and self._helps(a)]
        self._useless |= set(cures) - {each.cures[0] for each in attempts}
        return min(attempts, key=self._rank, default=None)

    def _first_together(self, cures: Sequence[Cure]) -> _Attempt | None:
        tried = (self._try(together) for together in self._combinations(cures))
        found = next((each for each in tried if each and self._helps(each)), None)
        return self._without_needless(found) if found else None

    def _combinations(self, cures: Sequence[Cure]) -> Iterator[tuple[Cure, ...]]:
        """Yield each cure with those for the ops that it makes; then all together; then pairs."""
        known = self._cures(self._plan.last) if cures else []
        for cure in cures:
            chain: tuple[Cure, ...] = (cure,)
            while len(chain) < _MAX_CHAIN and (attempt := self._try(chain)):
                if not (
                    more := [c for c in self._cures(attempt.trial) if c.is_exact and c not in known]
                ):
                    break
                yield from ((*chain, each) for each in more)
                chain += tuple(more)
                yield chain
        if cures[2:]:
            yield tuple(cures)
        yield from combinations(cures, 2)

    def _without_needless(self, attempt: _Attempt) -> _Attempt:
        """Drop each cure without which the rest do as well."""
        for cure in reversed(attempt.cures):
            rest = tuple(each for each in attempt.cures if each != cure)
            if rest and (fewer := self._try(rest)) and self._rank(fewer) <= self._rank(attempt):
                attempt = fewer
        return attempt

    def _try(self, cures: tuple[Cure, ...]) -> _Attempt | None:
        """Try some cures on top of the plan. None if that fails, or the budget is spent."""
        if cures not in self._tried:
            self._tried[cures], options = None, self._plan.last.options
            for cure in cures:
                options = cure.added_to(options)
            self._plan.untried += not self._trials_left
            if self._trials_left:
                self._trials_left -= 1
                try:
                    with progress_stage(f"trying {' '.join(cures[-1].words)}"):
                        self._tried[cures] = self._partitioner.trial(options)
                except GraphscopeError as error:
                    self._note_failure(cures, error)
        trial = self._tried[cures]
        return _Attempt(cures, trial) if trial else None

    def _note_failure(self, cures: tuple[Cure, ...], error: GraphscopeError) -> None:
        if not cures[1:] and not cures[0].is_guess:
            self._banned.add(cures[0])
            cause = brief_error(error).removeprefix(
                f"{self._plan.first.partition.graph.source.name}: "
            )
            self._plan.rejected.append(f"{' '.join(cures[0].words)}: {cause}")

    def _gain(self, trial: Trial) -> float:
        """The share of the model's work that a trial takes off the host, beyond the plan so far."""
        return (self._plan.last.partition.work[1] - trial.partition.work[1]) / self._work

    def _helps(self, attempt: _Attempt) -> bool:
        gain, before = self._gain(attempt.trial), _counts(self._plan.last)
        after = _counts(attempt.trial)
        if gain >= _MUCH_WORK or self._plan.last.error:
            return True
        if any(cure.sizes for cure in attempt.cures):  # a model should not lose them for little
            return gain > -_LITTLE_WORK and after[0] < 0.9 * before[0]
        is_exact = all(cure.is_exact for cure in attempt.cures)  # a few ops are not worth an error
        halves_the_rest = is_exact and after[:2] == before[:2] and 2 * after[2] <= before[2] > 0
        return gain > -_LITTLE_WORK and (after[:2] < before[:2] or halves_the_rest)

    def _rank(self, attempt: _Attempt) -> tuple[float, ...]:
        """A sort key: more work on the device first, then fewer partitions, then exact results."""
        work = int(self._gain(attempt.trial) / _MUCH_WORK)
        return -work, *_counts(attempt.trial), sum(not cure.is_exact for cure in attempt.cures)

    def _checked(self, attempt: _Attempt) -> PlanEntry | None:
        """Make an entry of an attempt, unless it spoils the outputs."""
        entries, trial = self._plan.entries, attempt.trial
        meant = [*(cure for entry in entries for cure in entry.cures), *attempt.cures]
        is_exact, source = all(cure.is_exact for cure in meant), trial.source()
        is_rounded = _rounds_coarsely(source)
        with progress_stage("comparing the outputs"):
            change = self._check.measure(source, is_harsh=is_exact and not is_rounded)
        if change.relative > (_MAX_EXACT_ERROR if is_exact else _MAX_INEXACT_ERROR):
            text = "; ".join(cure.describe(trial) for cure in attempt.cures)
            harm = f"outputs move by {change.max_abs_error:.2g} of {change.largest:.2g}"
            self._plan.rejected.append(f"{text}: {harm if change.largest else 'the outputs break'}")
            return None
        is_exact &= change.relative <= (_NARROW_ROUNDING if is_rounded else _ROUNDING)
        return PlanEntry(attempt.cures, trial, change, is_exact)

    def _join_entries_that_help_together(self) -> None:
        """Join each entry that leaves the counts as they are with the one after it."""
        joined, before = list[PlanEntry](), [self._plan.first]
        for entry in self._plan.entries:
            if joined and _counts(joined[-1].trial)[:2] == _counts(before[-2])[:2]:
                entry.cures = joined.pop().cures + entry.cures
                before.pop()
            joined.append(entry)
            before.append(entry.trial)
        self._plan.entries = joined


def _counts(trial: Trial) -> tuple[float, int, int]:
    """A trial's partitions, of which none is the worst number; its islands; and its host ops."""
    partition = trial.partition
    left = sum(code != BY_DESIGN for _, code, _ in partition.host_ops)
    return partition.partitions or float("inf"), partition.count, left


def _rounds_coarsely(graph: Graph) -> bool:
    """Whether a model quantises or computes in 16 bits, so that equal forms differ visibly."""
    is_narrow = any(v.dtype in ("float16", "bfloat16") for v in graph.store.values.values())
    return is_narrow or any("QuantizeLinear" in op.kind for op in graph.ops())
