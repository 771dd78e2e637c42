"""A graph as boxes and wires, which is what every renderer draws.

All text in a scene is already safe to print.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import count, pairwise
from math import inf
from typing import Literal, TypeVar

from graphscope.ir.order import CycleError, topological_sort
from graphscope.text.spans import Span

K = TypeVar("K")
_MAX_CONSTANT_OPS = 8  # more are hidden
_MAX_CYCLES = 8  # to break one at a time, since each costs a sort of the whole scene


class Mark(IntEnum):
    """What a step did to a box or a wire, which decides how it is highlighted.

    Where wires overlap, the highest mark shows. JOINED is what a merge added to an island, and
    CYCLE is the path that a merge was refused for.
    """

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
    """A node of a scene: an op, a graph input or output, a constant, a group of ops or a stub.

    A stub stands at the end of a cut wire, and names the op that the wire leads to.
    """

    key: int  # the op's id; a stub's is negative, or the id of its op
    role: Role
    kind: str
    name: str
    order: int = 0  # among siblings, the lowest goes on the left
    mark: Mark = Mark.PLAIN
    constants: tuple[str, ...] = ()  # the shapes of its constant operands, which get no box
    is_constant: bool = False  # computed from constants alone
    hidden_inputs: int = 0  # how many operands come from hidden constant ops
    result: str = ""  # the type of its first result; for a group, the kinds of op in it
    short_result: str = ""  # the same, with short names for dynamic dimensions
    note: Span | None = None  # beside it: its shape, or an overlay's label
    ink: str = ""  # of its label, if an overlay colours it
    backend: str = ""
    hue: str = ""  # the backend's ink
    island: int | None = None  # its number
    island_size: int = 0
    is_in_step: bool = False  # the step names its island
    caption: str | None = None  # what the terminal picture shows in place of the name
    far_op: int | None = None  # for a stub, the op that it leads to


@dataclass(eq=False, slots=True)
class Wire:
    """An edge of a scene: one value, on its way from the box `source` to the box `target`."""

    value: int
    source: int
    target: int
    label: str = ""  # the value's shape
    name: str = ""  # the value's name
    mark: Mark = Mark.PLAIN
    hop: int = 0  # its number, from 1, on the cycle that a merge was refused for


@dataclass
class Scene:
    """The boxes and wires of one picture, with no positions yet."""

    boxes: dict[int, Box] = field(default_factory=dict)  # in topological order
    wires: list[Wire] = field(default_factory=list)
    title: str = ""
    main_backend: str = ""  # boxes on any other backend are labelled with theirs
    is_whole: bool = True  # False for a window on a large graph
    box_of: dict[int, int] = field(default_factory=dict)  # for each op in a group, the group's key

    def ranks(self) -> dict[int, int]:
        """Give each box its row, by the longest path that leads to it.

        Inputs and constant ops sink to just above their first reader.
        """
        targets: dict[int, list[int]] = {key: [] for key in self.boxes}
        for wire in self.wires:
            targets[wire.source].append(wire.target)
        fed = {wire.target for wire in self.wires}
        ranks = dict.fromkeys(self.boxes, 0)
        for key in self.boxes:
            for target in targets[key]:
                ranks[target] = max(ranks[target], ranks[key] + 1)
        for key, box in reversed(self.boxes.items()):
            if targets[key] and (box.is_constant or key not in fed):
                ranks[key] = min(ranks[target] for target in targets[key]) - 1
        return ranks

    def unused_keys(self) -> Iterator[int]:
        """Yield keys for new stubs: negative, and below any in use."""
        return count(min([0, *self.boxes]) - 1, -1)

    def breadth(self) -> int:
        """The number of boxes in the fullest row."""
        return max(Counter(self.ranks().values()).values(), default=0)

    def sort(self) -> None:
        """Put the boxes in topological order, and break any cycle by starting a wire from a stub.

        A diff can hold a cycle that neither side has, as when two ops are swapped.
        """
        keys = self.unused_keys()
        for attempt in count():
            sources: dict[int, list[int]] = {key: [] for key in self.boxes}
            for wire in self.wires:
                sources[wire.target].append(wire.source)
            try:
                order = topological_sort(sources, lambda key: self.boxes[key].order)
                break
            except CycleError as error:
                for wire in self._wires_to_cut(error.cycle if attempt < _MAX_CYCLES else None):
                    stub = stub_for(self.boxes[wire.source], next(keys), wire.mark)
                    self.boxes[stub.key], wire.source = stub, stub.key
        self.boxes = {key: self.boxes[key] for key in order}

    def _wires_to_cut(self, cycle: list[int] | None) -> list[Wire]:
        """Choose the wire of a cycle with the lowest mark or, given None, all backward wires."""
        if cycle is None:
            places = {key: n for n, key in enumerate(self.boxes) if key > 0}
            return [w for w in self.wires if places.get(w.source, -1) >= places.get(w.target, inf)]
        edges = set(pairwise([*cycle, cycle[0]]))
        return [min((w for w in self.wires if (w.source, w.target) in edges), key=lambda w: w.mark)]

    def hide_constant_ops(self, keep: Collection[int]) -> Scene:
        """Return the scene without the ops that only compute constants, if there are many.

        They can outnumber the network and make it very wide, so their readers count them instead.
        Those in `keep` or with a mark or a backend stay, as do the constant ops after them.
        """
        outgoing = group_wires(self.wires, lambda wire: wire.source)
        hidden, shown = set(), set(keep)
        for key, box in self.boxes.items():
            if not box.is_constant:
                continue
            plain = box.role == "op" and box.mark == Mark.PLAIN and not box.backend
            if plain and key in outgoing and key not in shown:
                hidden.add(key)
            else:
                shown.update(wire.target for wire in outgoing[key])
        if len(hidden) <= _MAX_CONSTANT_OPS:
            return self
        counts = Counter(wire.target for wire in self.wires if wire.source in hidden)
        boxes = {
            key: replace(box, hidden_inputs=counts[key]) if key in counts else box
            for key, box in self.boxes.items()
            if key not in hidden
        }
        wires = [wire for wire in self.wires if wire.source in boxes and wire.target in boxes]
        return replace(self, boxes=boxes, wires=wires)

    def around(self, keys: Collection[int], reach: int) -> Scene:
        """Return the rows within `reach` of these boxes, with a stub for each wire that is cut."""
        ranks = self.ranks()
        found = [ranks[key] for key in keys if key in ranks] or [0]
        top, bottom = min(found) - reach, max(found) + reach
        kept = {key: box for key, box in self.boxes.items() if top <= ranks[key] <= bottom}
        above, below = dict[int, Box](), dict[int, Box]()
        wires, leaving = [], set()
        for wire in self.wires:
            if wire.target in kept:
                if wire.source not in kept:
                    above[wire.source] = stub_for(self.boxes[wire.source], wire.source)
                wires.append(wire)
            elif wire.source in kept and (wire.value not in leaving or wire.mark != Mark.PLAIN):
                leaving.add(wire.value)  # one stub shows that a value goes on
                below[wire.target] = stub_for(self.boxes[wire.target], wire.target)
                wires.append(wire)
        return replace(self, boxes=above | kept | below, wires=wires)

    def near(self, keys: Collection[int]) -> Scene:
        """Return these boxes and their direct neighbours, with the wires that touch the first."""
        wires = [wire for wire in self.wires if wire.source in keys or wire.target in keys]
        ends = {*keys, *(key for wire in wires for key in (wire.source, wire.target))}
        return replace(
            self, boxes={k: box for k, box in self.boxes.items() if k in ends}, wires=wires
        )


def group_wires(wires: Iterable[Wire], key: Callable[[Wire], K]) -> defaultdict[K, list[Wire]]:
    """Group wires by a key, keeping their order."""
    groups = defaultdict(list)
    for wire in wires:
        groups[key(wire)].append(wire)
    return groups


def stub_for(box: Box, key: int, mark: Mark = Mark.PLAIN) -> Box:
    """Make a stub that stands for a box at the end of a cut wire."""
    name = box.name if box.role != "group" else box.kind
    return Box(key, "stub", "…", name, box.order, mark, far_op=box.far_op or box.key)
