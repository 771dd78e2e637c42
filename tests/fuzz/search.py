"""Checks seeds in order until enough models have been compared, and sums up what it found."""

from collections import Counter
from dataclasses import dataclass, field

from fuzz.cases import random_case
from fuzz.compare import Verdict, check_seed
from graphscope.backends.numpy import NUMPY
from graphscope.passes.rules import RULES

RULE_NAMES = [rule.name for rule in (*RULES, *NUMPY.rules)]


def verdicts(count, first_seed=0, mapper=map):
    """A verdict for each seed from `first_seed` on, until `count` models have been compared."""
    while count:
        seeds = range(first_seed, first_seed + count)
        first_seed = seeds.stop
        for verdict in mapper(check_seed, seeds):
            count -= verdict.compared
            yield verdict


def describe_fault(verdict):
    return f"Seed {verdict.seed} failed in {verdict.fault}\n{random_case(verdict.seed)}\n"


@dataclass
class Summary:
    compared: int = 0
    skipped: int = 0
    applied: Counter = field(default_factory=Counter)
    faults: list[Verdict] = field(default_factory=list)

    def add(self, verdict):
        self.compared += verdict.compared
        self.skipped += not verdict.compared
        self.applied.update(verdict.applied)
        if verdict.fault:
            self.faults.append(verdict)

    def totals(self):
        counts = f"{self.compared:,} compared, {self.skipped:,} skipped as invalid"
        return f"{counts}, {len(self.faults):,} with a fault"

    def __str__(self):
        others = sorted(set(self.applied) - set(RULE_NAMES))
        lines = []
        for title, names in (("Rules that fired", RULE_NAMES), ("Other steps", others)):
            lines += [title, *(f"  {name:20}{self.applied[name]:>8,}" for name in names)]
        lines.append(self.totals())
        if self.faults:
            lines.append(f"Seeds with a fault: {' '.join(str(v.seed) for v in self.faults)}")
        return "\n".join(lines)
