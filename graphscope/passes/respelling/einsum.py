"""The rewrite of Einsum into Transpose, Reshape and MatMul."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller
from graphscope.rewrite.refusals import declined

_Labels = Sequence[str]


class _Term(NamedTuple):
    """A value, and the label of each of its axes."""

    value: Value
    labels: list[str]


@rewrite("expand-einsum", "Einsum", "spell {ops} with Transpose, Reshape and MatMul")
def einsum(s: Speller) -> Value:
    """Einsum → a MatMul for each pair of operands, between Transposes and Reshapes"""
    terms, wanted = _parse(s)
    total, *rest = terms
    while rest:
        other = rest.pop(0)
        needed = {*wanted, *(label for term in rest for label in term.labels)}
        total = _contract(s, total, other, needed)
    total = _sum_out(s, total, set(wanted))
    return s.transpose(total.value, [total.labels.index(label) for label in wanted])


def _parse(s: Speller) -> tuple[list[_Term], list[str]]:
    """Label the axes of each operand and of the result. An ellipsis's count from its right."""
    left, arrow, right = s.op.attr("equation").replace(" ", "").partition("->")

    def labels(text: str, unnamed: int) -> list[str]:
        head, dots, tail = text.partition("...")
        return [*head, *(f".{n}" for n in range(unnamed if dots else 0, 0, -1)), *tail]

    pairs = list(zip(s.operands(), left.split(","), strict=True))
    unnamed = [s.rank(value) - len(text.replace("...", "")) for value, text in pairs]
    terms = [_Term(v, labels(text, n)) for (v, text), n in zip(pairs, unnamed, strict=True)]
    if any(len(set(term.labels)) < len(term.labels) for term in terms):
        raise declined("axes", f"{s.op.name} takes a diagonal")
    once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
    return terms, labels(right if arrow else "..." + "".join(once), max(unnamed))


def _sum_out(s: Speller, term: _Term, needed: set[str]) -> _Term:
    """Sum a term over the axes whose labels are not needed."""
    if not (axes := [n for n, label in enumerate(term.labels) if label not in needed]):
        return term
    total = s.over_axes("ReduceSum", term.value, axes, keepdims=0)
    return _Term(total, [label for label in term.labels if label in needed])


def _contract(s: Speller, a: _Term, b: _Term, needed: set[str]) -> _Term:
    """Multiply two terms as stacks of matrices, summing over their shared labels not needed."""
    a, b = _sum_out(s, a, needed | set(b.labels)), _sum_out(s, b, needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = _as_matrices(s, a, batch, rows, inner), _as_matrices(s, b, batch, inner, columns)
    product = s("MatMul", left, right)
    if len(rows) != 1 or len(columns) != 1:
        stack = s.sizes(product, range(len(batch)))
        product = s.reshape(product, [*stack, *_sizes(s, a, rows), *_sizes(s, b, columns)])
    return _Term(product, [*batch, *rows, *columns])


def _as_matrices(s: Speller, term: _Term, batch: _Labels, rows: _Labels, columns: _Labels) -> Value:
    """Lay a term out with its `batch` axes first, then one axis of rows and one of columns."""
    moved = s.transpose(term.value, [term.labels.index(n) for n in (*batch, *rows, *columns)])
    if len(rows) == len(columns) == 1:  # so dynamic sizes can stay
        return moved
    matrix = (math.prod(_sizes(s, term, labels)) for labels in (rows, columns))
    return s.reshape(moved, [*_sizes(s, term, batch), *matrix])


def _sizes(s: Speller, term: _Term, labels: _Labels) -> tuple[int, ...]:
    return s.sizes(term.value, [term.labels.index(label) for label in labels])
