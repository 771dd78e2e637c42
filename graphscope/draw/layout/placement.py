"""The second half of the layout: a column for each item and for each port."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from graphscope.draw.layout.ordering import Item, Leg, Net
from graphscope.ir.order import topological

_PORT_GAP = 2


@dataclass(eq=False)
class _Column:
    """Items joined by straight legs, which move as one."""

    items: list[Item]
    x: int = 0
    lefts: dict[_Column, int] = field(default_factory=dict)  # neighbours, and the room they need
    rights: dict[_Column, int] = field(default_factory=dict)


def place(layers: Sequence[Sequence[Item]]) -> None:
    column_of = _lock_columns(layers)
    items = [item for layer in layers for item in layer]
    for item in items:
        item.downs.sort(key=lambda leg: leg.lower.position)
    for item in items:
        _make_room_for_ports(item)
    _position(layers, column_of)
    for item in items:
        _place_out_ports(item)
    for item in items:
        _place_in_ports(item)


def _lock_columns(layers: Sequence[Sequence[Item]]) -> dict[Item, _Column]:
    """Make straight as many legs as do not cross: trunks first, then chains, then forks."""
    depth: dict[Item, int] = {}
    for item in (item for layer in reversed(layers) for item in layer):
        below = max((depth[leg.lower] for leg in item.downs if not leg.removed), default=0)
        depth[item] = below + (item.key is not None)
    column_of: dict[Item, _Column] = {}

    def priority(leg: Leg) -> tuple[float, ...]:
        upper, lower = leg.upper, leg.lower
        readers = [each.lower.position for each in upper.downs if not each.removed]
        sources = [each.upper.position for each in lower.ups if not each.removed]
        is_trunk = upper.key is None and lower.key is None
        is_chain = len(readers) <= 1 and len(sources) <= 1
        # At a fork the column follows the longest way on; at a join the oldest column goes on.
        off_centre = sum(
            abs(item.position - (min(others) + max(others)) / 2)
            for item, others in ((lower, readers), (upper, sources))
            if others
        )
        age = len(column_of[upper].items)
        return (leg.removed, not is_trunk, not is_chain, -age, -depth[lower], off_centre)

    for layer in layers:
        for item in layer:
            column_of.setdefault(item, _Column([item]))
        locked: list[tuple[int, int]] = []
        legs = [leg for item in layer for leg in item.downs]
        for leg in sorted(legs, key=priority) if len(legs) > 1 else legs:
            top, bottom = leg.upper.position, leg.lower.position
            index = bisect.bisect_left(locked, (top, -1))
            if index and locked[index - 1][1] >= bottom:
                continue
            if index < len(locked) and (locked[index][0] == top or locked[index][1] <= bottom):
                continue
            locked.insert(index, (top, bottom))
            leg.straight = True
            column_of[leg.lower] = column_of[leg.upper]
            column_of[leg.upper].items.append(leg.lower)
    return column_of


def _position(layers: Sequence[Sequence[Item]], column_of: dict[Item, _Column]) -> None:
    for layer in layers:
        for a, b in pairwise(layer):
            left, right = column_of[a], column_of[b]
            room = max(a.half + b.half + 2, left.rights.get(right, 0))
            left.rights[right] = right.lefts[left] = room
    columns = list(dict.fromkeys(column_of.values()))
    index = {column: n for n, column in enumerate(columns)}
    lefts = {index[column]: [index[left] for left in column.lefts] for column in columns}
    columns = [columns[n] for n in topological(lefts, lambda n: n)]
    for column in columns:
        column.x = max((left.x + room for left, room in column.lefts.items()), default=0)
    # Packing has pushed everything to the left edge. Pull it back in to whatever is longer.
    reach = {column: len(column.items) for column in columns}
    for column in reversed(columns):
        longest = max((reach[right] for right in column.rights), default=0)
        if longest > reach[column]:
            reach[column] = longest
            column.x = min(right.x - room for right, room in column.rights.items())
    wired_to: dict[_Column, list[_Column]] = {column: [] for column in columns}
    for item, upper in column_of.items():
        for lower in (column_of[leg.lower] for leg in item.downs if not leg.straight):
            if lower is not upper:
                wired_to[upper].append(lower)
                wired_to[lower].append(upper)
    for sweep in range(6):
        for column in columns if sweep % 2 else reversed(columns):
            _slide(column, sorted([other.x for other in wired_to[column]]))
    shift = min((c.x - item.half for c in columns for item in c.items), default=0)
    for item, column in column_of.items():
        item.x = column.x - shift


def _slide(column: _Column, pulls: list[int]) -> None:
    """Move towards the median of what the column is wired to, as far as there is room."""
    if not pulls:
        return
    wanted = min(max(column.x, pulls[(len(pulls) - 1) // 2]), pulls[len(pulls) // 2])
    wanted = max([wanted, *(left.x + room for left, room in column.lefts.items())])
    column.x = min([wanted, *(right.x - room for right, room in column.rights.items())])


def _nets_in_order(item: Item) -> tuple[list[Net], int]:
    """An item's results from left to right, and which of them leaves from its centre."""
    if len(item.downs) == 1:
        return [item.downs[0].net], 0
    ends: dict[Net, list[int]] = {}
    for leg in item.downs:
        ends.setdefault(leg.net, []).append(leg.lower.position)
    nets = sorted(ends, key=lambda net: sum(ends[net]) / len(ends[net]))
    straight = next((leg.net for leg in item.downs if leg.straight), None)
    return nets, nets.index(straight) if straight else (len(nets) - 1) // 2


def _make_room_for_ports(item: Item) -> None:
    if item.key is None:
        return
    if len(item.ups) > 1:
        item.ups.sort(
            key=lambda leg: (
                leg.upper.position,
                _nets_in_order(leg.upper)[0].index(leg.net) if len(leg.upper.downs) > 1 else 0,
            )
        )
    nets, centre = _nets_in_order(item)
    anchor = _anchor(item)
    widest = max(centre, len(nets) - 1 - centre, anchor, len(item.ups) - 1 - anchor)
    item.half = max(item.half, widest * _PORT_GAP + 2)


def _anchor(item: Item) -> int:
    middle = (len(item.ups) - 1) // 2
    return next((n for n, leg in enumerate(item.ups) if leg.straight), middle)


def _place_out_ports(item: Item) -> None:
    nets, centre = _nets_in_order(item)
    columns = {net: item.x + (n - centre) * _PORT_GAP for n, net in enumerate(nets)}
    for leg in item.downs:
        leg.top = columns[leg.net]


def _place_in_ports(item: Item) -> None:
    """One port for each operand: under its source where that fits, else next to the middle."""
    if not item.ups:
        return
    if len(item.ups) == 1 and item.ups[0].straight:
        item.ups[0].bottom = item.x
        return
    anchor, edge = _anchor(item), max(0, item.half - 2)
    middle = item.ups[anchor]
    left, right = item.ups[:anchor][::-1], item.ups[anchor + 1 :]
    fits = -edge + len(left) * _PORT_GAP <= middle.top - item.x <= edge - len(right) * _PORT_GAP
    middle.bottom = middle.top if fits else item.x
    for direction, legs in ((-1, left), (1, right)):
        offset = (middle.bottom - item.x) * direction
        for n, leg in enumerate(legs, start=1):
            offset += _PORT_GAP
            if offset <= (leg.top - item.x) * direction <= edge - (len(legs) - n) * _PORT_GAP:
                offset = (leg.top - item.x) * direction
            leg.bottom = item.x + offset * direction
