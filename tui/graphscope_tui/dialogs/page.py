"""A page to read, which may still be on its way from a child process."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from graphscope.session.questions import Question, Reply
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span
from graphscope.text.terminal import Choice, TerminalText
from graphscope_tui.pager import Reader
from graphscope_tui.widgets.bars import spinner
from graphscope_tui.widgets.dialog_box import WIDTH, Dialog

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp

_SCROLLS = {"pagedown": 10, "pageup": -10, "space": 10, "G": 10**6, "g": -(10**6)}


class Sheet(Dialog):
    """`actions` say what each sort of choice does; `command` is what `y` copies. `after` stands
    below whatever is answered."""

    def __init__(
        self,
        ui: GraphscopeApp,
        title: str,
        after: Page | None = None,
        actions: Mapping[str, Callable[[Any], object]] | None = None,
        command: str = "",
    ) -> None:
        super().__init__(ui, title)
        self.reply, self.reader, self.command = Reply(), Reader(), command
        self._after, self._actions = after or Page(), actions or {}
        self._question: Question | None = None
        self._began, self._note = 0.0, ""
        self._loaded_for: object = None

    def ask(self, method: str, **arguments: Any) -> Sheet:
        self.closed()
        self.busy, self._began, self.reply.doing = True, time.monotonic(), "Starting"
        self._question = self.ui.ask(self.take, method, **arguments)
        return self

    def take(self, reply: Reply) -> None:
        """What was on show stays until there is something to replace it, so nothing flickers."""
        if reply.doing and not reply.lines:
            reply.lines, reply.choices = self.reply.lines, self.reply.choices
        self.reply, self.busy, self._loaded_for = reply, bool(reply.doing), None

    def closed(self) -> None:
        if self._question is not None:
            self._question.cancel()

    def before(self) -> list[Line]:
        return []

    def height(self, width: int) -> int:
        self._load(width, self.reader.height)
        return len(self.reader.lines)

    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        self._load(width, height)
        return self.reader.rows(marked=True), self.reader.top, len(self.reader.lines)

    def subtitle(self) -> Line:
        if not self.busy:
            return [Span(self._note, "changed")] if self._note else []
        seconds = time.monotonic() - self._began
        clock = f" {seconds:.0f} s" if seconds >= 2 else ""
        return [Span(f"{spinner()} {self.reply.doing}…{clock}", "changed")]

    def hints(self) -> list[tuple[str, str]]:
        pairs = [("esc", "cancel" if self.busy else "close")]
        if choice := self.reader.choice:
            pairs += [("↑↓", "choose"), ("enter", choice.action)]
        elif len(self.reader.lines) > self.reader.height:
            pairs.append(("↑↓", "scroll"))
        return pairs + [("y", "copy the command")] * bool(self.command)

    def press(self, key: str) -> None:
        if self._loaded_for is None:  # the key was typed ahead of the first paint
            self._load(WIDTH - 3, self.ui.size.height)
        reader, choice = self.reader, self.reader.choice
        if key in ("down", "j", "tab", "up", "k", "shift+tab"):
            reader.move(1 if key in ("down", "j", "tab") else -1)
        elif key in _SCROLLS:
            reader.scroll(_SCROLLS[key])
        elif key == "y" and self.command:
            self.ui.copy_to_clipboard(self.command)
            self._note = "copied"
        elif key == "enter" and choice and reader.chosen is not None and not reader.sees(choice):
            reader.choose(reader.chosen)
        elif key == "enter" and choice:
            self._actions[choice.action](choice.subject)
        elif key in ("q", "?") or (key == "enter" and not self.busy):
            self.ui.close_dialog()

    def scroll(self, rows: int) -> None:
        self.reader.scroll(rows)

    def click(self, row: int) -> None:
        if (number := self.reader.choice_at(row)) is not None:
            self.reader.chosen = number
            self.press("enter")

    def _load(self, width: int, height: int) -> None:
        reply, reader = self.reply, self.reader
        if self._loaded_for == (width, height, reply.doing):
            return
        self._loaded_for, text = (width, height, reply.doing), TerminalText(width - 1)
        text.lines += self.before()
        text.choices += _shifted(reply.choices, len(text.lines))
        text.lines += reply.lines
        page = Page()
        if reply.error:
            page.gap()
            page.paragraph(reply.error, "bad")
        elif self.busy and not reply.lines:
            page.paragraph("Working…", "soft")
        elif self._after.blocks:
            page.gap()
            page.blocks += self._after.blocks
        text.add(page.blocks)
        reader.load(
            text.lines, [c for c in text.choices if c.action in self._actions], width, height
        )
        if reader.chosen is None and reader.choices:
            reader.chosen = 0


def _shifted(choices: list[Choice], rows: int) -> list[Choice]:
    return [each._replace(first=each.first + rows, stop=each.stop + rows) for each in choices]
