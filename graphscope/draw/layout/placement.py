"""The second half of a layered layout: gives each box, trunk and port its column."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from graphscope.draw.layout.ordering import Leg, RowItem, ValueNet
from graphscope.ir.order import topological_sort

_PORT_GAP = 2


@dataclass(eq=False)
class _Column:
    """Items joined by straight legs, which move as one."""

    items: list[RowItem]
    x: int = 0
    lefts: dict[_Column, int] = field(default_factory=dict)  # neighbours, and the room they need
    rights: dict[_Column, int] = field(default_factory=dict)


def assign_columns(layers: Sequence[Sequence[RowItem]]) -> None:
    """Set the `x` of each item in these rows, and the columns at both ends of each leg."""
    column_of = _straighten_legs(layers)
    items = [item for layer in layers for item in layer]
    for item in items:
        item.downs.sort(key=lambda leg: leg.lower.position)
    for item in items:
        _widen_for_ports(item)
    _place_columns(layers, column_of)
    for item in items:
        _place_out_ports(item)
    for item in items:
        _place_in_ports(item)


def _straighten_legs(layers: Sequence[Sequence[RowItem]]) -> dict[RowItem, _Column]:
    """Make as many legs vertical as can be without crossing, and give each item its column.

    Trunks come first, then chains, then forks.
    """
    depth: dict[RowItem, int] = {}
    for item in (item for layer in reversed(layers) for item in layer):
        below = max((depth[leg.lower] for leg in item.downs if not leg.removed), default=0)
        depth[item] = below + (item.key is not None)
    column_of: dict[RowItem, _Column] = {}

    def priority(leg: Leg) -> tuple[float, ...]:
        """The sort key that puts first the legs that most need to be vertical."""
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


def _place_columns(layers: Sequence[Sequence[RowItem]], column_of: dict[RowItem, _Column]) -> None:
    """Set each item's `x`: pack the columns, then move each towards those that it is wired to."""
    for layer in layers:
        for a, b in pairwise(layer):
            left, right = column_of[a], column_of[b]
            room = max(a.half + a.overhang + b.half + 2, left.rights.get(right, 0))
            left.rights[right] = right.lefts[left] = room
    columns = list(dict.fromkeys(column_of.values()))
    index = {column: n for n, column in enumerate(columns)}
    lefts = {index[column]: [index[left] for left in column.lefts] for column in columns}
    columns = [columns[n] for n in topological_sort(lefts, lambda n: n)]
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
            _slide_to_median(column, sorted([other.x for other in wired_to[column]]))
    shift = min((c.x - item.half for c in columns for item in c.items), default=0)
    for item, column in column_of.items():
        item.x = column.x - shift


def _slide_to_median(column: _Column, neighbour_xs: list[int]) -> None:
    """Move a column towards the median of its neighbours' sorted `x`, as far as there is room."""
    if not neighbour_xs:
        return
    wanted = min(
        max(column.x, neighbour_xs[(len(neighbour_xs) - 1) // 2]),
        neighbour_xs[len(neighbour_xs) // 2],
    )
    wanted = max([wanted, *(left.x + room for left, room in column.lefts.items())])
    column.x = min([wanted, *(right.x - room for right, room in column.rights.items())])


def _nets_in_order(item: RowItem) -> tuple[list[ValueNet], int]:
    """List an item's outgoing nets from left to right, with the index of the central one."""
    if len(item.downs) == 1:
        return [item.downs[0].net], 0
    ends: dict[ValueNet, list[int]] = {}
    for leg in item.downs:
        ends.setdefault(leg.net, []).append(leg.lower.position)
    nets = sorted(ends, key=lambda net: sum(ends[net]) / len(ends[net]))
    straight = next((leg.net for leg in item.downs if leg.straight), None)
    return nets, nets.index(straight) if straight else (len(nets) - 1) // 2


def _widen_for_ports(item: RowItem) -> None:
    """Sort a box's incoming legs from left to right, and widen it until all its ports fit."""
    if not item.has_ports:
        return
    if len(item.ups) > 1:
        item.ups.sort(
            key=lambda leg: (
                leg.upper.position,
                _nets_in_order(leg.upper)[0].index(leg.net) if len(leg.upper.downs) > 1 else 0,
            )
        )
    nets, centre = _nets_in_order(item)
    anchor = _central_in_port(item)
    widest = max(centre, len(nets) - 1 - centre, anchor, len(item.ups) - 1 - anchor)
    item.half = max(item.half, widest * _PORT_GAP + 2)


def _central_in_port(item: RowItem) -> int:
    """The index of the incoming leg that enters at the centre: the vertical one, if any."""
    middle = (len(item.ups) - 1) // 2
    return next((n for n, leg in enumerate(item.ups) if leg.straight), middle)


def _place_out_ports(item: RowItem) -> None:
    """Choose the column at which each outgoing leg leaves an item."""
    nets, centre = _nets_in_order(item)
    columns = {net: item.x + (n - centre) * _PORT_GAP for n, net in enumerate(nets)}
    for leg in item.downs:
        leg.top = columns[leg.net]


def _place_in_ports(item: RowItem) -> None:
    """Choose the column at which each incoming leg enters an item.

    It is under the leg's source where that fits, and otherwise next to the middle.
    """
    if not item.ups or not item.has_ports or (len(item.ups) == 1 and item.ups[0].straight):
        for leg in item.ups:
            leg.bottom = item.x
        return
    anchor, edge = _central_in_port(item), max(0, item.half - 2)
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
