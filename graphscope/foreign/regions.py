"""The difference between two graphs, split into separate rewrites."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from graphscope.foreign.matching import Matching
from graphscope.ir.records import ROOT, Op


@dataclass
class Region:
    removed: list[Op] = field(default_factory=list)  # of the old graph
    added: list[Op] = field(default_factory=list)  # of the new one, as are those changed
    changed: list[Op] = field(default_factory=list)


def regions_of(matching: Matching) -> list[Region]:
    """Two edits are one rewrite if a value that only one graph has runs between them, or if they
    give the same value. In the order in which the old graph reaches their ends."""
    whole = whole_region(matching)
    parents: dict[Hashable, Hashable] = {}

    def root(item: Hashable) -> Hashable:
        while (parent := parents.setdefault(item, item)) != item:
            parents[item] = item = parents.setdefault(parent, parent)
        return item

    for a, b in _links(matching, whole):
        parents[root(a)] = root(b)
    regions: dict[Hashable, Region] = {}
    for op in whole.removed:
        regions.setdefault(root(("old", op.id)), Region()).removed.append(op)
    for op in whole.added:
        regions.setdefault(root(("new", op.id)), Region()).added.append(op)
    for op in whole.changed:
        regions.setdefault(root(("new", op.id)), Region()).changed.append(op)
    places = {op.id: n for n, op in enumerate(matching.old._nodes(ROOT))}

    def end(region: Region) -> int:
        olds = [op.id for op in region.removed] or [matching.ops[op.id] for op in region.changed]
        return max((places[key] for key in olds), default=len(places))

    return sorted(regions.values(), key=end)


def whole_region(matching: Matching) -> Region:
    return Region(matching.removed(), matching.added(), [new for _, new in matching.changed()])


def _links(matching: Matching, whole: Region) -> Iterator[tuple[Hashable, Hashable]]:
    old, new, lasting = matching.old, matching.new, set(matching.values.values())

    def old_item(value: int | None) -> list[Hashable]:
        ends = value is None or value in lasting or old.constant(value)
        return [] if ends else [("old", old.producer(value).id)]

    def new_item(value: int | None) -> list[Hashable]:
        begins = value is None or value in matching.values or new.constant(value)
        return [] if begins else [("new", new.producer(value).id)]

    for op in whole.removed:
        yield from ((("old", op.id), item) for value in op.inputs for item in old_item(value))
    for op in whole.added:
        yield from ((("new", op.id), item) for value in op.inputs for item in new_item(value))
        for value in (value for value in op.outputs if value in matching.values):
            yield ("new", op.id), ("old", old.producer(matching.values[value or 0]).id)
    for op in whole.changed:
        for was, now in zip_longest(old.op(matching.ops[op.id]).inputs, op.inputs):
            yield from ((("new", op.id), item) for item in (*old_item(was), *new_item(now)))
