"""Arithmetic on dynamic sizes, whose results are dimension names such as `(height+1)//2`.

The names are for showing shapes and counting bytes. They assume that no input is empty, and that
dimensions of one name are equal, so no rewrite may rely on them.
"""

from __future__ import annotations

import ast
import keyword
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import TypeAlias

MAX_NAME = 120  # characters; a longer formula is no help to anyone


@dataclass(frozen=True, order=True)
class _Factor:
    """A name, a quotient, a minimum or a maximum: whatever a polynomial cannot see into."""

    text: str
    names: frozenset[str] = field(compare=False)
    quotient: tuple[Formula, int] | None = field(default=None, compare=False)
    is_name: bool = field(default=False, compare=False)


_Product: TypeAlias = tuple[_Factor, ...]


@dataclass(frozen=True)
class Formula:
    """A size that is not a number: a polynomial in the names of the inputs' dimensions."""

    terms: tuple[tuple[_Product, int], ...]  # sorted, with the constant last

    @classmethod
    def named(cls, name: str) -> Formula:
        """The size of one named dimension."""
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return _of(_Factor(name if is_plain else repr(name), frozenset([name]), is_name=True))

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that it depends on."""
        return frozenset(n for product, _ in self.terms for each in product for n in each.names)

    def __add__(self, other: Size) -> Size:
        return _sum([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        pairs = ((a, b) for a in self.terms for b in _terms(other))
        return _sum((tuple(sorted(a[0] + b[0])), a[1] * b[1]) for a, b in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _divide_by_number(self, other) if isinstance(other, int) else _divide(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _divide(other, self)

    def __str__(self) -> str:
        """The formula as Python would write it; a lone name is given as it is."""
        (product, count), *rest = self.terms
        if not rest and count == 1 and len(product) == 1 and product[0].is_name:
            return next(iter(self.names))
        return self.text

    @cached_property
    def text(self) -> str:
        """The formula as a Python expression, in which an odd name is quoted."""
        text = ""
        for product, count in self.terms:
            is_alone = len(product) == 1 and count == 1
            words = [f.text if is_alone or "//" not in f.text else f"({f.text})" for f in product]
            words = [str(abs(count))] * (abs(count) != 1 or not product) + words
            text += ("-" if count < 0 else "+") + "*".join(words)
        return text.removeprefix("+")


Size: TypeAlias = int | Formula


def smaller(a: Size, b: Size) -> Size:
    """The minimum of two sizes."""
    return b if is_at_least(a, b) else a if is_at_least(b, a) else _call("min", a, b)


def larger(a: Size, b: Size) -> Size:
    """The maximum of two sizes."""
    return a if is_at_least(a, b) else b if is_at_least(b, a) else _call("max", a, b)


def is_at_least(a: Size, b: Size) -> bool:
    """Whether `a >= b` for certain."""
    terms = _terms(a - b)
    least = sum(count for product, count in terms if all(each.is_name for each in product))
    return least >= 0 and all(count > 0 for product, count in terms if product)


def parse_size(text: str, size_of: Callable[[str], Size] = Formula.named) -> Size:
    """Read a dimension's name as a formula, with `size_of` each name in it.

    Text that is no formula is one name. It is parsed, and never evaluated.
    """

    def read(node: ast.expr) -> Size:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) | ast.Constant(str(name)):
                return size_of(name)
            case ast.UnaryOp(_, operand):
                return -read(operand)
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](read(left), read(right))
            case ast.Call(ast.Name(name), operands):
                return reduce(_FUNCTIONS[name.lower()], map(read, operands))
        raise AssertionError(node)

    tree = _formula_tree(text)
    return size_of(text) if tree is None else read(tree)


@lru_cache(maxsize=4096)
def _formula_tree(text: str) -> ast.expr | None:
    """The syntax tree of a dimension's name, if it has only what `parse_size` reads."""
    if len(text) > MAX_NAME or not text.isprintable() or "\\" in text or text.isidentifier():
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        return None
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.expr)):
        match node:
            case ast.Name() | ast.UnaryOp(ast.USub()):
                continue
            case ast.Constant(value) if type(value) in (int, str):
                continue
            case ast.BinOp(_, operator, _) if type(operator) in _OPERATORS:
                continue
            case ast.Call(ast.Name(name), [_, _, *_], []) if name.lower() in _FUNCTIONS:
                continue
        return None
    return None if re.fullmatch(r"-[0-9]+", text) else tree  # some exporters write "-1"


_OPERATORS: Mapping[type, Callable[[Size, Size], Size]] = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.FloorDiv: lambda a, b: a // b if b != 0 else 0,
}
_FUNCTIONS = {"min": smaller, "max": larger}


def _terms(size: Size) -> tuple[tuple[_Product, int], ...]:
    return size.terms if isinstance(size, Formula) else (((), size),)


def _of(factor: _Factor) -> Formula:
    return Formula((((factor,), 1),))


def _sum(terms: Iterable[tuple[_Product, int]]) -> Size:
    """Add up terms; the result is a number if no name is left."""
    counts = Counter[_Product]()
    for product, count in terms:
        counts[product] += count
    kept = [(product, count) for product, count in counts.items() if count]
    if not any(product for product, _ in kept):
        return counts[()]
    return Formula(tuple(sorted(kept, key=lambda term: (not term[0], term[1] < 0, term[0]))))


def _text(size: Size, *, bracketed: bool = False) -> str:
    """A size as an expression; with `bracketed`, as one that can be an operand."""
    if isinstance(size, int):
        return str(size)
    (product, count), *rest = size.terms
    is_simple = not rest and count == 1 and len(product) == 1 and "//" not in product[0].text
    return f"({size.text})" if bracketed and not is_simple else size.text


def _names(*sizes: Size) -> frozenset[str]:
    return frozenset(name for size in sizes if isinstance(size, Formula) for name in size.names)


def _call(function: str, a: Size, b: Size) -> Formula:
    operands = ",".join(sorted(map(_text, (a, b)), key=lambda text: (text.isdigit(), text)))
    return _of(_Factor(f"{function}({operands})", _names(a, b)))


def _divide_by_number(size: Formula, divisor: int) -> Size:
    """Divide and round down, in a form that keeps a chain of strides to one quotient."""
    if divisor <= 0:
        return -size // -divisor if divisor else 0
    whole = _sum((p, n // divisor) for p, n in size.terms if not p or not n % divisor)
    rest = size - whole * divisor
    if isinstance(rest, int):
        return whole
    if (common := math.gcd(divisor, *(n for product, n in rest.terms if product))) > 1:
        return whole + _sum((p, n // common) for p, n in rest.terms) // (divisor // common)
    (product, count), *others = rest.terms
    if count == len(product) == 1 and product[0].quotient and not any(p for p, _ in others):
        inner, first = product[0].quotient
        return whole + (inner + _sum(others) * first) // (first * divisor)
    text = f"{_text(rest, bracketed=True)}//{divisor}"
    return whole + _of(_Factor(text, rest.names, (rest, divisor)))


def _divide(size: Size, divisor: Formula) -> Size:
    """Divide by a formula and round down, cancelling its factors if each term has them."""
    if size == divisor:
        return 1
    (factors, count), *rest = divisor.terms
    wanted = Counter(factors)
    if not rest and all(Counter(product) >= wanted for product, _ in _terms(size)):
        return _sum((tuple((Counter(p) - wanted).elements()), n) for p, n in _terms(size)) // count
    text = f"{_text(size, bracketed=True)}//{_text(divisor, bracketed=True)}"
    return _of(_Factor(text, _names(size, divisor)))
