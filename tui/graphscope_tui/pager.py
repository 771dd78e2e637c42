"""Scrolling through a rendered page, and choosing among its links."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.text.spans import Line, Span, crop, wrap_line
from graphscope.text.terminal import Choice


class Pager:
    """A scroll position in some lines of text, and which of their links is chosen."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.choices: list[Choice] = []
        self.top, self.height, self.width = 0, 1, 1
        self.chosen: int | None = None

    @property
    def choice(self) -> Choice | None:
        """The chosen link, if any."""
        return None if self.chosen is None else self.choices[self.chosen]

    def load(
        self, lines: Sequence[Line], choices: Sequence[Choice], width: int, height: int
    ) -> None:
        """Replace the content, keeping the scroll position and wrapping long lines.

        One column of `width` is left as a margin.
        """
        self.width, self.height, starts = max(1, width - 1), height, [0]
        self.lines = []
        for line in lines:
            self.lines += wrap_line(line, self.width)
            starts.append(len(self.lines))
        self.choices = [c._replace(first=starts[c.first], stop=starts[c.stop]) for c in choices]
        if self.chosen is not None and self.chosen >= len(choices):
            self.chosen = None
        self.scroll(0)

    def rewind(self) -> None:
        """Scroll to the top, with no link chosen."""
        self.top, self.chosen = 0, None

    def scroll(self, rows: int) -> None:
        self.top = max(0, min(self.top + rows, len(self.lines) - self.height))

    def move(self, direction: int) -> None:
        """Choose the next or previous link if it is near the screen, or else scroll by a row."""
        here = self.chosen if self.choice and self.sees(self.choice) else None
        order = list(range(len(self.choices)))[::direction]
        if here is None:
            target = next((n for n in order if self.sees(self.choices[n])), None)
        else:
            target = next((n for n in order if (n - here) * direction > 0), None)
        if target is None or not self.sees(self.choices[target], slack=3):
            self.scroll(direction)
        else:
            self.choose(target)

    def choose(self, number: int) -> None:
        """Choose a link by its index, and scroll it into view."""
        self.chosen, choice = number, self.choices[number]
        self.top = min(max(self.top, choice.stop - self.height), choice.first)

    def sees(self, choice: Choice, slack: int = 0) -> bool:
        """Whether a link starts on screen, or within `slack` rows of it."""
        return self.top - slack <= choice.first < self.top + self.height + slack

    def choice_at(self, y: int) -> int | None:
        """The index of the link on a visible row, if there is one."""
        row = self.top + y
        return next((n for n, c in enumerate(self.choices) if c.first <= row < c.stop), None)

    def visible_rows(self, *, highlight: bool) -> list[Line]:
        """The rows on screen, with the chosen link marked if `highlight`."""
        choice, rows = self.choice if highlight else None, []
        for y, line in enumerate(self.lines[self.top : self.top + self.height], start=self.top):
            if choice and choice.first <= y < choice.stop:
                tinted = (span._replace(tint="cursor") for span in crop(line, 0, self.width))
                rows.append([Span("►" if y == choice.first else " ", "accent"), *tinted])
            else:
                rows.append([Span(" "), *line])
        return rows
