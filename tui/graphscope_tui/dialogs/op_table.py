"""The table of all ops, which sorts and filters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphscope.base.wording import format_bytes, plural, printable
from graphscope.draw.terminal.picture import short_backend
from graphscope.ir.islands import backend_of
from graphscope.ir.names import short_kind
from graphscope.text.op_names import telling_name
from graphscope.text.spans import Line, Span, crop, pad, shorten
from graphscope_tui.dialogs.picker import edit_text
from graphscope_tui.ui import UI, Dialog, Hints

_MOVES = {"down": 1, "up": -1, "pagedown": 10, "pageup": -10}
_TURNS = {"right": 1, "tab": 1, "left": -1, "shift+tab": -1}


class _Row(NamedTuple):
    op: int
    name: str
    kind: str
    backend: str
    nbytes: int  # of its results
    amount: float  # of the overlay
    words: str  # all that the filter looks at, casefolded


class OpTableDialog(Dialog):
    """Lists the ops of the graph at this step. Typing filters them, and ← and → sort them."""

    is_docked = True

    def __init__(self, ui: UI) -> None:
        cursor = ui.cursor
        sizes = cursor.binding.short_text()
        super().__init__(ui, "Ops" + f", with bytes at {sizes}" * bool(sizes))
        self._overlay = cursor.overlay if cursor.overlay and cursor.overlay.column else None
        self._all = self._read_rows()
        self._sorts: dict[str, Callable[[_Row], Any]] = {
            "order": lambda row: 0,
            "kind": lambda row: row.kind,
            "name": lambda row: row.name,
            "on": lambda row: row.backend,
            "bytes": lambda row: -row.nbytes,
        }
        if self._overlay:
            self._sorts[f"{self._overlay.column} "] = lambda row: -row.amount
        self._sort = len(self._sorts) - 1 if self._overlay else 0
        self._text, self._chosen, self._top = "", 0, 0
        self._matches: list[_Row] | None = None

    def _read_rows(self) -> list[_Row]:
        frame, binding, rows = self.ui.cursor.frame, self.ui.cursor.binding, []
        amounts = self._overlay.amounts if self._overlay else {}
        for op in frame.graph.ops():
            origin, backend = frame.modules.origin(op.id), backend_of(frame.graph, op) or ""
            nbytes = sum(
                binding.bytes_of(frame.type_of(v)) or 0 for v in op.outputs if v is not None
            )
            module = f"{origin.module or ''} {origin.module_class or ''}"
            words = f"{op.name} {op.kind} {module} {backend} {short_backend(backend)}"
            name = (
                op.name
                if "/" in op.name or not origin.module
                else f"{origin.module.replace('.', '/')}/{op.name}"
            )
            row = printable(name), printable(short_kind(op.kind)), printable(short_backend(backend))
            rows.append(_Row(op.id, *row, nbytes, amounts.get(op.id, 0), words.casefold()))
        return rows

    @property
    def _rows(self) -> list[_Row]:
        """The rows that have each typed word, sorted. Fast typing filters only once."""
        if self._matches is None:
            words = self._text.casefold().split()
            found = (row for row in self._all if all(word in row.words for word in words))
            self._matches = sorted(found, key=list(self._sorts.values())[self._sort])
        return self._matches

    def preferred_height(self, width: int) -> int:
        return 2 + len(self._all)

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        """Draw the filter, the header with the sorted column marked, and the visible rows."""
        room, extra = max(1, height - 2), 9 * bool(self._overlay)
        self._top = min(max(self._top, self._chosen - room + 1), self._chosen)
        widths = (2, 12, max(8, width - 31 - extra), 5, 9, extra)
        typed = [
            Span(" › ", "accent!"),
            Span(shorten(printable(self._text), width - 4)),
            Span(" ", selected=True),
        ]
        header = [
            Span(
                _cell("▾" * (n == self._sort) + name.strip() * bool(n), cells, n),
                "accent!" if n == self._sort else "wire",
            )
            for n, (name, cells) in enumerate(zip(self._sorts, widths, strict=False))
        ]
        lines = [typed + [Span("type to filter", "wire")] * (not self._text), header]
        for number, row in enumerate(self._rows[self._top : self._top + room], start=self._top):
            measure = self._overlay.label(row.amount) if self._overlay else ""
            name = telling_name(row.name, row.kind, widths[2] - 1)
            texts = (
                "►" * (number == self._chosen),
                row.kind,
                name,
                row.backend,
                format_bytes(row.nbytes),
                measure,
            )
            inks = (
                "accent",
                "text!",
                "soft",
                "soft",
                "wire",
                self._overlay.ink(row.amount) if self._overlay else "",
            )
            line = [
                Span(_cell(text, cells, n), ink)
                for n, (text, cells, ink) in enumerate(zip(texts, widths, inks, strict=True))
            ]
            is_chosen = number == self._chosen
            lines.append(
                [span._replace(tint="cursor") for span in crop(line, 0, width)]
                if is_chosen
                else line
            )
        return (
            lines + [[Span("  Nothing matches.", "soft")]] * (not self._rows),
            self._top,
            len(self._rows) + 2,
        )

    def subtitle(self) -> Line:
        """How many ops match, and their totals."""
        totals = [
            plural(len(self._rows), "op"),
            format_bytes(sum(row.nbytes for row in self._rows)),
        ]
        if overlay := self._overlay:
            totals.append(overlay.label(overlay.total(row.amount for row in self._rows)))
        return [Span(", ".join(filter(None, totals)), "wire")]

    def hints(self) -> Hints:
        return [("esc", "close"), ("↑↓", "show an op"), ("←→", "sort"), ("enter", "go there")]

    def press(self, key: str) -> None:
        """Move through the rows, sort by another column, go to the op, or edit the filter."""
        if key in _MOVES or key == "enter":
            self.scroll(_MOVES.get(key, 0))
            if key == "enter":
                self.ui.close_dialog()
        elif key in _TURNS:
            self._sort = (self._sort + _TURNS[key]) % len(self._sorts)
            self.paste("")
        elif (text := edit_text(self._text, key)) is not None:
            self._text = ""
            self.paste(text)

    def paste(self, text: str) -> None:
        """Add to the filter, and start again from the first row."""
        self._text, self._matches, self._chosen = self._text + text.replace("\n", " "), None, 0

    def scroll(self, rows: int) -> None:
        """Move the choice, and show its op in the graph."""
        if self._rows:
            self._chosen = max(0, min(self._chosen + rows, len(self._rows) - 1))
            self.ui.cursor.reveal(self._rows[self._chosen].op)

    def click(self, row: int) -> None:
        if row >= 2:
            self.scroll(self._top + row - 2 - self._chosen)


def _cell(text: str, cells: int, column: int) -> str:
    """Fit a cell's text to its column, whose numbers are aligned to the right."""
    return shorten(text, cells).rjust(cells) if column >= 4 else pad(text, cells - 1) + " "
