"""A DAG that keeps a topological order while neighbours merge, and so finds cycles cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

_SPACING = 1 << 32
_WIDE = 32  # how many nodes a search finds before it looks for a near miss
_position = attrgetter("position")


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
            found = sorted(search.exhausted_side, key=_position)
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
    """Forwards from `first` and backwards from `last`, between the two, at an equal pace."""

    def __init__(self, first: Node, last: Node) -> None:
        self.first, self.last = first, last
        self.forward: dict[Node, Node] = {first: first}  # each node, and where we came from
        self.backward: dict[Node, Node] = {last: last}
        self.ran_dry_forwards = False

    @property
    def exhausted_side(self) -> list[Node]:
        return list(self.forward if self.ran_dry_forwards else self.backward)[1:]

    def run(self, *, bridge: bool = False) -> list[Node] | None:
        """A `bridge` is part of another search's path, so the direct edge will do."""
        first, last, forward, backward = self.first, self.last, self.forward, self.backward
        low, high = first.position, last.position
        ahead, behind = [first], [last]
        front_cost, back_cost = len(first.targets), len(last.sources)  # with the next level's edges
        wide = _WIDE
        while ahead and behind:
            if not bridge and (size := len(forward) + len(backward)) >= wide:
                if path := self._across_near_miss(size):
                    return path
                wide = size + size // 2
            found = []
            if front_cost < back_cost:
                for here in ahead:
                    for node in here.targets:
                        if node in backward:
                            if bridge or here is not first or node is not last:
                                return self._path(here, node)
                        elif node not in forward and node.position < high:
                            forward[node] = here
                            found.append(node)
                            front_cost += len(node.targets)
                ahead = found
            else:
                for here in behind:
                    for node in here.sources:
                        if node in forward:
                            if bridge or node is not first or here is not last:
                                return self._path(node, here)
                        elif node not in backward and node.position > low:
                            backward[node] = here
                            found.append(node)
                            back_cost += len(node.sources)
                behind = found
        self.ran_dry_forwards = not ahead
        return None

    def _across_near_miss(self, reach: int) -> list[Node] | None:
        """Where skips land anywhere, the two sides pass close by each other long before they meet.
        A gap of fewer than `reach` ops costs less to cross than the search has cost so far."""
        forward, backward = self.forward, self.backward
        near, least = None, reach * _SPACING
        for source, target in pairwise(sorted([*forward, *backward], key=_position)):
            if target in backward and source in forward:
                gap = target.position - source.position
                if gap < least:
                    near, least = (source, target), gap
        if near is None or (across := _Search(*near).run(bridge=True)) is None:
            return None
        return [*_chain(near[0], forward)[:0:-1], *across, *_chain(near[1], backward)[1:]]

    def _path(self, source: Node, target: Node) -> list[Node]:
        return [*reversed(_chain(source, self.forward)), *_chain(target, self.backward)]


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
