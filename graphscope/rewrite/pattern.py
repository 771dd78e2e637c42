"""The patterns that rules match, and `P`, which constructs them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class OpPattern:
    """Matches the first result of an op of one of `kinds`, whose operands match in turn."""

    kinds: tuple[str, ...]
    operands: tuple[Pattern, ...]
    name: str | None


@dataclass(frozen=True)
class ConstPattern:
    """Matches a constant."""

    name: str
    quiet: bool = False  # a non-constant is common here, so it is not recorded as a near miss


@dataclass(frozen=True)
class OptionalPattern:
    """Matches an omitted operand, or one that matches `inner`."""

    inner: Pattern


@dataclass(frozen=True)
class EitherPattern:
    """Matches whatever one of its choices matches."""

    choices: tuple[Pattern, ...]


Pattern: TypeAlias = str | OpPattern | ConstPattern | OptionalPattern | EitherPattern


class P:
    """Pattern constructors. A plain string matches any value and names it; a name that is used
    twice must match the same value both times."""

    @staticmethod
    def op(kind: str | Sequence[str], /, *operands: Pattern, name: str | None = None) -> OpPattern:
        """Match the first result of an op of this kind, or of any of these kinds."""
        kinds = (kind,) if isinstance(kind, str) else tuple(kind)
        return OpPattern(kinds, _check_patterns(operands), name)

    @staticmethod
    def const(name: str) -> ConstPattern:
        """Match a constant. An overridable initializer is not one."""
        return ConstPattern(name)

    @staticmethod
    def optional(pattern: Pattern) -> OptionalPattern:
        """Match an operand that the op may omit."""
        return OptionalPattern(*_check_patterns([pattern]))

    @staticmethod
    def either(*patterns: Pattern) -> EitherPattern:
        """Match any of these patterns, tried in order."""
        return EitherPattern(_check_patterns(patterns))


def _check_patterns(patterns: Sequence[Pattern]) -> tuple[Pattern, ...]:
    """Return the patterns as a tuple, or raise TypeError if one is not a pattern."""
    for pattern in patterns:
        if not isinstance(pattern, Pattern):
            raise TypeError(f"a pattern is a name or is made by P, and {pattern!r} is neither")
    return tuple(patterns)


def alternatives(pattern: Pattern) -> Iterator[str | OpPattern | ConstPattern]:
    """Yield a pattern's top-level alternatives, looking through `either` and `optional`."""
    if isinstance(pattern, OptionalPattern):
        yield from alternatives(pattern.inner)
    elif isinstance(pattern, EitherPattern):
        for choice in pattern.choices:
            yield from alternatives(choice)
    else:
        yield pattern


def op_alternatives(pattern: Pattern) -> list[OpPattern]:
    """Return those of a pattern's top-level alternatives that match an op."""
    return [form for form in alternatives(pattern) if isinstance(form, OpPattern)]


def root_kinds(pattern: Pattern) -> list[str]:
    """Return the kinds of op that a pattern can match at its root."""
    return list(dict.fromkeys(kind for form in op_alternatives(pattern) for kind in form.kinds))


def all_kinds(pattern: Pattern) -> Iterator[str]:
    """Yield every kind of op that a pattern names, at any depth."""
    for form in op_alternatives(pattern):
        yield from form.kinds
        for operand in form.operands:
            yield from all_kinds(operand)


def depth(pattern: Pattern) -> int:
    """Return the number of ops on the longest path from a pattern's root to a leaf."""
    below = (max(map(depth, form.operands), default=0) for form in op_alternatives(pattern))
    return max((1 + each for each in below), default=0)
