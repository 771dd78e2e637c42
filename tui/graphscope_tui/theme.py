"""Our palette as a Textual theme."""

from __future__ import annotations

from rich.color import Color
from textual.theme import Theme

from graphscope.views.palette import DARK, DARK_256, Palette


def palette_for(color_system: str | None) -> Palette:
    return DARK_256 if color_system == "256" else DARK


def theme_of(palette: Palette) -> Theme:
    def hex_of(color: str) -> str:
        return Color.parse(color).get_truecolor().hex

    ground, faint = hex_of(palette.tints[""]), hex_of(palette.inks["faint"])
    return Theme(
        name="graphscope",
        primary=palette.inks["first"],
        secondary=palette.inks["soft"],
        foreground=palette.inks["text"],
        background=ground,
        surface=ground,
        variables={"border-blurred": faint, "scrollbar": faint, "scrollbar-background": ground},
    )
