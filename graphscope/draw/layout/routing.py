"""Routes wires across the gap between two rows, on horizontal lines called tracks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphscope.draw.layout.ordering import Leg, RowItem, ValueNet


@dataclass(eq=False)
class Route:
    """A net's path across one gap: down at column `top`, then along `track` to each leg's end."""

    top: int
    legs: list[Leg] = field(default_factory=list)
    track: int | None = None  # None while it runs straight down
    dog_leg: tuple[int, int] | None = None  # an earlier track, and the column that it leads to

    def corners(self, leg: Leg, depth: int) -> list[tuple[int, int]]:
        """The corners of one leg's path, as (column, row), from row -1 to row `depth`."""
        points, x = [(self.top, -1)], self.top
        if self.dog_leg is not None:
            track, x = self.dog_leg
            points += [(self.top, track), (x, track)]
        if self.track is not None:
            points += [(x, self.track), (leg.bottom, self.track)]
        return [*points, (leg.bottom, depth)]


def route_gap(layer: Sequence[RowItem]) -> tuple[list[Route], int]:
    """Route the wires below a row. Returns the routes, and how many tracks they need."""
    routes: dict[ValueNet, Route] = {}
    for item in layer:
        for leg in item.downs:
            routes.setdefault(leg.net, Route(leg.top)).legs.append(leg)
    bent = [r for r in routes.values() if any(leg.bottom != r.top for leg in r.legs)]
    if not bent:
        return list(routes.values()), 0
    bent.sort(key=_turning_order)
    taken = {x for r in routes.values() for x in (r.top, *(leg.bottom for leg in r.legs))}
    # A wire that leaves a column must turn off above one that enters it.
    leaving = {route.top: route for route in bent}
    turned: dict[Route, int] = {}
    spans: list[tuple[int, int, int]] = []

    def claim_track(columns: Sequence[int], below: Sequence[int]) -> int:
        """Take the first track that is below these tracks and clear across these columns."""
        left, right = min(columns), max(columns)
        overlapping = (track for a, b, track in spans if a <= right + 1 and left <= b + 1)
        track = 1 + max([-1, *below, *overlapping])
        spans.append((left, right, track))
        return track

    def must_turn_first(route: Route) -> list[Route]:
        """The routes that come down a column at which this one ends."""
        others = (leaving.get(leg.bottom) for leg in route.legs)
        return [other for other in others if other and (other is not route or route.dog_leg)]

    while bent:
        route = next((r for r in bent if all(o in turned for o in must_turn_first(r))), None)
        if route is None:  # two wires want each other's columns, so one steps aside first
            route = next(r for r in bent if r not in turned)
            nearby = (route.top + d for n in itertools.count(1) for d in (n, -n))
            column = next(x for x in nearby if x >= 0 and x not in taken)
            taken.add(column)
            turned[route] = claim_track([route.top, column], [])
            route.dog_leg = (turned[route], column)
            continue
        bent.remove(route)
        start = route.dog_leg[1] if route.dog_leg else route.top
        columns = [start, *(leg.bottom for leg in route.legs)]
        route.track = claim_track(columns, [turned[other] for other in must_turn_first(route)])
        turned.setdefault(route, route.track)
    return list(routes.values()), 1 + max((track for _, _, track in spans), default=-1)


def _turning_order(route: Route) -> tuple[int, int]:
    """The sort key that lets the route nearest the inside of a bend turn first."""
    ends = [leg.bottom for leg in route.legs]
    if min(ends) < route.top < max(ends):
        return (0, route.top)
    return (1, route.top) if min(ends) < route.top else (1, -route.top)
