"""The dialog that shows tensor values."""

from __future__ import annotations

from graphscope.base.wording import printable
from graphscope.describe.ops import value_label
from graphscope.ir.names import short_kind
from graphscope.session.questions import Reply
from graphscope.text.spans import Line, Span, shorten
from graphscope_tui.dialogs.answer import AnswerDialog
from graphscope_tui.ui import UI, Hints


class ValuesDialog(AnswerDialog):
    """Shows one result or operand of the current op, and follows it from step to step."""

    def __init__(self, ui: UI) -> None:
        super().__init__(ui, "")
        self._tensor = 0
        self._plane: int | None = None  # by default, the slice with the worst element
        self._show_difference = self._outdated = False
        self._tensor_names: list[str] = []
        self._request_values()

    def header_lines(self) -> list[Line]:
        """A line that names the tensor and the inputs that it was computed from."""
        if not self._tensor_names:
            return []
        name = Span(
            shorten(self._tensor_names[self._tensor], max(16, self.ui.answer_width - 34)), "text!"
        )
        inputs = shorten(printable(", ".join(self.ui.session.inputs) or "seeded inputs"), 20)
        return [[Span("tensor   ", "wire"), name, Span(f"  on {inputs}", "wire")]]

    def hints(self) -> Hints:
        """The keys for choosing a tensor, a slice and a step, for the footer."""
        pairs = [("esc", "cancel" if self.busy else "close"), ("tab", "next tensor")]
        pairs += [("←→", "slice")] * (self.reply.facts.get("planes", 1) > 1)
        return [
            *pairs,
            ("d", "values" if self._show_difference else "difference"),
            ("j/k", "step"),
            ("</>", "layer"),
        ]

    def press(self, key: str) -> None:
        """Switch tensor, slice, difference view or step, and fetch the new values."""
        cursor = self.ui.cursor
        if key in ("tab", "shift+tab"):
            self._tensor, self._plane = self._tensor + (1 if key == "tab" else -1), None
        elif key in ("left", "right"):
            plane = self.reply.facts.get("plane", 0) if self._plane is None else self._plane
            self._plane = plane + (1 if key == "right" else -1)
        elif key == "d":
            self._show_difference = not self._show_difference
        elif key in ("j", "k"):
            inspecting = cursor.inspecting
            cursor.go(cursor.position + (1 if key == "j" else -1))
            cursor.inspecting = inspecting and cursor.selection is not None
        elif key in ("<", ">", "z"):
            if cursor.subject and not cursor.inspecting:
                cursor.select(cursor.subject[1].id)
            self.ui.press_beside_dialog(key)
        else:
            return self.ui.close_dialog() if key == "i" else super().press(key)
        self._outdated = self.busy  # cancelling would throw the child's compilation away
        if not self.busy:
            self._request_values()

    def show_reply(self, reply: Reply) -> None:
        """Show a reply, then ask again if a key changed what is wanted in the meantime."""
        super().show_reply(reply)
        if self._outdated and not self.busy:
            self._outdated = False
            self._request_values()

    def _request_values(self) -> None:
        """Ask for the chosen tensor of the current op, or of the first output's producer."""
        cursor = self.ui.cursor
        graph, position = cursor.frame.graph, cursor.position
        outputs = graph.outputs() if cursor.subject is None else []
        if cursor.subject is None and not outputs:
            return self.show_reply(Reply(error="There is no tensor here."))
        graph, op = cursor.subject or (graph, graph.producer(outputs[0].inputs[0]))
        position -= op not in cursor.frame.graph  # the step removed it
        at = f"step {position:,}" if position else "start"
        self.title = f"Values of {short_kind(op.kind)} {op.name}, at {at}"
        results = [f"result {graph.value(v).name}" for v in op.outputs if v is not None]
        operands = [f"operand {n}, {value_label(graph, v)}" for n, v in enumerate(op.inputs) if v]
        self._tensor_names = list(map(printable, results + operands))
        self._tensor %= len(self._tensor_names) or 1
        what = {"port": self._tensor, "plane": self._plane, "errors": self._show_difference}
        self.ask("values", position=position, op=op.id, width=self.ui.answer_width - 4, **what)
