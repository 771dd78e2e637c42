"""A line to type on, over a list that follows it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from graphscope.ir.names import printable
from graphscope.text.spans import Line, Span, crop, line_width, shorten, spread
from graphscope_tui.widgets.dialog_box import Dialog

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp

MAX_ITEMS, MAX_ROWS = 200, 14
_MOVES = {"down": 1, "up": -1, "tab": 1, "shift+tab": -1, "pagedown": 10, "pageup": -10}


class Item(NamedTuple):
    text: str
    note: str
    pick: Callable[[], object]
    lead: Span = Span("")


def matching(items: Iterable[Item], text: str) -> list[Item]:
    words = text.casefold().split()
    return [
        each for each in items if all(w in f"{each.text} {each.note}".casefold() for w in words)
    ]


class Picker(Dialog):
    def __init__(
        self, ui: GraphscopeApp, title: str, source: Callable[[str], Iterable[Item]], prompt: str
    ) -> None:
        super().__init__(ui, title)
        self._source, self._prompt = source, prompt
        self._text, self._chosen, self._top = "", 0, 0
        self._found: list[Item] | None = None

    @property
    def _items(self) -> list[Item]:
        """Only when drawn, so that fast typing searches once."""
        if self._found is None:
            self._found = list(islice(self._source(self._text), MAX_ITEMS))
        return self._found

    def height(self, width: int) -> int:
        return 2 + max(1, min(MAX_ROWS, len(self._items)))

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        room, text = max(1, height - 2), printable(self._text)
        self._top = min(max(self._top, self._chosen - room + 1), self._chosen)
        typed = [Span(" › ", "accent!"), Span(shorten(text, width - 4)), Span(" ", selected=True)]
        rows = [
            typed + [Span(self._prompt, "wire")] * (not text),
            [Span(" " + "─" * width, "faint")],
        ]
        for number, item in enumerate(self._items[self._top : self._top + room], start=self._top):
            note = [Span(shorten(printable(item.note), width * 3 // 5), "wire")]
            left = width - line_width([*note, item.lead]) - 3
            line = spread([item.lead, Span(shorten(printable(item.text), left))], note, width - 2)
            if number == self._chosen:
                line = [span._replace(tint="cursor") for span in crop(line, 0, width - 2)]
            rows.append([Span("► " if number == self._chosen else "  ", "accent"), *line])
        nothing = [[Span("  Nothing matches.", "soft")]] * (not self._items)
        return rows + nothing, self._top, len(self._items) + 2

    def hints(self) -> list[tuple[str, str]]:
        return [("↑↓", "choose"), ("enter", "go"), ("esc", "close")]

    def press(self, key: str) -> None:
        if key in _MOVES:
            self.scroll(_MOVES[key])
        elif key == "enter":
            items = self._found or self._source(self._text)  # typed ahead, the first is enough
            for item in islice(items, self._chosen, self._chosen + 1):
                self.ui.close_dialog()
                item.pick()
        elif key in ("backspace", "ctrl+u", "ctrl+w"):
            rest = re.sub(r"\S*\s*$", "", self._text, count=1) if key == "ctrl+w" else ""
            self._retype(self._text[:-1] if key == "backspace" else rest)
        elif key == "space" or len(key) == 1:
            self.paste(" " if key == "space" else key)

    def paste(self, text: str) -> None:
        self._retype(self._text + text.replace("\n", " "))

    def scroll(self, rows: int) -> None:
        self._chosen = max(0, min(self._chosen + rows, len(self._items) - 1))

    def click(self, row: int) -> None:
        if 2 <= row and self._top + row - 2 < len(self._items):
            self._chosen = self._top + row - 2
            self.press("enter")

    def _retype(self, text: str) -> None:
        self._text, self._found, self._chosen, self._top = text, None, 0, 0
