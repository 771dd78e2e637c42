"""How lines look on this terminal: which palette, and which characters."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rich.segment import Segment
from textual.strip import Strip

from graphscope.draw.terminal.glyphs import ASCII
from graphscope.text import palette
from graphscope.text.spans import Line


@dataclass(frozen=True)
class Look:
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

    def strip(self, line: Line, width: int, ground: str) -> Strip:
        style = self.palette.style
        segments = [
            Segment(
                text.translate(ASCII) if self.ascii else text, style(ink, tint or ground, selected)
            )
            for text, ink, tint, selected in line
        ]
        return Strip(segments, width)


def terminal_is_light() -> bool:
    """Some terminals say so in COLORFGBG, whose last field is the background's colour."""
    return os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
