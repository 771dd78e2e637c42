"""Playing a lesson."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.lessons.exercise import Exercise
from graphscope.lessons.lesson import Lesson, load_lesson
from graphscope.text.spans import Span
from graphscope_samples import LESSONS
from graphscope_tui.dialogs.picker import Item, Picker, matching

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


class Teaching:
    def __init__(self, ui: GraphscopeApp, lesson: Lesson | None) -> None:
        self._ui, self.lesson, self.number = ui, lesson, 0
        self.exercise: Exercise | None = None  # None while its page is being compiled
        self.typed = self.error = ""
        self.finished: set[str] = set()
        self._asked_to_skip = False
        if lesson is not None:
            self._set_up()

    def choose(self) -> None:
        lessons = [load_lesson(name) for name in LESSONS]
        items = [
            Item(
                f"{n}  {each.title}",
                each.name,
                partial(self.start, each),
                Span("✓ " if each.name in self.finished else "  ", "good"),
            )
            for n, each in enumerate(lessons, start=1)
        ]
        title = "Lessons" if self.lesson else "Lessons (u comes back to your model)"
        self._ui.open(Picker(self._ui, title, partial(matching, items), "choose one"))

    def start(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self._turn_to(0)

    def press(self, key: str) -> bool:
        """True if the key was for the lesson."""
        exercise = self.exercise
        if self.lesson is None:
            return False
        if key in ("]", "["):
            self._next() if key == "]" else self._turn_to(max(0, self.number - 1))
        elif exercise is None or exercise.solved or not exercise.page.answer:
            return False
        elif choices := list(exercise.page.choices):
            if key not in map(str, range(1, len(choices) + 1)):
                return False
            exercise.answer(choices[int(key) - 1])
        elif key == "enter" and self.typed:
            exercise.answer(self.typed)
            self.typed = ""
        elif key == "backspace" or (key.isascii() and key.isdigit()):
            self.typed = self.typed[:-1] if key == "backspace" else (self.typed + key)[:9]
        else:
            return False
        return True

    def check(self) -> None:
        if self.lesson is not None and self.exercise is not None:
            self.exercise.check()
            if self.exercise.solved and self.number + 1 == len(self.lesson.pages):
                self.finished.add(self.lesson.name)

    def recording_changed(self) -> None:
        if self.lesson is None:
            return
        request, exercise = self.lesson.pages[self.number].request, self.exercise
        if self._ui.session.request.source != request.source:  # back to the user's own model
            self.lesson = self.exercise = None
        elif exercise is None or (exercise.page.answer and not exercise.solved):
            self._set_up()
        self.check()

    def _next(self) -> None:
        assert self.lesson is not None
        exercise = self.exercise
        if exercise is not None and not exercise.solved and not self._asked_to_skip:
            exercise.feedback, self._asked_to_skip = f"{exercise.hint} (] again skips this.)", True
        elif self.number + 1 < len(self.lesson.pages):
            self._turn_to(self.number + 1)
        elif self.lesson.name in list(LESSONS)[:-1]:
            self.start(load_lesson(list(LESSONS)[list(LESSONS).index(self.lesson.name) + 1]))
        else:
            self.choose()

    def _turn_to(self, number: int) -> None:
        assert self.lesson is not None
        page, session = self.lesson.pages[number], self._ui.session
        self.number, self.exercise, self.error = number, None, ""
        self._ui.moving.pause()
        self._ui.activate(self._ui.graph)
        session.drop_pending()
        if session.request == page.request or (page.keep and number):
            self._set_up()
        else:
            self._ui.trying.record(page.request, "")

    def _set_up(self) -> None:
        assert self.lesson is not None
        self.typed, self._asked_to_skip = "", False
        try:
            self._ui.session.recording.wait()
            self.exercise = Exercise(self.lesson.pages[self.number], self._ui.session)
        except GraphscopeError as error:
            self.exercise, self.error = None, f"{self.lesson.name}, page {self.number + 1}: {error}"
