"""The dialog that shows a page, which may still be on its way from a child process."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from graphscope.session.questions import PendingAnswer, Reply
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span
from graphscope.text.terminal import TerminalText
from graphscope_tui.appearance import spinner
from graphscope_tui.pager import Pager
from graphscope_tui.ui import DIALOG_WIDTH, UI, Dialog, Hints

_SCROLLS = {"pagedown": 10, "pageup": -10, "space": 10, "G": 10**6, "g": -(10**6)}


class PageDialog(Dialog):
    """A scrolling dialog that shows a child process's reply, with a static page below it.

    `command` is what `y` copies. `links` maps the action of each kind of link to a handler, which
    receives the link's subject.
    """

    def __init__(
        self,
        ui: UI,
        title: str,
        command: str = "",
        links: Mapping[str, Callable[[Any], object]] | None = None,
        static: Page | None = None,
    ) -> None:
        super().__init__(ui, title)
        self.reply, self.pager, self.command = Reply(), Pager(), command
        self._static, self._links = static or Page(), links or {}
        self.has_static_on_top = False  # so that its links show however long the reply is
        self._question: PendingAnswer | None = None
        self._started_at, self._note = 0.0, ""
        self._rendered_for: object = None
        self._has_had_a_key = False

    def ask(self, method: str, **arguments: Any) -> PageDialog:
        """Ask a child process for the content, cancelling any earlier question, and return self."""
        self.cancel()
        self.busy, self._started_at, self.reply.doing = True, time.monotonic(), "Starting"
        self._question = self.ui.ask(self.show_reply, method, **arguments)
        return self

    def open_with(self, reply: Reply) -> None:
        """Open the dialog on a reply that is already at hand."""
        self.show_reply(reply)
        self.open()

    def show_reply(self, reply: Reply) -> None:
        """Show a reply. One that only reports progress keeps the old content, to avoid flicker."""
        if reply.doing and not reply.blocks:
            reply.blocks = self.reply.blocks
        self.reply, self.busy, self._rendered_for = reply, bool(reply.doing), None

    def cancel(self) -> None:
        """Cancel the question, if it is still unanswered."""
        if self._question is not None:
            self._question.cancel()

    def header_lines(self) -> list[Line]:
        """Lines to show above the reply; none, unless a subclass has some."""
        return []

    def preferred_height(self, width: int) -> int:
        """How many rows the page takes at this width."""
        self._render(width, self.pager.height)
        return len(self.pager.lines)

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        """Return the visible rows, the scroll offset, and the page's height."""
        self._render(width, height)
        return self.pager.visible_rows(highlight=True), self.pager.top, len(self.pager.lines)

    def subtitle(self) -> Line:
        """The child's progress while it works, or else a note such as "copied"."""
        if not self.busy:
            return [Span(self._note, "changed")] if self._note else []
        seconds = time.monotonic() - self._started_at
        clock = f" {seconds:.0f} s" if seconds >= 2 else ""
        return [Span(f"{spinner()} {self.reply.doing}…{clock}", "changed")]

    def hints(self) -> Hints:
        """The keys that apply to the page as it is now, for the footer."""
        pairs = [("esc", "cancel" if self.busy else "close")]
        if choice := self.pager.choice:
            pairs += [("↑↓", "choose"), ("enter", choice.action)]
        elif len(self.pager.lines) > self.pager.height:
            pairs.append(("↑↓", "scroll"))
        return pairs + [("y", "copy the command")] * bool(self.command)

    def press(self, key: str) -> None:
        """Scroll, choose or follow a link, copy the command, or close."""
        if self._rendered_for is None:  # the key was typed ahead of the first paint
            self._render(
                (self.ui.answer_width if self.is_docked else DIALOG_WIDTH) - 3, self.ui.size.height
            )
        pager, choice, self._has_had_a_key = self.pager, self.pager.choice, True
        if key in ("down", "j", "tab", "up", "k", "shift+tab"):
            pager.move(1 if key in ("down", "j", "tab") else -1)
        elif key in _SCROLLS:
            pager.scroll(_SCROLLS[key])
        elif key == "y" and self.command:
            self.ui.copy_to_clipboard(self.command)
            self._note = "copied"
        elif key == "enter" and choice and pager.chosen is not None and not pager.sees(choice):
            pager.choose(pager.chosen)
        elif key == "enter" and choice:
            self._links[choice.action](choice.subject)
        elif key in ("q", "?") or (key == "enter" and not self.busy):
            self.ui.close_dialog()
        elif self.is_docked:
            self.ui.press_beside_dialog(key)

    def scroll(self, rows: int) -> None:
        self._has_had_a_key = True
        self.pager.scroll(rows)

    def click(self, row: int) -> None:
        """Follow the link on a visible row, if there is one."""
        if (number := self.pager.choice_at(row)) is not None:
            self.pager.chosen = number
            self.press("enter")

    def _render(self, width: int, height: int) -> None:
        """Lay the header, the reply and the static page out in the pager, unless that is done."""
        reply, pager = self.reply, self.pager
        if self._rendered_for == (width, height, reply.doing):
            return
        self._rendered_for, text = (width, height, reply.doing), TerminalText(width - 1)
        text.lines += self.header_lines()
        on_top = [*self._static.blocks, None] * self.has_static_on_top
        text.add([*on_top, *reply.blocks])
        page = Page()
        if reply.error:
            page.gap()
            page.paragraph(reply.error, "bad")
        elif self.busy and not reply.blocks:
            page.paragraph("Working…", "soft")
        elif self._static.blocks and not on_top:
            page.gap()
            page.blocks += self._static.blocks
        text.add(page.blocks)
        pager.load(text.lines, [c for c in text.choices if c.action in self._links], width, height)
        if pager.choices and (pager.chosen is None or not self._has_had_a_key):
            pager.chosen = 0
            if first := self.first_choice():
                pager.top = pager.top if self._has_had_a_key else 0
                pager.choose(first)

    def first_choice(self) -> int:
        """The number of the link that is chosen when the page first has any."""
        return 0


def add_link(page: Page, label: str, action: str, subject: object = None) -> None:
    """Add a row to a page that, when chosen, calls the handler of `action` with `subject`."""
    with page.link(action, subject):
        page.row(Span(label, "text!"))
