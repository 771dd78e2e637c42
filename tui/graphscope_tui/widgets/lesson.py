"""The page of a lesson, under the panes."""

from __future__ import annotations

from collections.abc import Mapping

from graphscope.ir.names import printable
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, line_width
from graphscope.text.terminal import TerminalText
from graphscope_samples import LESSONS
from graphscope_tui.pager import Reader
from graphscope_tui.widgets.base import Pane, hints

ROOMY = 30  # rows; with fewer, the header gives way
USUAL_ROWS = 4


class LessonPane(Pane):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._reader = Reader()

    @property
    def is_active(self) -> bool:
        return self.ui.dialog is None

    def show(self) -> None:
        ui = self.ui
        self.display = ui.teaching.lesson is not None
        ui.header.display = not self.display or ui.size.height >= ROOMY
        if self.display:
            rows = max(USUAL_ROWS, len(self._write(ui.size.width - 4).lines))
            self.styles.height = max(3, min(rows + 2, ui.size.height // 2))
            super().show()

    def paint(self) -> list[Line]:
        teaching, reader, lesson = self.ui.teaching, self._reader, self.ui.teaching.lesson
        if lesson is None:
            return []
        reader.load(self._write(self.room[0] - 1).lines, [], *self.room)
        place = Span(f"  {teaching.number + 1}/{len(lesson.pages)}", "soft")
        keys = [("L", "lessons"), *[("[", "back")] * bool(teaching.number)]
        if teaching.exercise and not teaching.exercise.solved:
            keys.append(("]", "hint"))
        elif teaching.number + 1 < len(lesson.pages):
            keys.append(("]", "next"))
        elif lesson.name in list(LESSONS)[:-1]:
            keys.append(("]", "next lesson"))
        title = [Span(printable(lesson.title), "first!"), place]
        return self.framed(
            reader.rows(marked=False), title, hints(keys), reader.top, len(reader.lines)
        )

    def scroll_by(self, columns: int, rows: int) -> None:
        self._reader.scroll(rows)

    def _write(self, width: int) -> TerminalText:
        teaching, exercise, page = self.ui.teaching, self.ui.teaching.exercise, Page()
        if exercise is None:
            page.paragraph(teaching.error or "Compiling…", "bad" if teaching.error else "soft")
            return TerminalText(width, page)
        is_task = bool(exercise.page.goal or exercise.page.answer)
        lead = Span("✓ ", "good!") if exercise.solved else Span("► ", "changed!")
        page.paragraph(exercise.text, lead=lead if is_task else None)
        if exercise.page.choices and not exercise.solved:
            page.figure(_choices(exercise.page.choices, width))
        elif exercise.page.answer and not exercise.solved:
            typed = [Span(teaching.typed, "text!"), Span(" ", selected=True)]
            page.row(Span("  Type a number, then enter: ", "accent"), *typed)
        if exercise.feedback:
            page.paragraph(exercise.feedback.strip(), "changed", Span("  "))
        return TerminalText(width, page)


def _choices(choices: Mapping[str, str], width: int) -> list[Line]:
    lines: list[Line] = [[]]
    for number, label in enumerate(choices.values(), start=1):
        entry = [Span(f"  {number} ", "accent!"), Span(f"{printable(label)} ", "text!")]
        if lines[-1] and line_width([*lines[-1], *entry]) > width:
            lines.append([])
        lines[-1] += entry
    return lines
