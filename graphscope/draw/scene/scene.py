"""Boxes and wires: what every renderer draws. Text here is already safe to print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import count, pairwise
from math import inf
from typing import Literal

from graphscope.ir.order import CycleError, topological

MANY_FIXED = 8
_FEW_CYCLES = 8  # each costs a sort of the whole scene


class Mark(IntEnum):
    """Where wires share a stretch, the highest mark shows."""

    REMOVED = 0
    PLAIN = 1
    CHANGED = 2
    ADDED = 3
    JOINED = 4
    REFUSED = 5
    CYCLE = 6


Role = Literal["op", "input", "output", "constant", "group", "stub"]


@dataclass(slots=True)
class Box:
    key: int
    role: Role
    kind: str
    name: str
    order: int = 0  # among siblings, the lowest goes on the left
    mark: Mark = Mark.PLAIN
    constants: tuple[str, ...] = ()  # folded into their reader
    fixed: bool = False  # computed from constants alone
    tucked: int = 0  # operands that come from fixed ops which are not drawn
    result: str = ""
    backend: str = ""
    hue: str = ""  # the backend's colour
    island: int | None = None  # its number
    island_size: int = 0
    spotlit: bool = False  # its island is one that the step names
    caption: str | None = None  # what the terminal picture shows in place of the name
    far: int | None = None  # for a stub, the op that it leads to


@dataclass(slots=True)
class Wire:
    value: int
    source: int
    target: int
    label: str = ""  # the value's shape
    name: str = ""
    mark: Mark = Mark.PLAIN
    hop: int = 0  # its number on a cycle


@dataclass
class Scene:
    boxes: dict[int, Box] = field(default_factory=dict)  # in topological order
    wires: list[Wire] = field(default_factory=list)
    title: str = ""
    main_backend: str = ""  # boxes on any other say so
    whole: bool = True
    homes: dict[int, int] = field(default_factory=dict)  # for each op, the box of its island

    def ranks(self) -> dict[int, int]:
        """Rows by longest path. Inputs and constant work sink to just above their first reader."""
        targets: dict[int, list[int]] = {key: [] for key in self.boxes}
        for wire in self.wires:
            targets[wire.source].append(wire.target)
        fed = {wire.target for wire in self.wires}
        ranks = dict.fromkeys(self.boxes, 0)
        for key in self.boxes:
            for target in targets[key]:
                ranks[target] = max(ranks[target], ranks[key] + 1)
        for key, box in reversed(self.boxes.items()):
            if targets[key] and (box.fixed or key not in fed):
                ranks[key] = min(ranks[target] for target in targets[key]) - 1
        return ranks

    def breadth(self) -> int:
        return max(Counter(self.ranks().values()).values(), default=0)

    def sort(self) -> None:
        """Put the boxes in topological order. Before and after together may form a cycle (two
        ops swapped); then a removed wire is drawn from a stub instead."""
        keys = count(min([0, *self.boxes]) - 1, -1)
        for attempt in count():
            sources: dict[int, list[int]] = {key: [] for key in self.boxes}
            for wire in self.wires:
                sources[wire.target].append(wire.source)
            try:
                order = topological(sources, lambda key: self.boxes[key].order)
                break
            except CycleError as error:
                for wire in self._to_cut(error.cycle if attempt < _FEW_CYCLES else None):
                    stub = stub_for(self.boxes[wire.source], next(keys), wire.mark)
                    self.boxes[stub.key], wire.source = stub, stub.key
        self.boxes = {key: self.boxes[key] for key in order}

    def _to_cut(self, cycle: list[int] | None) -> list[Wire]:
        """The weakest wire of one cycle; or else, to end them all, each that runs backwards."""
        if cycle is None:
            places = {key: n for n, key in enumerate(self.boxes) if key > 0}
            return [w for w in self.wires if places.get(w.source, -1) >= places.get(w.target, inf)]
        legs = set(pairwise([*cycle, cycle[0]]))
        return [min((w for w in self.wires if (w.source, w.target) in legs), key=lambda w: w.mark)]

    def tucking_away_fixed(self, keep: Collection[int]) -> Scene:
        """Ops that only prepare weights can outnumber the network and make it very wide. Where
        they are many, count them on their readers instead, unless the step concerns them."""
        readers: dict[int, list[int]] = {}
        for wire in self.wires:
            readers.setdefault(wire.source, []).append(wire.target)
        hidden, shown = set(), set(keep)
        for key, box in self.boxes.items():
            if not box.fixed:
                continue
            plain = box.role == "op" and box.mark == Mark.PLAIN and not box.backend
            if plain and key in readers and key not in shown:
                hidden.add(key)
            else:
                shown.update(readers.get(key, ()))
        if len(hidden) <= MANY_FIXED:
            return self
        counts = Counter(wire.target for wire in self.wires if wire.source in hidden)
        boxes = {
            key: replace(box, tucked=counts[key]) if key in counts else box
            for key, box in self.boxes.items()
            if key not in hidden
        }
        wires = [wire for wire in self.wires if wire.source in boxes and wire.target in boxes]
        return replace(self, boxes=boxes, wires=wires)

    def around(self, keys: Collection[int], reach: int) -> Scene:
        """The ranks within `reach` of these boxes. A cut wire ends in a stub."""
        ranks = self.ranks()
        found = [ranks[key] for key in keys if key in ranks] or [0]
        top, bottom = min(found) - reach, max(found) + reach
        return self._cut(lambda key: top <= ranks[key] <= bottom)

    def _cut(self, keep: Callable[[int], bool]) -> Scene:
        above: dict[int, Box] = {}
        below: dict[int, Box] = {}
        wires, leaving = [], set()
        for wire in self.wires:
            if keep(wire.target):
                if not keep(wire.source):
                    above[wire.source] = stub_for(self.boxes[wire.source], wire.source)
                wires.append(wire)
            elif keep(wire.source) and (wire.value not in leaving or wire.mark != Mark.PLAIN):
                leaving.add(wire.value)  # one stub shows that a value goes on
                below[wire.target] = stub_for(self.boxes[wire.target], wire.target)
                wires.append(wire)
        kept = {key: box for key, box in self.boxes.items() if keep(key)}
        return replace(self, boxes=above | kept | below, wires=wires)


def stub_for(box: Box, key: int, mark: Mark = Mark.PLAIN) -> Box:
    name = box.name if box.role != "group" else box.kind
    return Box(key, "stub", "…", name, box.order, mark, far=box.far or box.key)
