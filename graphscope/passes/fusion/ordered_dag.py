"""A DAG that keeps a topological order while neighbours merge, and so finds cycles cheaply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

_SPACING = 1 << 32
_WIDE = 32  # how many nodes a search finds before it looks for a near miss
_position = attrgetter("position")


class DagNode:
    """A node of an OrderedDag, with its edges and its position in the topological order."""

    __slots__ = ("after", "before", "position", "sources", "targets")

    def __init__(self) -> None:
        # Dicts as ordered sets: set order must never decide anything.
        self.sources: dict[DagNode, None] = {}
        self.targets: dict[DagNode, None] = {}
        self.position = 0
        self.before = self.after = self  # a circular list, in order of position


class OrderedDag:
    """A DAG that keeps its nodes in topological order while edges are contracted."""

    def __init__(self) -> None:
        self._head = DagNode()

    def append(self, node: DagNode, sources: Sequence[DagNode]) -> None:
        """Add a node at the end of the order, with an edge from each of `sources`."""
        self._insert_after(self._head.before, [node])
        for source in sources:
            node.sources[source] = None
            source.targets[node] = None

    def detour(self, first: DagNode, last: DagNode) -> list[DagNode] | None:
        """Return a path from `first` to `last` other than the direct edge, if there is one."""
        return _DetourSearch(first, last).run()

    def contract(self, first: DagNode, last: DagNode, survivor: DagNode) -> list[DagNode] | None:
        """Merge the two nodes of an edge into `survivor`, which is one of them.

        If that would make a cycle, change nothing and return the detour.
        """
        found: list[DagNode] = []
        anchor = first
        if len(last.sources) > 1:  # with one, as most ops have, there is nothing to search
            search = _DetourSearch(first, last)
            if path := search.run():
                return path
            # One side of the search ran out. Moving all that it found to the far side of the pair
            # leaves nothing between the two that is tied to both.
            found = sorted(search.exhausted_nodes, key=_position)
            anchor = last if search.forward_exhausted else first
        for node in found:
            _unlink(node)
        _unlink(first if anchor is last else last)
        previous = anchor.before
        _unlink(anchor)
        self._insert_after(previous, [survivor, *found] if anchor is last else [*found, survivor])
        _absorb(survivor, last if survivor is first else first)
        return None

    def _insert_after(self, previous: DagNode, nodes: list[DagNode]) -> None:
        """Link nodes into the order after `previous`, and give them positions."""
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


class _DetourSearch:
    """A bidirectional search for a path from `first` to `last`, among the nodes between them."""

    def __init__(self, first: DagNode, last: DagNode) -> None:
        self.first, self.last = first, last
        self.forward: dict[DagNode, DagNode] = {first: first}  # each node, and where we came from
        self.backward: dict[DagNode, DagNode] = {last: last}
        self.forward_exhausted = False

    @property
    def exhausted_nodes(self) -> list[DagNode]:
        """The nodes, but for its start, that were found by the side that ran out of nodes."""
        return list(self.forward if self.forward_exhausted else self.backward)[1:]

    def run(self, *, bridge: bool = False) -> list[DagNode] | None:
        """Return a path other than the direct edge, or None if there is none.

        A `bridge` is part of another search's path, so for it the direct edge will do.
        """
        first, last, forward, backward = self.first, self.last, self.forward, self.backward
        low, high = first.position, last.position
        ahead, behind = [first], [last]
        front_cost, back_cost = len(first.targets), len(last.sources)  # with the next level's edges
        wide = _WIDE
        while ahead and behind:
            if not bridge and (size := len(forward) + len(backward)) >= wide:
                if path := self._bridge_closest(size):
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
        self.forward_exhausted = not ahead
        return None

    def _bridge_closest(self, reach: int) -> list[DagNode] | None:
        """Look for a path through the closest pair of nodes that the two sides have found.

        Where skip connections land anywhere, the two sides pass close by each other long before
        they meet. A gap of fewer than `reach` ops costs less to cross than the search has cost so
        far.
        """
        forward, backward = self.forward, self.backward
        near, least = None, reach * _SPACING
        for source, target in pairwise(sorted([*forward, *backward], key=_position)):
            if target in backward and source in forward:
                gap = target.position - source.position
                if gap < least:
                    near, least = (source, target), gap
        if near is None or (across := _DetourSearch(*near).run(bridge=True)) is None:
            return None
        return [*_trace_back(near[0], forward)[:0:-1], *across, *_trace_back(near[1], backward)[1:]]

    def _path(self, source: DagNode, target: DagNode) -> list[DagNode]:
        """Return the whole path through the edge at which the two sides met."""
        return [*reversed(_trace_back(source, self.forward)), *_trace_back(target, self.backward)]


def _trace_back(node: DagNode, came_from: dict[DagNode, DagNode]) -> list[DagNode]:
    """Return the path from a node back to where its side of the search began."""
    chain = [node]
    while came_from[chain[-1]] is not chain[-1]:
        chain.append(came_from[chain[-1]])
    return chain


def _unlink(node: DagNode) -> None:
    """Take a node out of the order, leaving its edges."""
    node.before.after, node.after.before = node.after, node.before


def _absorb(survivor: DagNode, gone: DagNode) -> None:
    """Move all the edges of `gone` to `survivor`, dropping the one between them."""
    for source in gone.sources:
        del source.targets[gone]
        if source is not survivor:
            source.targets[survivor] = survivor.sources[source] = None
    for target in gone.targets:
        del target.sources[gone]
        if target is not survivor:
            target.sources[survivor] = survivor.targets[target] = None
