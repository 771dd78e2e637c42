"""The lane view, as in `git log --graph`: one op a row, and one lane for each live value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len

from graphscope.views.glyphs import LIGHT, glyph
from graphscope.views.layout import Rect
from graphscope.views.picture import MARK_INKS, SIGNS, short_backend
from graphscope.views.scene import Box, Scene
from graphscope.views.text import Line, Span, pad

_Net = tuple[int, int]


class Lanes:
    def __init__(self, scene: Scene, *, names: bool = True, selected: int | None = None) -> None:
        self.scene, self._selected, self._details = scene, selected, names
        self._boxes = list(scene.boxes.values())
        self._rows = {box.key: row for row, box in enumerate(self._boxes)}
        self._hops = {wire.target: wire.hop for wire in scene.wires if wire.hop}
        self._drawings = list(_draw(scene))
        self._lane_cells = max(map(len, self._drawings), default=0)
        self._kind_cells = self._column([box.kind for box in self._boxes], 16 if names else 9)
        self._name_cells = self._column([box.name for box in self._boxes], 18 if names else 9)
        self._type_cells = self._column([box.result for box in self._boxes], 20)
        self.height = len(self._boxes)
        self.width = self._lane_cells + self._kind_cells + self._name_cells + 18
        self.width += self._type_cells + 1 if names else 0

    def line(self, y: int) -> Line:
        box = self._boxes[y]
        ink = MARK_INKS.get(box.mark)
        lanes, dot, rest = self._drawings[y].ljust(self._lane_cells).partition("●")
        selected = box.key == self._selected
        line = [
            Span(f"{self._hops.get(box.key) or SIGNS.get(box.mark, ''):>2} ", f"{ink or 'text'}!"),
            Span(lanes, "wire"),
            Span(dot, ink or box.hue or "soft"),
            Span(f"{rest} ", "wire"),
            Span(pad(box.kind, self._kind_cells) + " ", f"{ink or 'text'}!", selected=selected),
            Span(pad(box.name, self._name_cells), ink or "soft", selected=selected),
        ]
        if self._details:
            line.append(Span(" " + pad(box.result, self._type_cells), "wire"))
        return [*line, Span(self._rail(y, box), box.hue or "wire")]

    def lines(self) -> Iterator[Line]:
        return map(self.line, range(self.height))

    def rect(self, key: int) -> Rect | None:
        return Rect(0, self._rows[key], 1, 1) if key in self._rows else None

    def key_at(self, x: int, y: int) -> int | None:
        return self._boxes[y].key if 0 <= y < self.height else None

    def _rail(self, y: int, box: Box) -> str:
        if box.island is None:
            return ""
        above = y > 0 and self._boxes[y - 1].island == box.island
        below = y + 1 < self.height and self._boxes[y + 1].island == box.island
        if above:
            return " │" if below else " ╰"
        return f" {'╭' if below else '╶'} I{box.island} {short_backend(box.backend)}"

    @staticmethod
    def _column(texts: list[str], limit: int) -> int:
        return min(limit, max(map(cell_len, texts), default=0))


def _draw(scene: Scene) -> Iterator[str]:
    reads: dict[int, dict[_Net, None]] = {key: {} for key in scene.boxes}
    writes: dict[int, dict[_Net, None]] = {key: {} for key in scene.boxes}
    for wire in scene.wires:
        net = (wire.source, wire.value)
        reads[wire.target][net] = writes[wire.source][net] = None
    unread = Counter(net for nets in reads.values() for net in nets)
    lanes: list[_Net | None] = []

    def free_lane(busy: set[int]) -> int:
        lane = next((n for n, net in enumerate(lanes) if net is None and n not in busy), len(lanes))
        lanes.extend([None] * (lane + 1 - len(lanes)))
        return lane

    for key in scene.boxes:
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
