"""The colour themes, and the names by which text asks for a colour.

Every mark also has a shape, so nothing depends on colour alone.

An *ink* names a foreground colour. A trailing "!" makes it bold.

    text         ordinary text
    soft         secondary text: names, explanations and headings
    wire         dimmer still: wires and borders, and also labels, counts and types
    faint        the dimmest: rules, markup and whatever is out of focus
    good         added, applied or passed
    bad          removed, refused or failed
    changed      changed, or a warning
    accent       what a user can act on: keys, commands and the chosen row

A *hue* is an ink that stands for a backend (see `backend_hue`).

    first        the backend that is asked first; also the TUI's active pane and progress
    host         onnxruntime, if it is not first
    fallback     numpy, if it is not first
    device       any other backend
    unsupported  ops that no backend takes

A *tint* names a background. A theme may lack any of them.

    ""           the screen
    bar          the bars at its top and bottom
    cursor       the chosen row; reverse video in a theme without tints
    good, bad    added and removed lines
    first0, …    an island: its backend's hue, and a number below TINTS_PER_HUE
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from rich.style import Style

from graphscope.ir.facts import UNSUPPORTED

TINTS_PER_HUE = 3


class Palette:
    """A colour theme, whose `style(ink, tint, selected)` gives the Rich style of a span."""

    def __init__(self, inks: Mapping[str, str], tints: Mapping[str, str]) -> None:
        self.inks, self.tints = inks, tints
        self.style = cache(self._style)

    def _style(self, ink: str, tint: str = "", selected: bool = False) -> Style:
        """Look up an ink and a tint, and make their Rich style."""
        reversed_cursor = tint == "cursor" and not self.tints
        return Style(
            color=None if reversed_cursor else self.inks.get(ink.rstrip("!")),
            bgcolor=self.tints.get(tint) or self.tints.get(""),
            bold=ink.endswith("!"),
            reverse=selected or reversed_cursor,
        )


def backend_hue(backend: str, place: int) -> str:
    """The name of a backend's ink, given its place, from 0, in the order of asking backends."""
    if backend == UNSUPPORTED:
        return "unsupported"
    return {"onnxruntime": "host", "numpy": "fallback"}.get(backend, "device") if place else "first"


class _Hue(NamedTuple):
    """A backend's colours: its ink, and the backgrounds of its islands."""

    ink: str
    tints: tuple[str, str, str]
    tints_256: tuple[int, int, int]  # not computed, as the nearest ones are black, or garish


def _island_tints(hues: Mapping[str, _Hue], *, true_colour: bool) -> dict[str, str]:
    """Map the name of each island tint, such as "first0", to its colour."""
    return {
        f"{name}{n}": hue.tints[n] if true_colour else f"color({hue.tints_256[n]})"
        for name, hue in hues.items()
        for n in range(TINTS_PER_HUE)
    }


_HUES = {
    "first": _Hue("#7aa2f7", ("#2c2850", "#1b3a45", "#243458"), (17, 23, 54)),
    "device": _Hue("#73daca", ("#1d3b32", "#2b3b22", "#203a3d"), (22, 24, 239)),
    "host": _Hue("#e0af68", ("#3a3226", "#43302b", "#35381f"), (236, 238, 58)),
    "fallback": _Hue("#bb9af7", ("#3b2745", "#45263a", "#30284a"), (53, 238, 236)),
    "unsupported": _Hue("#f7768e", ("#45232c", "#45232c", "#45232c"), (52, 52, 52)),
}
_INKS = {
    "text": "#c0caf5",
    "soft": "#9aa5ce",
    "wire": "#737aa2",
    "faint": "#414868",
    "good": "#9ece6a",
    "bad": "#f7768e",
    "changed": "#e0af68",
    "accent": "#bb9af7",
    **{name: hue.ink for name, hue in _HUES.items()},
}

DARK = Palette(
    _INKS,
    {"": "#1a1b26", "bar": "#24283b", "cursor": "#2e3c64", "good": "#20322a", "bad": "#3a232e"}
    | _island_tints(_HUES, true_colour=True),
)
DARK_256 = Palette(
    _INKS | {"faint": "color(240)"},
    {"": "color(234)", "bar": "color(236)", "cursor": "color(237)"}
    | _island_tints(_HUES, true_colour=False),
)
_LIGHT_HUES = {
    "first": _Hue("#2458c5", ("#dfdcf7", "#d2e9f0", "#d6e2fa"), (189, 195, 153)),
    "device": _Hue("#0b7568", ("#d3efe3", "#e1efcf", "#d2eced"), (194, 254, 158)),
    "host": _Hue("#8f5a00", ("#f6e9cf", "#f8dfd2", "#eceecb"), (230, 223, 254)),
    "fallback": _Hue("#7340c4", ("#eddcf5", "#f6dbea", "#e2dcf6"), (225, 254, 183)),
    "unsupported": _Hue("#c0203f", ("#f8d9de", "#f8d9de", "#f8d9de"), (224, 224, 224)),
}
_LIGHT_INKS = {
    "text": "#242a42",
    "soft": "#4b5578",
    "wire": "#666e8e",
    "faint": "#b3b8cc",
    "good": "#2c7214",
    "bad": "#c0203f",
    "changed": "#8f5a00",
    "accent": "#7340c4",
    **{name: hue.ink for name, hue in _LIGHT_HUES.items()},
}
LIGHT = Palette(
    _LIGHT_INKS,
    {"": "#f8f8fb", "bar": "#e4e6ef", "cursor": "#cdd8f6", "good": "#dcf0d4", "bad": "#f8dde1"}
    | _island_tints(_LIGHT_HUES, true_colour=True),
)
LIGHT_256 = Palette(
    _LIGHT_INKS | {"text": "color(235)", "soft": "color(239)", "faint": "color(249)"},
    {"": "color(231)", "bar": "color(254)", "cursor": "color(153)"}
    | _island_tints(_LIGHT_HUES, true_colour=False),
)
PLAIN = Palette({}, {})
# For a terminal whose background we do not know, or that has 16 colours: its own, and no tints.
ANSI = Palette(
    {"good": "green", "bad": "red", "changed": "yellow", "accent": "magenta", "first": "blue"}
    | {"device": "cyan", "host": "yellow", "fallback": "magenta", "unsupported": "red"},
    {},
)
