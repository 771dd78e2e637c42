"""Finding which of an external compiler's passes and rules cause a fault, by turning them off."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from graphscope.base.bisection import bisect_first_bad, minimise
from graphscope.base.progress import report_progress
from graphscope.numerics.tolerance import Difference

_MAX_FAULTS = 8  # how many separate faults a workaround may cover


class Culprits(NamedTuple):
    """A minimal set of passes, and of their rules, that alone cause a fault."""

    names: list[str]  # the rules, then the passes that have none, the last to act first
    pass_name: str  # the last to act
    has_rules: bool
    others: list[str]  # what to disable so that only these run
    trigger: str  # the rule, or else the pass, that acts last


class SwitchSearch:
    """Searches among `switches`: the passes that can be disabled, each with its rules that can.

    `check` runs the compiler without the switches that it is given, and judges one output or all.
    """

    def __init__(
        self,
        switches: Mapping[str, Sequence[str]],
        check: Callable[[Collection[str], str | None], Difference | None],
    ) -> None:
        self._switches, self._check = switches, check

    def find_culprits(self, sought: Difference, off: Sequence[str] = ()) -> Culprits:
        """Find the culprits behind most of a difference, with those in `off` left disabled.

        Disabling one at a time would not do: a second pass may repeat the first one's mistake, or
        two may be needed together.
        """
        switches = self._switches

        def fails(passes: Collection[str], rules: Collection[str] | None = None) -> bool:
            report_progress(f"trying {len(passes)} of {len(switches)} passes")
            return sought.recurs_in(
                self._check([*off, *self._all_but(passes, rules)], sought.output)
            )

        names = [name for name in switches if name not in off]
        last = bisect_first_bad(range(len(names)), lambda n: fails(names[: n + 1]))
        passes = [*minimise(names[:last], lambda some: fails([*some, names[last]])), names[last]]
        candidates = dict.fromkeys(r for name in passes for r in switches[name] if r not in off)
        rules = minimise(list(candidates), lambda some: fails(passes, some))
        whole = [name for name in passes if not (rules and switches[name])]
        trigger = rules[-1] if rules and switches[passes[-1]] else passes[-1]
        others = self._all_but(passes, rules)
        return Culprits([*rules, *reversed(whole)], passes[-1], bool(rules), others, trigger)

    def find_workaround(self, culprits: Culprits) -> list[str]:
        """Find passes and rules whose disabling makes the outputs right; none if that fails."""
        off = [culprits.trigger]
        while difference := self._check(off, None):
            if len(off) == _MAX_FAULTS or difference.recurs_in(self._check(self._switches, None)):
                return []
            off.append(self.find_culprits(difference, off).trigger)
        return off

    def _all_but(self, passes: Collection[str], rules: Collection[str] | None) -> list[str]:
        """List what to disable so that only `passes` run, and of their rules only `rules`."""
        others = [name for name in self._switches if name not in passes]
        inside = () if rules is None else (r for name in passes for r in self._switches[name])
        return [*others, *(rule for rule in inside if rule not in (rules or ()))]
