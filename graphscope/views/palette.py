"""Colours. Every mark also has a shape, so nothing depends on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from graphscope.ir.facts import UNSUPPORTED
from graphscope.views.text import Span

TINTS_PER_HUE = 3


class Palette:
    def __init__(self, inks: Mapping[str, str], tints: Mapping[str, str]) -> None:
        self.inks, self.tints = inks, tints
        self.style = cache(self._style)

    def _style(self, ink: str, tint: str = "", selected: bool = False) -> Style:
        return Style(
            color=self.inks.get(ink.rstrip("!")),
            bgcolor=self.tints.get(tint) or self.tints.get(""),
            bold=ink.endswith("!"),
            reverse=selected,
        )

    def segments(self, line: Iterable[Span]) -> list[Segment]:
        return [Segment(text, self.style(*look)) for text, *look in line]

    def text(self, line: Iterable[Span]) -> Text:
        return Text.assemble(*((text, self.style(*look)) for text, *look in line))


def backend_hue(backend: str, place: int) -> str:
    """`place` counts from 0, in the order in which backends are asked."""
    if backend == UNSUPPORTED:
        return "unsupported"
    return {"onnxruntime": "host", "numpy": "fallback"}.get(backend, "device") if place else "first"


class _Hue(NamedTuple):
    ink: str
    tints: tuple[str, str, str]
    tints_256: tuple[int, int, int]  # picked by hand: the nearest ones are all black, or garish


_HUES = {
    "first": _Hue("#7aa2f7", ("#2c2850", "#1b3a45", "#243458"), (17, 237, 239)),
    "device": _Hue("#73daca", ("#1d3b32", "#2b3b22", "#203a3d"), (23, 237, 239)),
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
    | {f"{name}{n}": tint for name, hue in _HUES.items() for n, tint in enumerate(hue.tints)},
)
DARK_256 = Palette(
    _INKS | {"faint": "color(240)"},
    {"": "color(234)", "bar": "color(236)", "cursor": "color(237)"}
    | {
        f"{name}{n}": f"color({tint})"
        for name, hue in _HUES.items()
        for n, tint in enumerate(hue.tints_256)
    },
)
# For a terminal whose background we do not know, or that has 16 colours: its own, and no tints.
ANSI = Palette(
    {"good": "green", "bad": "red", "changed": "yellow", "accent": "magenta", "first": "blue"}
    | {"device": "cyan", "host": "yellow", "fallback": "magenta", "unsupported": "red"},
    {},
)
