"""Routing between two rows: one track for each value that bends."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphscope.draw.layout.ordering import Item, Leg, Net


@dataclass(eq=False)
class Route:
    """A net's way across one gap. It comes down at `top` and runs along `track` to each leg."""

    top: int
    legs: list[Leg] = field(default_factory=list)
    track: int | None = None  # None while it runs straight down
    dog_leg: tuple[int, int] | None = None  # an earlier track, and the column that it leads to

    def corners(self, leg: Leg, depth: int) -> list[tuple[int, int]]:
        """The way to one leg's end as (column, row), from row -1 to row `depth`."""
        points, x = [(self.top, -1)], self.top
        if self.dog_leg is not None:
            track, x = self.dog_leg
            points += [(self.top, track), (x, track)]
        if self.track is not None:
            points += [(x, self.track), (leg.bottom, self.track)]
        return [*points, (leg.bottom, depth)]


def route_gap(layer: Sequence[Item]) -> tuple[list[Route], int]:
    """The routes below a row, and the number of tracks that they need."""
    routes: dict[Net, Route] = {}
    for item in layer:
        for leg in item.downs:
            routes.setdefault(leg.net, Route(leg.top)).legs.append(leg)
    bent = [r for r in routes.values() if any(leg.bottom != r.top for leg in r.legs)]
    if not bent:
        return list(routes.values()), 0
    bent.sort(key=_nesting)
    taken = {x for r in routes.values() for x in (r.top, *(leg.bottom for leg in r.legs))}
    # A wire that leaves a column must turn off above one that enters it.
    leaving = {route.top: route for route in bent}
    turned: dict[Route, int] = {}
    spans: list[tuple[int, int, int]] = []

    def lay(columns: Sequence[int], below: Sequence[int]) -> int:
        left, right = min(columns), max(columns)
        overlapping = (track for a, b, track in spans if a <= right + 1 and left <= b + 1)
        track = 1 + max([-1, *below, *overlapping])
        spans.append((left, right, track))
        return track

    def above(route: Route) -> list[Route]:
        others = (leaving.get(leg.bottom) for leg in route.legs)
        return [other for other in others if other and (other is not route or route.dog_leg)]

    while bent:
        route = next((r for r in bent if all(other in turned for other in above(r))), None)
        if route is None:  # two wires want each other's columns, so one steps aside first
            route = next(r for r in bent if r not in turned)
            nearby = (route.top + d for n in itertools.count(1) for d in (n, -n))
            column = next(x for x in nearby if x >= 0 and x not in taken)
            taken.add(column)
            turned[route] = lay([route.top, column], [])
            route.dog_leg = (turned[route], column)
            continue
        bent.remove(route)
        start = route.dog_leg[1] if route.dog_leg else route.top
        columns = [start, *(leg.bottom for leg in route.legs)]
        route.track = lay(columns, [turned[other] for other in above(route)])
        turned.setdefault(route, route.track)
    return list(routes.values()), 1 + max((track for _, _, track in spans), default=-1)


def _nesting(route: Route) -> tuple[int, int]:
    """Among wires that bend the same way, the one nearest the inside of the bend turns first."""
    ends = [leg.bottom for leg in route.legs]
    if min(ends) < route.top < max(ends):
        return (0, route.top)
    return (1, route.top) if min(ends) < route.top else (1, -route.top)
