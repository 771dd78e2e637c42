"""The answer to why there are so many islands, in which a plan's entries can be ticked."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphscope.request.sources import Request
from graphscope.session.questions import Reply
from graphscope.text.page import Block, Linked, Paragraph
from graphscope.text.spans import Span
from graphscope_tui.dialogs.answer import AnswerDialog
from graphscope_tui.ui import UI, Hints

_Entry = tuple[int, Sequence[str], Mapping[str, Any]]  # its number, flags and options


class PlanDialog(AnswerDialog):
    """Ticking an entry compiles with it and those above it, and the graph shows the new islands.

    `record` starts a recording of a request, and takes the message to show once it is done.
    """

    outlives_recording = True

    def __init__(
        self,
        ui: UI,
        links: Mapping[str, Callable[[Any], object]],
        record: Callable[[Request, str], None],
    ) -> None:
        command = ui.command_line("why", with_inputs=True)
        super().__init__(ui, "Why so many islands?", command, {**links, "tick": self._tick})
        self._record, self._request = record, ui.session.request
        self._answer, self._ticked, self._last_entry = Reply(), 0, 1

    def show_reply(self, reply: Reply) -> None:
        """Show a reply, with a box before each entry of its plan."""
        self._answer = reply
        super().show_reply(replace(reply, blocks=list(map(self._with_box, reply.blocks))))

    def first_choice(self) -> int:
        """Start on the first thing that can be tried, and stay on an entry once it is ticked."""
        actions = [choice.action for choice in self.pager.choices]
        first = next((n for n, action in enumerate(actions) if action in ("tick", "try")), 0)
        return first + self._last_entry - 1

    def hints(self) -> Hints:
        return [("space" if does == "tick" else key, does) for key, does in super().hints()]

    def press(self, key: str) -> None:
        is_on_entry = self.pager.choice is not None and self.pager.choice.action == "tick"
        super().press("enter" if key == "space" and is_on_entry else key)

    def _with_box(self, block: Block) -> Block:
        if not isinstance(block, Linked):
            return block
        if block.action != "tick":  # the others are about the model as it is
            return block._replace(action="") if self._ticked else block
        first, *rest = block.blocks
        assert isinstance(first, Paragraph)
        box = Span("[x]" if block.subject[0] <= self._ticked else "[ ]", "good!")
        return block._replace(
            blocks=[first._replace(lead=box._replace(text=f"{box.text} ")), *rest]
        )

    def _tick(self, entry: _Entry) -> None:
        """Tick the entries up to this one; or if it is ticked, only those before it."""
        self._ticked = entry[0] - (entry[0] <= self._ticked)
        self.show_reply(self._answer)
        self.pager.chosen, self._last_entry = None, entry[0]
        links = (each for each in self._answer.blocks if isinstance(each, Linked))
        entries: list[_Entry] = [(0, (), {}), *(e.subject for e in links if e.action == "tick")]
        _, flags, changes = entries[self._ticked]
        self.ui.cursor.go(self.ui.cursor.last)
        self.ui.cursor.view, self.ui.cursor.overlay = "islands", None
        message = f"Now with {shlex.join(flags)}." if flags else "Back to the model as it is."
        self._record(self._request.with_options(**changes), message)
