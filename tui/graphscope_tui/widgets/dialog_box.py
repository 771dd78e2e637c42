"""The widget that draws the open dialog."""

from __future__ import annotations

from graphscope.base.wording import printable
from graphscope.text.spans import Line, Span, shorten
from graphscope_tui.ui import DIALOG_WIDTH
from graphscope_tui.widgets.base import Pane


class DialogBox(Pane):
    """A bordered box over the panes, holding the topmost dialog."""

    dims_behind_dialog = False

    @property
    def is_active(self) -> bool:
        """Always true: an open dialog has the keys."""
        return True

    def repaint(self) -> None:
        """Fit the box to the dialog and repaint it, or hide it if none is open."""
        dialog, screen = self.ui.dialog, self.ui.size
        self.display = dialog is not None
        if dialog is None:
            return
        width = max(5, min(DIALOG_WIDTH, screen.width))
        height = max(3, min(dialog.preferred_height(width - 3) + 2, screen.height - 1))
        # Its top stays put as it grows, unless it needs the room.
        top = max(0, min(screen.height // 6, screen.height - 1 - height))
        self.styles.width, self.styles.height = width, height
        self.styles.offset = ((screen.width - width) // 2, top)
        super().repaint()

    def paint(self) -> list[Line]:
        """Draw the dialog's rows inside a border with its title."""
        if (dialog := self.ui.dialog) is None:
            return []
        rows, top, total = dialog.paint(*self.inner_size)
        title = Span(shorten(printable(dialog.title), self.inner_size.width - 2), "first!")
        return self.with_border(rows, [title], dialog.subtitle(), top, total)

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Pass a click inside the border on to the dialog."""
        if self.ui.dialog is not None and 0 < y <= self.inner_size.height:
            self.ui.dialog.click(y - 1)
