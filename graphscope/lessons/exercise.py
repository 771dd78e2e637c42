"""One page of a lesson as it is played: setting the scene, and judging what the learner does."""

from __future__ import annotations

from string import Template
from typing import cast

from graphscope.base.errors import GraphscopeError
from graphscope.lessons.lesson import LessonPage
from graphscope.lessons.queries import fact, op_called, positions_for
from graphscope.session.cursor import View
from graphscope.session.session import Session
from graphscope.trace.lineage.descent import follow


class Exercise:
    """Making one moves the cursor, and raises if the page does not fit the compilation."""

    def __init__(self, page: LessonPage, session: Session) -> None:
        self.page, self._session, cursor = page, session, session.cursor
        self.solved = not (page.goal or page.answer)
        self.feedback = ""
        cursor.horizon = None
        if page.at is not None:
            cursor.go(positions_for(cursor.index, page.at)[0])
        cursor.view, cursor.side = cast(View, page.view), "diff"
        cursor.select(op_called(cursor.index, page.select) if page.select else None)
        self._words = {
            name: fact(cursor.index, name, cursor.position) for name in ("ops", "islands")
        }
        if "at" in page.goal:
            positions_for(cursor.index, page.goal["at"])
        if answer := page.answer:
            self._answer_at = positions_for(cursor.index, answer.get("at", str(cursor.position)))[0]
            right = fact(cursor.index, answer["fact"], self._answer_at, answer.get("op"))
            if page.choices and right not in page.choices:
                raise GraphscopeError(f"the answer is {right!r}, which is not among the choices.")
            self._words["answer"], cursor.horizon = right, cursor.position

    @property
    def text(self) -> str:
        done = self.solved and (self.page.goal or self.page.answer)
        return self._filled(self.page.done or "That is it." if done else self.page.text)

    @property
    def hint(self) -> str:
        return self._filled(self.page.hint)

    def answer(self, given: str) -> None:
        """A right answer is then shown to be so."""
        if given.strip().casefold() != self._words["answer"].casefold():
            self.feedback = f"Not {self.page.choices.get(given, given)!r}. {self.hint}"
            return
        cursor, self.solved, self.feedback = self._session.cursor, True, ""
        cursor.horizon = None
        cursor.go(self._answer_at)

    def check(self) -> None:
        if self.page.goal and not self.solved:
            try:
                self.solved = all(self._holds(*part) for part in self.page.goal.items())
            except GraphscopeError:  # the learner has vetoed what it looks for
                return
            self.feedback = "" if self.solved else self.feedback
            cursor = self._session.cursor
            if "select" in self.page.goal and not self.solved and cursor.selection:
                self.feedback = f"That is {cursor.selection[1].name}; keep looking."

    def _holds(self, key: str, wanted: str) -> bool:
        session, cursor = self._session, self._session.cursor
        if key == "at":
            return cursor.position in positions_for(cursor.index, wanted)
        if key == "select":
            op = follow(cursor.index, op_called(cursor.index, wanted), cursor.position)
            return cursor.inspecting and op is not None and cursor.selected == op
        if key == "option":
            requests = session.request, self.page.request
            now, before = (each.options.summary()[wanted] for each in requests)
            return bool(now != before)
        if key == "verdict":
            verdict = session.verdict
            return verdict is not None and verdict.report.facts["right"] == (wanted == "right")
        return bool(getattr(cursor, key) == wanted)

    def _filled(self, text: str) -> str:
        return Template(" ".join(text.split())).safe_substitute(self._words)
