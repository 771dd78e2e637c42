"""The tensors of one op. It follows the cursor, so one can be watched from step to step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphscope.describe.ops import writer_name
from graphscope.ir.names import printable, short_kind
from graphscope.session.bookmarks import step_word
from graphscope.session.questions import Reply
from graphscope.text.spans import Line, Span, shorten
from graphscope_tui.dialogs.page import Sheet

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


class ValuesSheet(Sheet):
    def __init__(self, ui: GraphscopeApp) -> None:
        super().__init__(ui, "")
        self._port = self._plane = 0
        self._errors = self._outdated = False
        self._ports: list[str] = []
        self._look()

    def before(self) -> list[Line]:
        inputs = ", ".join(self.ui.session.inputs) or "seeded inputs"
        line = [Span("tensor   ", "wire"), Span(shorten(self._ports[self._port], 40), "text!")]
        return (
            [[*line, Span(f"  on {shorten(printable(inputs), 20)}", "wire")]] if self._ports else []
        )

    def hints(self) -> list[tuple[str, str]]:
        pairs = [("esc", "cancel" if self.busy else "close"), ("tab", "next tensor")]
        pairs += [("←→", "slice")] * (self.reply.facts.get("planes", 1) > 1)
        return [*pairs, ("d", "values" if self._errors else "difference"), ("j/k", "step")]

    def press(self, key: str) -> None:
        cursor = self.ui.session.cursor
        if key in ("tab", "shift+tab"):
            self._port, self._plane = self._port + (1 if key == "tab" else -1), 0
        elif key in ("left", "right"):
            self._plane += 1 if key == "right" else -1
        elif key == "d":
            self._errors = not self._errors
        elif key in ("j", "k"):
            inspecting = cursor.inspecting
            cursor.go(cursor.position + (1 if key == "j" else -1))
            cursor.inspecting = inspecting and cursor.selection is not None
        else:
            return self.ui.close_dialog() if key == "i" else super().press(key)
        self._outdated = self.busy  # cancelling would throw the child's compilation away
        if not self.busy:
            self._look()

    def take(self, reply: Reply) -> None:
        super().take(reply)
        if self._outdated and not self.busy:
            self._outdated = False
            self._look()

    def _look(self) -> None:
        cursor = self.ui.session.cursor
        graph, position = cursor.frame.graph, cursor.position
        ends = graph.outputs() if cursor.subject is None else []
        if cursor.subject is None and not ends:
            return self.take(Reply(error="There is no tensor here."))
        graph, op = cursor.subject or (graph, graph.producer(ends[0].inputs[0]))
        position -= op not in cursor.frame.graph  # the step removed it
        self.title = (
            f"Values of {short_kind(op.kind)} {op.name}, at {step_word(cursor.trace, position)}"
        )
        results = [f"result {graph.value(v).name}" for v in op.outputs if v is not None]
        operands = [f"operand {n}, {writer_name(graph, v)}" for n, v in enumerate(op.inputs) if v]
        self._ports = list(map(printable, results + operands))
        self._port %= len(self._ports) or 1
        self.ask(
            "values",
            position=position,
            op=op.id,
            port=self._port,
            plane=self._plane,
            errors=self._errors,
        )
