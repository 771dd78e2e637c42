"""A DAG that keeps a topological order while neighbours merge, and so finds cycles cheaply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

_SPACING = 1 << 32


class Node:
    __slots__ = ("after", "before", "position", "sources", "targets")

    def __init__(self) -> None:
        # Dicts as ordered sets: set order must never decide anything.
        self.sources: dict[Node, None] = {}
        self.targets: dict[Node, None] = {}
        self.position = 0
        self.before = self.after = self  # a circular list, in order of position


class OrderedDag:
    def __init__(self) -> None:
        self._head = Node()

    def append(self, node: Node, sources: Sequence[Node]) -> None:
        self._insert_after(self._head.before, [node])
        for source in sources:
            node.sources[source] = None
            source.targets[node] = None

    def detour(self, first: Node, last: Node) -> list[Node] | None:
        """A path from `first` to `last` other than the direct edge, if there is one."""
        return _Search(first, last).run()

    def contract(self, first: Node, last: Node, survivor: Node) -> list[Node] | None:
        """Merge the ends of an edge into `survivor`, one of the two; or, if that would make a
        cycle, change nothing and return the detour."""
        found: list[Node] = []
        anchor = first
        if len(last.sources) > 1:  # with one, as most ops have, there is nothing to search
            search = _Search(first, last)
            if path := search.run():
                return path
            # One side of the search ran dry. Moving all that it found to the far side of the pair
            # leaves nothing between the two that is tied to both.
            found = sorted(search.exhausted_side, key=lambda node: node.position)
            anchor = last if search.ran_dry_forwards else first
        for node in found:
            _unlink(node)
        _unlink(first if anchor is last else last)
        previous = anchor.before
        _unlink(anchor)
        self._insert_after(previous, [survivor, *found] if anchor is last else [*found, survivor])
        _absorb(survivor, last if survivor is first else first)
        return None

    def _insert_after(self, previous: Node, nodes: list[Node]) -> None:
        following = previous.after
        # Where the gap is too tight, respace as few of the nodes after it as will do.
        while following is not self._head and (
            following.position - previous.position <= len(nodes) ** 2
        ):
            nodes.append(following)
            following = following.after
        gap = _SPACING
        if following is not self._head:
            gap = (following.position - previous.position) // (len(nodes) + 1)
        for node in nodes:
            node.position = previous.position + gap
            previous.after, node.before = node, previous
            previous = node
        previous.after, following.before = following, previous


class _Search:
    """Forwards from `first` and backwards from `last`, an edge each in turn, between the two."""

    def __init__(self, first: Node, last: Node) -> None:
        self.first, self.last = first, last
        self.forward: dict[Node, Node] = {first: first}  # each node, and where we came from
        self.backward: dict[Node, Node] = {last: last}
        self.ran_dry_forwards = False

    @property
    def exhausted_side(self) -> list[Node]:
        return list(self.forward if self.ran_dry_forwards else self.backward)[1:]

    def run(self) -> list[Node] | None:
        sides = (self._walk(forwards=False), self._walk(forwards=True))
        while True:
            for forwards, side in enumerate(sides):
                path = next(side, False)
                if path is False:
                    self.ran_dry_forwards = bool(forwards)
                    return None
                if isinstance(path, list):
                    return path

    def _walk(self, forwards: bool) -> Iterator[list[Node] | None]:
        """Yields once for each edge: the path if the two searches have met there."""
        mine, theirs = (self.forward, self.backward) if forwards else (self.backward, self.forward)
        queue = list(mine)
        for node in queue:
            for other in node.targets if forwards else node.sources:
                source, target = (node, other) if forwards else (other, node)
                if source is self.first and target is self.last:
                    continue
                if other in theirs:
                    yield [*reversed(_chain(source, self.forward)), *_chain(target, self.backward)]
                    return
                if other not in mine and self.first.position < other.position < self.last.position:
                    mine[other] = node
                    queue.append(other)
                yield None


def _chain(node: Node, came_from: dict[Node, Node]) -> list[Node]:
    chain = [node]
    while came_from[chain[-1]] is not chain[-1]:
        chain.append(came_from[chain[-1]])
    return chain


def _unlink(node: Node) -> None:
    node.before.after, node.after.before = node.after, node.before


def _absorb(survivor: Node, gone: Node) -> None:
    for source in gone.sources:
        del source.targets[gone]
        if source is not survivor:
            source.targets[survivor] = survivor.sources[source] = None
    for target in gone.targets:
        del target.sources[gone]
        if target is not survivor:
            target.sources[survivor] = survivor.targets[target] = None
