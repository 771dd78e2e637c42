"""Playing one page of a lesson: setting it up, and judging what the learner does."""

from __future__ import annotations

from string import Template
from typing import cast

from graphscope.base.errors import GraphscopeError
from graphscope.base.wording import format_bytes
from graphscope.draw.islands.census import IslandCensus
from graphscope.draw.scene.frame import Frame
from graphscope.lessons.lesson import LessonPage
from graphscope.lessons.queries import evaluate_fact, matching_positions, op_id_named
from graphscope.session.cursor import View
from graphscope.session.session import Session
from graphscope.trace.lineage.descent import follow_op


class Exercise:
    """A lesson's page in progress: whether it is solved, and the feedback to show.

    Creating one moves the cursor to the page's step, and hides the later steps if the page asks a
    question. It raises if the page does not fit the compilation.
    """

    def __init__(self, page: LessonPage, session: Session) -> None:
        self.page, self._session, cursor = page, session, session.cursor
        self.solved = not page.is_task
        self.feedback = ""
        cursor.step_limit = cursor.overlay = None
        if page.at is not None:
            cursor.go(matching_positions(cursor.index, page.at)[0])
        cursor.view, cursor.side = cast(View, page.view), "diff"
        cursor.select(op_id_named(cursor.index, page.select) if page.select else None)
        index, position = cursor.index, cursor.position
        self._variables = {key: evaluate_fact(index, key, position) for key in ("ops", "islands")}
        copied = IslandCensus(Frame.at(index, index.length)).copied(cursor.binding)[0]
        self._variables["copied"] = format_bytes(copied)
        if "at" in page.goal:
            matching_positions(index, page.goal["at"])  # raises now if the goal cannot be reached
        if answer := page.answer:
            self._answer_at = matching_positions(index, answer.get("at", str(position)))[0]
            right = evaluate_fact(index, answer["fact"], self._answer_at, answer.get("op"))
            if page.choices and right not in page.choices:
                raise GraphscopeError(f"the answer is {right!r}, which is not among the choices.")
            self._variables["answer"], cursor.step_limit = right, position

    @property
    def text(self) -> str:
        """The page's text, or its closing text once its task is solved."""
        done = self.solved and self.page.is_task
        return self._substitute(self.page.done or "Correct." if done else self.page.text)

    @property
    def hint(self) -> str:
        """The page's hint, with its variables filled in."""
        return self._substitute(self.page.hint)

    def submit_answer(self, given: str) -> None:
        """Judge an answer: hint if it is wrong, or else go to the step that proves it."""
        if given.strip().casefold() != self._variables["answer"].casefold():
            self.feedback = f"Not {self.page.choices.get(given, given)!r}. {self.hint}"
            return
        cursor, self.solved, self.feedback = self._session.cursor, True, ""
        cursor.step_limit = None
        cursor.go(self._answer_at)

    def check_goal(self) -> None:
        """Mark the page solved if the session now meets every part of its goal."""
        if self.page.goal and not self.solved:
            try:
                self.solved = all(self._is_met(*part) for part in self.page.goal.items())
            except GraphscopeError:  # the learner has vetoed the step that the goal names
                return
            self.feedback = "" if self.solved else self.feedback
            cursor = self._session.cursor
            if "select" in self.page.goal and not self.solved and cursor.selection:
                self.feedback = f"That is {cursor.selection[1].name}; keep looking."

    def _is_met(self, key: str, wanted: str) -> bool:
        """Whether the session meets one `key = wanted` part of the goal."""
        session, cursor = self._session, self._session.cursor
        if key == "at":
            return cursor.position in matching_positions(cursor.index, wanted)
        if key == "select":
            op = follow_op(cursor.index, op_id_named(cursor.index, wanted), cursor.position)
            return cursor.inspecting and op is not None and cursor.selected == op
        if key == "option":
            requests = session.request, self.page.request
            now, before = (each.options.summary()[wanted] for each in requests)
            return bool(now != before)
        if key == "verdict":
            verdict = session.verdict
            return verdict is not None and verdict.passed == (wanted == "right")
        return bool(getattr(cursor, key) == wanted)

    def _substitute(self, text: str) -> str:
        """Collapse a text's white space, and fill in `$ops` and the other variables."""
        return Template(" ".join(text.split())).safe_substitute(self._variables)
