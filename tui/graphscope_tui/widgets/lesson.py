"""The page of a lesson, under the panes."""

from __future__ import annotations

from collections.abc import Mapping

from graphscope.base.wording import printable
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, line_width
from graphscope.text.terminal import TerminalText
from graphscope_tui.actions.lessons import NEXT_LESSON, LessonPlayer
from graphscope_tui.pager import Pager
from graphscope_tui.widgets.base import Pane, hint_line

MIN_ROWS = 4


class LessonPane(Pane):
    """Shows the current page of a lesson, its question, and feedback on the answer."""

    def __init__(self, id: str, player: LessonPlayer) -> None:
        super().__init__(id)
        self._player, self._pager = player, Pager()

    @property
    def is_active(self) -> bool:
        """Whether the lesson takes keys, which it does unless a dialog is open."""
        return self.ui.dialog is None

    def repaint(self) -> None:
        """Fit the pane to the page and repaint it, or hide it if there is no lesson."""
        ui = self.ui
        self.display = self._player.lesson is not None
        if self.display:
            rows = max(MIN_ROWS, len(self._render_page(ui.size.width - 4).lines))
            self.styles.height = max(3, min(rows + 2, ui.size.height // 2))
            super().repaint()

    def paint(self) -> list[Line]:
        """Draw the page, with the lesson's title and its keys in the border."""
        player, pager, lesson = self._player, self._pager, self._player.lesson
        if lesson is None:
            return []
        pager.load(self._render_page(self.inner_size.width - 1).lines, [], *self.inner_size)
        place = Span(f"  {player.page_index + 1}/{len(lesson.pages)}", "soft")
        keys = [("L", "lessons"), *[("[", "back")] * bool(player.page_index)]
        if player.exercise and not player.exercise.solved:
            keys.append(("]", "hint"))
        elif player.page_index + 1 < len(lesson.pages):
            keys.append(("]", "next"))
        elif lesson.name in NEXT_LESSON:
            keys.append(("]", "next lesson"))
        title = [Span(printable(lesson.title), "first!"), place]
        rows = pager.visible_rows(highlight=False)
        return self.with_border(rows, title, hint_line(keys), pager.top, len(pager.lines))

    def scroll_by(self, columns: int, rows: int) -> None:
        self._pager.scroll(rows)

    def _render_page(self, width: int) -> TerminalText:
        """Lay out the page's text, its choices or answer field, and any feedback."""
        player, exercise, page = self._player, self._player.exercise, Page()
        if exercise is None:
            page.paragraph(player.error or "Compiling…", "bad" if player.error else "soft")
            return TerminalText(width, page)
        lead = Span("✓ ", "good!") if exercise.solved else Span("► ", "changed!")
        page.paragraph(exercise.text, lead=lead if exercise.page.is_task else None)
        if exercise.page.choices and not exercise.solved:
            page.figure(_choice_lines(exercise.page.choices, width))
        elif exercise.page.answer and not exercise.solved:
            typed = [Span(player.typed_answer, "text!"), Span(" ", selected=True)]
            page.row(Span("  Type a number, then enter: ", "accent"), *typed)
        if exercise.feedback:
            page.paragraph(exercise.feedback.strip(), "changed", Span("  "))
        return TerminalText(width, page)


def _choice_lines(choices: Mapping[str, str], width: int) -> list[Line]:
    """Lay out the numbered answers of a multiple-choice question, wrapped to `width`."""
    lines: list[Line] = [[]]
    for number, label in enumerate(choices.values(), start=1):
        entry = [Span(f"  {number} ", "accent!"), Span(f"{printable(label)} ", "text!")]
        if lines[-1] and line_width([*lines[-1], *entry]) > width:
            lines.append([])
        lines[-1] += entry
    return lines
