"""Finds a few globs that stand for many ops' names."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import translate

MAX_GLOBS = 4
_MAX_SAMPLE = 60  # names that globs are made from; each glob is tried on every name
_NUMBER = re.compile(r"\d+")


def globs_for(wanted: Sequence[str], owners: Mapping[str, str]) -> dict[str, set[str]]:
    """Choose at most MAX_GLOBS globs for the wanted ops, each with the ops that it matches.

    `owners` maps every name that a glob can match to the op that bears it now. A glob matches only
    wanted ops, and those that match the most are chosen, so some ops may be left out.
    """
    sample = wanted[:_MAX_SAMPLE]
    patterns = dict.fromkeys(each for name in sample for each in _generalisations(name, sample))
    matches = {}
    for pattern in patterns:
        found = {owners[name] for name in filter(re.compile(translate(pattern)).match, owners)}
        if found <= set(wanted):
            matches[pattern] = found
    chosen: dict[str, set[str]] = {}
    left = set(wanted)
    while left and len(chosen) < MAX_GLOBS:
        literal = {glob.escape(name): {name} for name in wanted if name in left}
        pattern, found = max((literal | matches).items(), key=lambda item: len(item[1] & left))
        chosen[pattern] = found
        left -= found
    return chosen


def _generalisations(name: str, others: Collection[str]) -> Iterator[str]:
    """Yield globs for a name and its like: with any numbers, or with others' last digits."""
    escaped = glob.escape(name)
    yield _NUMBER.sub("*", escaped)
    if numbers := list(_NUMBER.finditer(escaped)):
        yield f"{escaped[: numbers[0].start()]}*{escaped[numbers[0].end() :]}"
    if name[-1:].isdigit():
        alike = (each for each in others if len(each) == len(name) and each[-1].isdigit())
        digits = sorted(each[-1] for each in alike if each[:-1] == name[:-1])
        yield f"{escaped[:-1]}[{''.join(digits)}]"
