"""The lanes view, as in `git log --graph`: a row for each op, and a lane for each live value."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.cells import cell_len

from graphscope.draw.layout.layout import Rect
from graphscope.draw.scene.scene import Box, Scene, Wire
from graphscope.draw.scene.stubs import nets_to_cut
from graphscope.draw.terminal.glyphs import LIGHT, glyph
from graphscope.draw.terminal.picture import MARK_INKS, SIGNS, short_backend
from graphscope.text.op_names import telling_name
from graphscope.text.spans import Line, Span, pad, shorten

_Net = tuple[int, int]  # a source's key and a value
_MAX_LANES = 10
_NOTE_CELLS = 40
_DETAILED_FROM = 57  # cells


class Lanes:
    """A scene drawn in the lanes view, in columns that share `width` cells.

    If they are few, names are shortened first, then the names of dimensions, and then types go.
    """

    def __init__(self, scene: Scene, *, width: int, selected: int | None = None) -> None:
        self.scene, self._selected, self._is_detailed = scene, selected, width >= _DETAILED_FROM
        self.is_whole = scene.is_whole
        self._boxes = [box for box in scene.boxes.values() if box.role != "stub"]
        self._rows = {box.key: row for row, box in enumerate(self._boxes)}
        self._hops = {wire.target: wire.hop for wire in scene.wires if wire.hop}
        drawn, self._notes = self._assign_lanes()
        self._lane_rows = list(_draw_lanes(list(self._rows), drawn))
        self._lane_cells = max(map(len, self._lane_rows), default=0)
        self._kind_cells = _column_width(
            [b.kind for b in self._boxes], 16 if self._is_detailed else 9
        )
        self._has_islands = any(box.island is not None for box in self._boxes)
        self._choose_widths(
            width - self._lane_cells - self._kind_cells - 6 - 13 * self._has_islands
        )
        self.height = len(self._boxes)
        self.width = self._lane_cells + self._kind_cells + self._name_cells + self._type_cells + 19
        self.width += _NOTE_CELLS * bool(self._notes)

    def _choose_widths(self, room: int) -> None:
        """Share what the other columns leave between the names and the types."""
        names = [box.name for box in self._boxes]
        least = _column_width(names, 18 if self._is_detailed else 12)
        notes = (box.note.text if box.note and box.ink else "" for box in self._boxes)
        full = [box.result or box.short_result for box in self._boxes]
        short = [box.short_result or box.result for box in self._boxes]
        self._types = full if _column_width(full, room) + least <= room else short
        if any(box.ink for box in self._boxes):
            self._types = list(notes)
        self._type_cells = _column_width(self._types, max(0, room - least))
        self._type_cells *= self._type_cells >= min(10, _column_width(self._types, 10))
        self._name_cells = _column_width(names, max(least, room - self._type_cells))

    def line(self, y: int) -> Line:
        """Draw row `y`: a sign, the lanes, the op, its island, and any wires that have no lane."""
        box = self._boxes[y]
        ink = MARK_INKS.get(box.mark)
        lanes, dot, rest = self._lane_rows[y].ljust(self._lane_cells).partition("●")
        selected = box.key == self._selected
        line = [
            Span(f"{self._hops.get(box.key) or SIGNS.get(box.mark, ''):>2} ", f"{ink or 'text'}!"),
            Span(lanes, "wire"),
            Span(dot, ink or box.hue or "soft"),
            Span(f"{rest} ", "wire"),
            Span(
                pad(box.kind, self._kind_cells) + " ",
                f"{ink or box.ink or 'text'}!",
                selected=selected,
            ),
            Span(
                pad(telling_name(box.name, box.kind, self._name_cells), self._name_cells),
                ink or "soft",
                selected=selected,
            ),
        ]
        if self._type_cells:
            line.append(Span(" " + pad(self._types[y], self._type_cells), box.ink or "wire"))
        note = self._notes.get(box.key)
        bracket = self._island_bracket(y, box).ljust(14 if note and self._has_islands else 0)
        line.append(Span(bracket, box.hue or "wire"))
        return [*line, Span(f" {note}", "wire")] if note else line

    def lines(self) -> Iterator[Line]:
        return map(self.line, range(self.height))

    def keys(self) -> list[int]:
        return list(self._rows)

    def key_for(self, subject: object) -> int | None:
        """An op's own id, if it has a row."""
        return subject if isinstance(subject, int) and subject in self._rows else None

    def rect(self, key: int) -> Rect | None:
        """Where a box's row starts; None if it has no row."""
        return Rect(0, self._rows[key], 1, 1) if key in self._rows else None

    def key_at(self, x: int, y: int) -> int | None:
        """The key of the box whose row holds this cell, if any."""
        return self._boxes[y].key if 0 <= y < self.height else None

    def neighbour(self, key: int, dx: int, dy: int) -> int:
        """Up and down lead to the next row."""
        return (self.key_at(0, self._rows[key] + dy) or key) if key in self._rows else key

    def _assign_lanes(self) -> tuple[list[Wire], dict[int, str]]:
        """Choose the wires that get a lane, and write each op a note about those that do not."""
        scene, rows = self.scene, self._rows
        inner = [wire for wire in scene.wires if wire.source in rows and wire.target in rows]
        spans: dict[_Net, tuple[int, int]] = {}
        for wire in inner:
            net = wire.source, wire.value
            spans[net] = rows[wire.source], max(rows[wire.target], spans.get(net, (0, 0))[1])
        cut = nets_to_cut(spans, _MAX_LANES // (1 if self._is_detailed else 2), lambda _: False)
        drawn, ends = [], defaultdict[int, dict[str, list[str]]](dict)
        for wire in scene.wires:
            apart = rows.get(wire.target, -2) - rows.get(wire.source, len(rows))
            if apart > 0 and ((wire.source, wire.value) not in cut or apart == 1):
                drawn.append(wire)
                continue
            ends[wire.target].setdefault("↑", []).append(scene.boxes[wire.source].name)
            ends[wire.source].setdefault("↓", []).append(scene.boxes[wire.target].name)
        return drawn, {key: _cut_wires_note(each) for key, each in ends.items() if key in rows}

    def _island_bracket(self, y: int, box: Box) -> str:
        """Draw row `y` of the bracket that joins an island's ops and names the island."""
        if box.island is None:
            return ""
        above = y > 0 and self._boxes[y - 1].island == box.island
        below = y + 1 < self.height and self._boxes[y + 1].island == box.island
        if above:
            return " │" if below else " ╰"
        return f" {'╭' if below else '╶'} I{box.island} {short_backend(box.backend)}"


def _column_width(texts: list[str], limit: int) -> int:
    """The width of the widest text, up to `limit`."""
    return min(limit, max(map(cell_len, texts), default=0))


def _cut_wires_note(ends: dict[str, list[str]]) -> str:
    """Name the first far op in each direction, and count the others: `↑conv1 +2 ↓add`."""
    return " ".join(
        f"{arrow}{shorten(names[0], 14)}" + (f" +{len(names) - 1}" if names[1:] else "")
        for arrow, names in ends.items()
    )


def _draw_lanes(keys: list[int], wires: list[Wire]) -> Iterator[str]:
    """Yield the lanes of each box's row as text, with ● for the box itself."""
    reads: dict[int, dict[_Net, None]] = {key: {} for key in keys}
    writes: dict[int, dict[_Net, None]] = {key: {} for key in keys}
    for wire in wires:
        net = (wire.source, wire.value)
        reads[wire.target][net] = writes[wire.source][net] = None
    unread = Counter(net for nets in reads.values() for net in nets)
    lanes: list[_Net | None] = []

    def free_lane(busy: set[int]) -> int:
        """The leftmost empty lane that is not `busy`; a new one if there is none."""
        lane = next((n for n, net in enumerate(lanes) if net is None and n not in busy), len(lanes))
        lanes.extend([None] * (lane + 1 - len(lanes)))
        return lane

    for key in keys:
        above = {n for n, net in enumerate(lanes) if net is not None}
        used = {n for n in above if lanes[n] in reads[key]}
        unread.subtract(reads[key].keys())
        ending = sorted(n for n in used if not unread[lanes[n] or (0, 0)])
        for n in ending:
            lanes[n] = None
        home = ending[0] if ending else free_lane(used)
        used.add(home)
        for index, net in enumerate(writes[key]):
            lane = free_lane(used) if index else home
            lanes[lane] = net
            used.add(lane)
        first, last, cells = min(used), max(used), []
        for n, net_below in enumerate(lanes):
            arms = [n in above, first <= n < last, net_below is not None, first < n <= last]
            crossing = n not in used and n in above
            cell = "●" if n == home else "│" if crossing else glyph(tuple(LIGHT * a for a in arms))
            cells.append(cell + ("─" if arms[1] else " "))
        yield "".join(cells).rstrip()
