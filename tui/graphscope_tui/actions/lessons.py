"""Playing a lesson: turning its pages, and taking the learner's answers."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from graphscope.base.errors import GraphscopeError
from graphscope.lessons.exercise import Exercise
from graphscope.lessons.lesson import Lesson, load_lesson
from graphscope.text.spans import Span
from graphscope_samples.catalogue import LESSON_JOBS, LESSONS
from graphscope_tui.actions.recompile import Recompiler
from graphscope_tui.actions.stepping import Stepper
from graphscope_tui.dialogs.picker import Picker, PickerItem, filter_items
from graphscope_tui.ui import UI

NEXT_LESSON = dict(pairwise(LESSONS))


class LessonPlayer:
    """The lesson that is being played, if any, and the learner's progress in it."""

    def __init__(
        self, ui: UI, stepper: Stepper, recompiler: Recompiler, lesson: Lesson | None
    ) -> None:
        self._ui, self._stepper, self._recompiler = ui, stepper, recompiler
        self.lesson, self.page_index = lesson, 0
        self.exercise: Exercise | None = None  # None while its page is being compiled
        self.typed_answer = self.error = ""
        self.finished: set[str] = set()  # names of lessons
        self._hint_shown = False
        if lesson is not None:
            self._start_exercise(lesson)

    def open_picker(self) -> None:
        """Open the list of built-in lessons."""
        items = []
        for n, lesson in enumerate(map(load_lesson, LESSONS), start=1):
            start = partial(self._open_page, lesson, 0)
            tick = Span("✓ " if lesson.name in self.finished else "  ", "good")
            job = LESSON_JOBS[lesson.name]
            items.append(PickerItem(f"{n}  {lesson.title}", lesson.name, start, tick, job))
        title = "Lessons" if self.lesson else "Lessons (u returns to your model)"
        Picker(self._ui, title, partial(filter_items, items), "choose one").open()

    def press(self, key: str) -> bool:
        """Handle a key that turns the page or answers its question; return False for any other."""
        lesson, exercise, typed = self.lesson, self.exercise, self.typed_answer
        if lesson is None:
            return False
        if key == "]":
            self._advance(lesson)
        elif key == "[":
            self._open_page(lesson, max(0, self.page_index - 1))
        elif exercise is None or exercise.solved or not exercise.page.answer:
            return False
        elif choices := list(exercise.page.choices):
            if key not in map(str, range(1, len(choices) + 1)):
                return False
            exercise.submit_answer(choices[int(key) - 1])
        elif key == "enter" and typed:
            exercise.submit_answer(typed)
            self.typed_answer = ""
        elif key == "backspace" or (key.isascii() and key.isdigit()):
            self.typed_answer = typed[:-1] if key == "backspace" else (typed + key)[:9]
        else:
            return False
        return True

    def check_goal(self) -> None:
        """Mark the page solved if its goal is met, and the lesson finished if that was its last."""
        if self.lesson is not None and self.exercise is not None:
            self.exercise.check_goal()
            if self.exercise.solved and self.page_index + 1 == len(self.lesson.pages):
                self.finished.add(self.lesson.name)

    def follow_new_recording(self) -> None:
        """Set the page up on a new recording, or end the lesson if that is of another model."""
        if self.lesson is None:
            return
        request, exercise = self.lesson.pages[self.page_index].request, self.exercise
        if self._ui.session.request.source != request.source:
            self.lesson = self.exercise = None
        elif exercise is None or (exercise.page.answer and not exercise.solved):
            self._start_exercise(self.lesson)
        self.check_goal()

    def _advance(self, lesson: Lesson) -> None:
        """Go to the next page or lesson. On an unsolved page, show its hint first."""
        exercise = self.exercise
        if exercise is None and not self.error:
            self._ui.show_status("This page is still compiling.")
        elif exercise is not None and not exercise.solved and not self._hint_shown:
            exercise.feedback, self._hint_shown = f"{exercise.hint} (] again skips this.)", True
        elif self.page_index + 1 < len(lesson.pages):
            self._open_page(lesson, self.page_index + 1)
        elif lesson.name in NEXT_LESSON:
            self._open_page(load_lesson(NEXT_LESSON[lesson.name]), 0)
        else:
            self.open_picker()

    def _open_page(self, lesson: Lesson, index: int) -> None:
        """Turn to a page of a lesson, recording again if it needs another model or options."""
        page, session = lesson.pages[index], self._ui.session
        self.lesson, self.page_index, self.exercise, self.error = lesson, index, None, ""
        self._stepper.pause()
        self._ui.active_pane = "graph"
        session.drop_pending()
        if session.request == page.request or (page.keep and index):
            self._start_exercise(lesson)
        else:
            self._recompiler.record(page.request, "")

    def _start_exercise(self, lesson: Lesson) -> None:
        """Wait for the recording and set the current page up on it, or set `error`."""
        self.typed_answer, self._hint_shown = "", False
        try:
            self._ui.session.recording.wait()
            self.exercise = Exercise(lesson.pages[self.page_index], self._ui.session)
        except GraphscopeError as error:
            self.exercise, self.error = None, f"{lesson.name}, page {self.page_index + 1}: {error}"
