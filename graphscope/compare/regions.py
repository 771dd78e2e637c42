"""Splitting the difference between two graphs into separate rewrites."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphscope.compare.matching import Matching
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import types_agree


@dataclass
class Region:
    """The ops that one rewrite removes, adds and changes."""

    removed: list[Op] = field(default_factory=list)  # of the old graph
    added: list[Op] = field(default_factory=list)  # of the new one, as are those changed
    changed: list[Op] = field(default_factory=list)


def whole_region(matching: Matching) -> Region:
    """The whole difference between two matched graphs, as one region."""
    return Region(matching.removed(), matching.added(), matching.changed())


def regions_of(matching: Matching) -> list[Region]:
    """Split the difference into regions, ordered by each one's last op in the old graph.

    Two edits are one region unless every value between them is the same in both graphs.
    """
    whole = whole_region(matching)
    if not (whole.removed or whole.added or whole.changed):
        return []
    from networkx.utils import UnionFind

    sets = UnionFind()
    for a, b in _connected_ops(matching, whole):
        sets.union(a, b)
    regions: dict[int, Region] = defaultdict(Region)
    for op in whole.removed:
        regions[sets[op.id]].removed.append(op)
    for op in whole.added:
        regions[sets[-op.id]].added.append(op)
    for op in whole.changed:
        regions[sets[matching.ops[op.id]]].changed.append(op)
    places = {key: n for n, key in enumerate(matching.before.ops)}

    def last_place(region: Region) -> int:
        olds = [op.id for op in region.removed] + [matching.ops[op.id] for op in region.changed]
        return max((places[key] for key in olds), default=len(places))

    return sorted(regions.values(), key=last_place)


def _connected_ops(matching: Matching, whole: Region) -> Iterator[tuple[int, int]]:
    """Yield pairs of ops that must be in one region.

    An op goes by its old id or, if it has none, by minus its new one.
    """
    old, new, before, after = matching.old, matching.new, matching.before, matching.after
    changed = {op.id for op in whole.changed}
    same_data = {
        was for now, was in matching.values.items() if _holds_same_data(matching, was, now, changed)
    }

    def node(key: int) -> int:
        return matching.ops.get(key, -key)

    for key, edges in before.edges.items():
        yield from ((key, old.producer(v).id) for _, v in edges if v not in same_data)
    for key, edges in after.edges.items():
        differing = (v for _, v in edges if matching.values.get(v) not in same_data)
        yield from ((node(key), node(new.producer(value).id)) for value in differing)
    for now, was in matching.values.items():
        yield node(new.producer(now).id), old.producer(was).id
    lasting = set(matching.bodies.values())
    yield from ((op.id, old.owner(op.body).id) for op in whole.removed if op.body not in lasting)
    for op in (op for op in whole.added if op.body not in matching.bodies):
        yield -op.id, -new.owner(op.body).id


def _holds_same_data(matching: Matching, was: int, now: int, changed: set[int]) -> bool:
    """Whether a matched value probably holds the same numbers in both graphs."""
    a, b, producer = matching.old.value(was), matching.new.value(now), matching.new.producer(now)
    if not types_agree(a.type, b.type):
        return False
    if a.name != b.name and producer.computes:
        if matching.names_are_stable or (a.dtype and not b.dtype and producer.body == ROOT):
            return False
    if producer.id not in changed:
        return True
    # A changed op that lost or gained a reader has probably traded work with it.
    readers = (
        matching.old.op(key) for _, key in matching.before.readers[matching.ops[producer.id]]
    )
    kept = {matching.ops.get(key) for _, key in matching.after.readers[producer.id]}
    lost = [op for op in readers if op.id not in kept and op.kind not in ("Identity", "Dropout")]
    return not lost and None not in kept
