"""Finding a small set of ops to keep in the original precision, so that the outputs pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from graphscope.base.bisection import bisect_first_bad, minimise
from graphscope.precision.ranking import Candidate

_SHOWN_COUNTS = (1, 2, 5, 8, 16)
_PRUNED_SINGLY = 32  # of a larger set, only whole roles are dropped


class KeepTrial(NamedTuple):
    """The outcome of keeping some ops, on the worst set of inputs."""

    kept: Sequence[Candidate]
    error: float
    passes: bool


class KeepSearch:
    """Searches a ranking. `best` is the smallest passing trial so far, even if interrupted."""

    def __init__(
        self,
        ranking: Sequence[Candidate],
        run: Callable[[Collection[Candidate]], tuple[float, bool]],
    ) -> None:
        self._ranking, self._run = ranking, run
        self._trials: dict[frozenset[Candidate], KeepTrial] = {}
        self.best: KeepTrial | None = None

    def trial(self, kept: Sequence[Candidate]) -> KeepTrial:
        """Try keeping these, unless that has been tried."""
        if (key := frozenset(kept)) not in self._trials:
            found = self._trials[key] = KeepTrial(kept, *self._run(key))
            if found.passes and (self.best is None or len(kept) < len(self.best.kept)):
                self.best = found
        return self._trials[key]

    def search(self) -> None:
        """Find the shortest passing start of the ranking, and then drop all that can go.

        Restoring one op at a time would show nothing where two faults cover for each other.
        """
        ranking, counts = self._ranking, [0, 1]
        while not self.trial(ranking[: counts[-1]]).passes:
            if counts[-1] >= len(ranking):
                return
            counts.append(min(2 * counts[-1], len(ranking)))
        lengths = range(counts[-2] + 1, counts[-1] + 1)
        kept = list(ranking[: bisect_first_bad(lengths, lambda n: self.trial(ranking[:n]).passes)])
        if len(kept) > _PRUNED_SINGLY:
            roles = list(dict.fromkeys(each.role for each in kept))
            roles = minimise(
                roles, lambda some: self.trial([c for c in kept if c.role in some]).passes
            )
            kept = [each for each in kept if each.role in roles]
        if len(kept) <= _PRUNED_SINGLY:
            minimise(kept, lambda some: self.trial(some).passes)

    def completed(self) -> KeepTrial | None:
        """Try the best set with the same ops of all repeated modules, if that adds any."""
        kept = self.best.kept if self.best else ()
        roles = {each.role for each in kept if each.origin.module}
        more = [each for each in self._ranking if each.role in roles and each not in kept]
        return self.trial([*kept, *more]) if more else None

    def trade(self) -> list[KeepTrial]:
        """Try keeping the first few of the ranking, to show what each further op buys."""
        return [self.trial(self._ranking[:n]) for n in _SHOWN_COUNTS if n <= len(self._ranking)]
