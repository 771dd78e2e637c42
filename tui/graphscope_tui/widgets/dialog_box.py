"""The widgets that draw the open dialogs: one over the panes, and one docked beside the graph."""

from __future__ import annotations

from graphscope.base.wording import printable
from graphscope.text.spans import Line, Span, shorten
from graphscope_tui.ui import DIALOG_WIDTH, Dialog
from graphscope_tui.widgets.base import Pane

_LEAST_GRAPH_ROWS = 7  # above an answer; with fewer, the answer takes them too


class DialogBox(Pane):
    """A bordered box over the panes, holding the topmost dialog unless that is docked."""

    dims_behind_dialog = False

    @property
    def dialog(self) -> Dialog | None:
        return self.ui.dialog if self.ui.is_covered else None

    @property
    def is_active(self) -> bool:
        """Whether its dialog has the keys."""
        return self.dialog is self.ui.dialog

    def repaint(self) -> None:
        """Fit the box to the dialog and repaint it, or hide it if none is open."""
        self.display = self.dialog is not None
        if self.dialog is not None:
            self.fit(self.dialog)
            super().repaint()

    def fit(self, dialog: Dialog) -> None:
        """Set the box's size and place."""
        screen = self.ui.size
        width = max(5, min(DIALOG_WIDTH, screen.width))
        height = max(3, min(dialog.preferred_height(width - 3) + 2, screen.height - 1))
        # Its top stays put as it grows, unless it needs the room.
        top = max(0, min(screen.height // 6, screen.height - 1 - height))
        self.styles.width, self.styles.height = width, height
        self.styles.offset = ((screen.width - width) // 2, top)

    def paint(self) -> list[Line]:
        """Draw the dialog's rows inside a border with its title."""
        if (dialog := self.dialog) is None:
            return []
        rows, top, total = dialog.paint(*self.inner_size)
        title = Span(shorten(printable(dialog.title), self.inner_size.width - 2), "first!")
        return self.with_border(rows, [title], dialog.subtitle(), top, total)

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Pass a click inside the border on to the dialog."""
        if self.dialog is not None and 0 < y <= self.inner_size.height:
            self.dialog.click(y - 1)

    def scroll_by(self, columns: int, rows: int) -> None:
        if self.dialog is not None:
            self.dialog.scroll(rows)


class AnswerPane(DialogBox):
    """Holds the topmost docked dialog: left of the graph, or below it in a narrow terminal."""

    dims_behind_dialog = True

    @property
    def dialog(self) -> Dialog | None:
        return self.ui.answer

    def fit(self, dialog: Dialog) -> None:
        width, rows = self.ui.answer_width, self.screen.query_one("#panes").size.height
        height = rows
        if width == self.ui.size.width and not self.ui.zoomed:
            wanted = dialog.preferred_height(width - 3) + 2
            height = wanted if wanted <= rows else rows * 3 // 5
            height = height if rows - height >= _LEAST_GRAPH_ROWS else rows
        self.styles.dock = "bottom" if width == self.ui.size.width else "left"
        self.styles.width, self.styles.height = width, max(3, height)
        self.styles.max_height = "100%"  # `rows` is stale if the header has just grown
