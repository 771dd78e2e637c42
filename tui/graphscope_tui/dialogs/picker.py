"""The picker: a text field over a list that is filtered as one types."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import groupby, islice
from typing import NamedTuple

from graphscope.base.wording import printable
from graphscope.text.spans import Line, Span, crop, justify, line_width, shorten
from graphscope_tui.ui import UI, Dialog, Hints

MAX_ITEMS, MAX_ROWS = 200, 14
_MOVES = {"down": 1, "up": -1, "tab": 1, "shift+tab": -1, "pagedown": 10, "pageup": -10}


class PickerItem(NamedTuple):
    """One row of a picker: its text, a note on the right, its action, and a mark on the left."""

    text: str
    note: str
    on_pick: Callable[[], object]
    lead: Span = Span("")
    heading: str = ""  # of its group, which is drawn above the group's first item


def filter_items(items: Iterable[PickerItem], text: str) -> list[PickerItem]:
    """Keep the items whose text or note contains every word of `text`, ignoring case."""
    words = text.casefold().split()
    return [
        each for each in items if all(w in f"{each.text} {each.note}".casefold() for w in words)
    ]


def edit_text(text: str, key: str) -> str | None:
    """A text field's text after a key; None if the key does not edit it."""
    if key == "ctrl+w":
        return re.sub(r"\S*\s*$", "", text, count=1)
    edits = {"backspace": text[:-1], "ctrl+u": "", "space": f"{text} "}
    return edits.get(key, text + key if len(key) == 1 else None)


class Picker(Dialog):
    """A dialog that lists what `search` yields for the typed text, and runs the item picked."""

    def __init__(
        self, ui: UI, title: str, search: Callable[[str], Iterable[PickerItem]], prompt: str
    ) -> None:
        super().__init__(ui, title)
        self._search, self._prompt = search, prompt
        self._text, self._chosen, self._top = "", 0, 0
        self._matches: list[PickerItem] | None = None

    @property
    def _items(self) -> list[PickerItem]:
        """The items for the typed text. They are found lazily, so fast typing searches once."""
        if self._matches is None:
            self._matches = list(islice(self._search(self._text), MAX_ITEMS))
        return self._matches

    @property
    def _rows(self) -> list[int | str]:
        """The rows of the list: each is a heading, or an index into the items."""
        rows: list[int | str] = []
        for heading, group in groupby(enumerate(self._items), lambda pair: pair[1].heading):
            rows += [*[heading] * bool(heading), *(number for number, _ in group)]
        return rows

    def preferred_height(self, width: int) -> int:
        """The rows needed for the text field, a rule, and up to MAX_ROWS items."""
        return 2 + max(1, min(MAX_ROWS, len(self._rows)))

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        """Draw the text field and the visible items, scrolling to the chosen one."""
        room, text = max(1, height - 2), printable(self._text)
        listed = self._rows
        chosen = listed.index(self._chosen) if listed else 0
        self._top = min(max(self._top, chosen - room + 1), chosen if self._chosen else 0)
        typed = [Span(" › ", "accent!"), Span(shorten(text, width - 4)), Span(" ", selected=True)]
        prompt = [] if text else [Span(self._prompt, "wire")]
        rows = [typed + prompt, [Span(" " + "─" * width, "faint")]]
        for number in listed[self._top : self._top + room]:
            if isinstance(number, str):
                rows.append(
                    [Span(f" {number} ", "soft"), Span("─" * (width - len(number) - 2), "faint")]
                )
                continue
            item = self._items[number]
            note = [Span(shorten(printable(item.note), width * 3 // 5), "wire")]
            left = width - line_width([*note, item.lead]) - 3
            line = justify([item.lead, Span(shorten(printable(item.text), left))], note, width - 2)
            if number == self._chosen:
                line = [span._replace(tint="cursor") for span in crop(line, 0, width - 2)]
            rows.append([Span("► " if number == self._chosen else "  ", "accent"), *line])
        nothing = [[Span("  Nothing matches.", "soft")]] * (not self._items)
        return rows + nothing, self._top, len(listed) + 2

    def hints(self) -> Hints:
        """The picker's keys, for the footer."""
        return [("↑↓", "choose"), ("enter", "go"), ("esc", "close")]

    def press(self, key: str) -> None:
        """Move through the list, run the chosen item, or edit the text."""
        if key in _MOVES:
            self.scroll(_MOVES[key])
        elif key == "enter":
            items = self._matches or self._search(self._text)  # typed ahead, the first is enough
            for item in islice(items, self._chosen, self._chosen + 1):
                self.ui.close_dialog()
                item.on_pick()
        elif (text := edit_text(self._text, key)) is not None:
            self._set_text(text)

    def paste(self, text: str) -> None:
        """Append text to what has been typed."""
        self._set_text(self._text + text.replace("\n", " "))

    def scroll(self, rows: int) -> None:
        """Move the choice down the list, or up if `rows` is negative."""
        self._chosen = max(0, min(self._chosen + rows, len(self._items) - 1))

    def click(self, row: int) -> None:
        """Run the item on a visible row."""
        visible = dict(enumerate(self._rows[self._top :], start=2))
        if isinstance(number := visible.get(row), int):
            self._chosen = number
            self.press("enter")

    def _set_text(self, text: str) -> None:
        """Replace the typed text, and start again from the first match."""
        self._text, self._matches, self._chosen, self._top = text, None, 0, 0
