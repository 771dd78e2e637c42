"""The difference between two graphs, split into separate rewrites."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from graphscope.compare.matching import Matching
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import types_agree


@dataclass
class Region:
    removed: list[Op] = field(default_factory=list)  # of the old graph
    added: list[Op] = field(default_factory=list)  # of the new one, as are those changed
    changed: list[Op] = field(default_factory=list)


def whole_region(matching: Matching) -> Region:
    return Region(matching.removed(), matching.added(), matching.changed())


def regions_of(matching: Matching) -> list[Region]:
    """Two edits are one rewrite unless all that runs between them is the same in both graphs. In
    the order in which the old graph reaches their ends."""
    whole = whole_region(matching)
    if not (whole.removed or whole.added or whole.changed):
        return []
    parents: dict[int, int] = {}

    def root(item: int) -> int:
        while (parent := parents.setdefault(item, item)) != item:
            parents[item] = parents.setdefault(parent, parent)
            item = parent
        return item

    for a, b in _links(matching, whole):
        parents[root(a)] = root(b)
    regions: dict[int, Region] = {}
    for op in whole.removed:
        regions.setdefault(root(op.id), Region()).removed.append(op)
    for op in whole.added:
        regions.setdefault(root(-op.id), Region()).added.append(op)
    for op in whole.changed:
        regions.setdefault(root(matching.ops[op.id]), Region()).changed.append(op)
    places = {key: n for n, key in enumerate(matching.before.ops)}

    def end(region: Region) -> int:
        olds = [op.id for op in region.removed] + [matching.ops[op.id] for op in region.changed]
        return max((places[key] for key in olds), default=len(places))

    return sorted(regions.values(), key=end)


def _links(matching: Matching, whole: Region) -> Iterator[tuple[int, int]]:
    """An op goes by its old id or, if it has none, by minus its new one."""
    old, new, before, after = matching.old, matching.new, matching.before, matching.after
    changed = {op.id for op in whole.changed}
    steady = {
        was for now, was in matching.values.items() if _is_steady(matching, was, now, changed)
    }

    def item(key: int) -> int:
        return matching.ops.get(key, -key)

    for key, wires in before.wires.items():
        yield from ((key, old.producer(v).id) for _, v in wires if v not in steady)
    for key, wires in after.wires.items():
        unsteady = (v for _, v in wires if matching.values.get(v) not in steady)
        yield from ((item(key), item(new.producer(value).id)) for value in unsteady)
    for now, was in matching.values.items():
        yield item(new.producer(now).id), old.producer(was).id
    lasting = set(matching.bodies.values())
    yield from ((op.id, old.owner(op.body).id) for op in whole.removed if op.body not in lasting)
    for op in (op for op in whole.added if op.body not in matching.bodies):
        yield -op.id, -new.owner(op.body).id


def _is_steady(matching: Matching, was: int, now: int, changed: set[int]) -> bool:
    """Whether we believe that a value holds the same numbers in both graphs."""
    a, b, writer = matching.old.value(was), matching.new.value(now), matching.new.producer(now)
    if not types_agree(a.type, b.type):
        return False
    if a.name != b.name and writer.computes:
        if matching.names_hold or (a.dtype and not b.dtype and writer.body == ROOT):
            return False
    if writer.id not in changed:
        return True
    # A changed op that lost or gained a reader has probably traded work with it.
    readers = (matching.old.op(key) for _, key in matching.before.readers[matching.ops[writer.id]])
    mine = {matching.ops.get(key) for _, key in matching.after.readers[writer.id]}
    lost = [op for op in readers if op.id not in mine and op.kind not in ("Identity", "Dropout")]
    return not lost and None not in mine
