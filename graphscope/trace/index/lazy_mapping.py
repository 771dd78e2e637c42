"""A mapping that works each entry out when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LazyMapping(Mapping[K, V]):
    """A read-only mapping that calls `find` for each lookup.

    `find` gives None for an absent key. `candidates` gives every key that may be present, and is
    called only to iterate.
    """

    def __init__(
        self,
        find: Callable[[Any], V | None],
        candidates: Callable[[], Iterable[K]],
        length: int | None = None,
    ) -> None:
        self._find, self._candidates, self._length = find, candidates, length

    def __getitem__(self, key: K) -> V:
        found = self._find(key)
        if found is None:
            raise KeyError(key)
        return found

    def get(self, key: K, default: Any = None) -> Any:
        found = self._find(key)
        return default if found is None else found

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def __iter__(self) -> Iterator[K]:
        return (key for key in self._candidates() if self._find(key) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self) if self._length is None else self._length
