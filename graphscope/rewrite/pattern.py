"""Patterns, written as expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class OpPattern:
    kinds: tuple[str, ...]
    operands: tuple[Pattern, ...]
    name: str | None


@dataclass(frozen=True)
class ConstPattern:
    name: str
    quiet: bool = False  # it is everyday to find something else here, so that is no near miss


@dataclass(frozen=True)
class OptionalPattern:
    inner: Pattern


@dataclass(frozen=True)
class EitherPattern:
    choices: tuple[Pattern, ...]


Pattern: TypeAlias = str | OpPattern | ConstPattern | OptionalPattern | EitherPattern


class P:
    """Pattern constructors. A plain string matches any value and names it; a name that is used
    twice must match the same value both times."""

    @staticmethod
    def op(kind: str | Sequence[str], /, *operands: Pattern, name: str | None = None) -> OpPattern:
        """The first result of an op of this kind, or of any of these kinds."""
        return OpPattern(
            (kind,) if isinstance(kind, str) else tuple(kind), _checked(operands), name
        )

    @staticmethod
    def const(name: str) -> ConstPattern:
        """A constant. An overridable initializer is not one."""
        return ConstPattern(name)

    @staticmethod
    def optional(pattern: Pattern) -> OptionalPattern:
        """An operand that the op may omit."""
        return OptionalPattern(*_checked([pattern]))

    @staticmethod
    def either(*patterns: Pattern) -> EitherPattern:
        """Any of these, tried in order."""
        return EitherPattern(_checked(patterns))


def _checked(patterns: Sequence[Pattern]) -> tuple[Pattern, ...]:
    for pattern in patterns:
        if not isinstance(pattern, Pattern):
            raise TypeError(f"a pattern is a name or is made by P, and {pattern!r} is neither")
    return tuple(patterns)


def forms(pattern: Pattern) -> Iterator[str | OpPattern | ConstPattern]:
    """What may stand at the top of a pattern."""
    if isinstance(pattern, OptionalPattern):
        yield from forms(pattern.inner)
    elif isinstance(pattern, EitherPattern):
        for choice in pattern.choices:
            yield from forms(choice)
    else:
        yield pattern


def op_forms(pattern: Pattern) -> list[OpPattern]:
    return [form for form in forms(pattern) if isinstance(form, OpPattern)]


def top_kinds(pattern: Pattern) -> list[str]:
    return list(dict.fromkeys(kind for form in op_forms(pattern) for kind in form.kinds))


def all_kinds(pattern: Pattern) -> Iterator[str]:
    for form in op_forms(pattern):
        yield from form.kinds
        for operand in form.operands:
            yield from all_kinds(operand)


def depth(pattern: Pattern) -> int:
    """The most ops on any way down."""
    below = (max(map(depth, form.operands), default=0) for form in op_forms(pattern))
    return max((1 + each for each in below), default=0)
