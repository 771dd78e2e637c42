"""The page dialog that is docked beside the graph, whose rows select ops there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphscope.session.overlays import overlay_from
from graphscope.session.questions import Reply
from graphscope.text.page import Page
from graphscope_tui.dialogs.page import PageDialog
from graphscope_tui.ui import UI, Hints

_ON_THE_GRAPH = ("op", "ops")  # the links to one op, and to several that `enter` goes through


class AnswerDialog(PageDialog):
    """An answer beside the graph. Moving to a row about an op shows that op."""

    is_docked = True

    def __init__(
        self,
        ui: UI,
        title: str,
        command: str = "",
        links: Mapping[str, Callable[[Any], object]] | None = None,
        static: Page | None = None,
    ) -> None:
        own: dict[str, Callable[[Any], object]] = {"op": self._go_to_op, "ops": self._show_next_op}
        super().__init__(ui, title, command, own | dict(links or {}), static)
        self._shown: int | None = None

    def show_reply(self, reply: Reply) -> None:
        """Show a reply, and colour the graph by its measure, if it has one."""
        super().show_reply(reply)
        self.ui.cursor.overlay = overlay_from(reply.facts) or self.ui.cursor.overlay

    def hints(self) -> Hints:
        words = {"op": "go there", "ops": "next op"}
        pairs = [(key, words.get(does, does)) for key, does in super().hints()]
        return [*pairs, ("z", "zoom"), ("v", "view")]

    def press(self, key: str) -> None:
        before = self.pager.choice
        super().press(key)
        choice = self.pager.choice
        is_a_move = key in ("down", "j", "tab", "up", "k", "shift+tab")
        if (
            is_a_move
            and choice
            and choice.action in _ON_THE_GRAPH
            and (choice != before or not self._shown)
        ):
            self._show(choice.subject if choice.action == "op" else choice.subject[0])

    def _show(self, op: int) -> None:
        if op in self.ui.cursor.trace.known_ops:  # or the model has changed since the recording
            self._shown = op
            self.ui.cursor.reveal(op)

    def _go_to_op(self, op: int) -> None:
        self._show(op)
        self.ui.close_all_dialogs()

    def _show_next_op(self, ops: Sequence[int]) -> None:
        self._show(ops[(ops.index(self._shown) + 1) % len(ops) if self._shown in ops else 0])
