"""Finding ops by a part of their name or kind, quickly enough to do it at every typed letter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from graphscope.ir.records import Op

_BLOCK = 128  # ops


class OpNames:
    """A substring search over the names and kinds of ops.

    The text of each full block of ops is kept as one string, so that a search can pass over the
    block at once. Words are given casefolded, and ops come in the order they were added.
    """

    def __init__(self, ops: Iterable[Op]) -> None:
        self._full: list[tuple[str, list[Op]]] = []
        self._rest: list[Op] = []
        for op in ops:
            self.add(op)

    def add(self, op: Op) -> None:
        self._rest.append(op)
        if len(self._rest) == _BLOCK:
            block, self._rest = self._rest, []
            self._full.append(("".join(map(_search_text, block)), block))

    def named(self, name: str) -> Iterator[Op]:
        """Yield the ops whose casefolded name is exactly this."""
        return (op for op in self.containing([f"\n{name}\t"]) if op.name.casefold() == name)

    def containing(self, words: Sequence[str]) -> Iterator[Op]:
        """Yield the ops whose name or kind contains each of the words."""
        full, rest = self._full[:], self._rest[:]  # another thread may be adding
        for word in words:
            full = [(text, ops) for text, ops in full if word in text]
        for ops in (*(ops for _, ops in full), rest):
            yield from (op for op in ops if all(map(_search_text(op).__contains__, words)))


def _search_text(op: Op) -> str:
    return f"\n{op.name}\t{op.kind}".casefold()
