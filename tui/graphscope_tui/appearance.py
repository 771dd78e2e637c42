"""How text looks on this terminal: which palette, and which characters."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass

from rich.segment import Segment
from textual.strip import Strip

from graphscope.draw.terminal.glyphs import ASCII
from graphscope.text import palette
from graphscope.text.spans import Line


@dataclass(frozen=True)
class Appearance:
    """The terminal's colour depth, its light or dark theme, and whether it shows only ASCII."""

    colours: str | None = "truecolor"  # as Rich names them; None for none
    light: bool = False
    ascii: bool = False

    @property
    def palette(self) -> palette.Palette:
        if self.colours == "truecolor":
            return palette.LIGHT if self.light else palette.DARK
        if self.colours == "256":
            return palette.LIGHT_256 if self.light else palette.DARK_256
        return palette.ANSI if self.colours else palette.PLAIN

    def to_strip(self, line: Line, width: int, background: str) -> Strip:
        """Convert a line to Textual's styled form. Spans without a tint get `background`."""
        style, ascii = self.palette.style, self.ascii
        segments = [
            Segment(text.translate(ASCII) if ascii else text, style(ink, tint or background, lit))
            for text, ink, tint, lit in line
        ]
        return Strip(segments, width)


def terminal_is_light() -> bool:
    """Whether COLORFGBG, which only some terminals set, ends in a light background colour."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")


def spinner() -> str:
    """The current frame of a busy indicator."""
    return "|/-\\"[int(time.monotonic() * 8) % 4]
