"""The depth-first walk that orders layers and ops, and finds a DOT file's cycles.

networkx gives the same order, but importing it takes longer than reading most of these files.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def postorder(
    successors: Mapping[T, Sequence[T]], starts: Iterable[T] | None = None
) -> dict[T, int]:
    """Number the nodes in depth-first postorder, from each of `starts`, or else from each key.

    An edge closes a cycle exactly when its target's number is no lower than its source's.
    """
    numbers: dict[T, int] = {}
    seen: set[T] = set()
    path: list[T] = []
    # The starts, then the successors of each node on the path.
    pending = [iter(successors if starts is None else starts)]
    while pending:
        if (node := next(pending[-1], None)) is None:
            pending.pop()
            if path:
                numbers[path.pop()] = len(numbers)
        elif node not in seen:
            seen.add(node)
            path.append(node)
            pending.append(iter(successors[node]))
    return numbers
