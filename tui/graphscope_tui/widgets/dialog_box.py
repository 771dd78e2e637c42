"""A dialog is plain state, so that keys typed ahead reach it in order. One widget draws it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphscope.ir.names import printable
from graphscope.text.spans import Line, Span, shorten
from graphscope_tui.widgets.base import Pane

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp

WIDTH = 78


class Dialog:
    busy = False

    def __init__(self, ui: GraphscopeApp, title: str) -> None:
        self.ui, self.title = ui, title

    def height(self, width: int) -> int:
        """How many rows it would like."""
        raise NotImplementedError

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        """The rows, with the number of the first and how many there are in all."""
        raise NotImplementedError

    def subtitle(self) -> Line:
        return []

    def hints(self) -> list[tuple[str, str]]:
        return [("esc", "close")]

    def press(self, key: str) -> None: ...

    def paste(self, text: str) -> None: ...

    def scroll(self, rows: int) -> None: ...

    def click(self, row: int) -> None: ...

    def closed(self) -> None: ...


class DialogBox(Pane):
    @property
    def is_active(self) -> bool:
        return True

    def show(self) -> None:
        dialog, screen = self.ui.dialog, self.ui.size
        self.display = dialog is not None
        if dialog is None:
            return
        width = max(5, min(WIDTH, screen.width))
        height = max(3, min(dialog.height(width - 3) + 2, screen.height - 1))
        # Its top stays put as it grows, unless it needs the room.
        top = max(0, min(screen.height // 6, screen.height - 1 - height))
        self.styles.width, self.styles.height = width, height
        self.styles.offset = ((screen.width - width) // 2, top)
        super().show()

    def paint(self) -> list[Line]:
        if (dialog := self.ui.dialog) is None:
            return []
        rows, top, total = dialog.paint(*self.room)
        title = Span(shorten(printable(dialog.title), self.room[0] - 2), "first!")
        return self.framed(rows, [title], dialog.subtitle(), top, total)

    def scroll_by(self, columns: int, rows: int) -> None:
        if self.ui.dialog is not None:
            self.ui.dialog.scroll(rows)

    def clicked(self, x: int, y: int, *, twice: bool) -> None:
        if self.ui.dialog is not None and 0 < y <= self.room[1]:
            self.ui.dialog.click(y - 1)
