"""Box-drawing characters, chosen by the weight of each of a cell's four arms."""

from __future__ import annotations

import unicodedata

UP, RIGHT, DOWN, LEFT = range(4)
NONE, LIGHT, HEAVY = range(3)
Arms = tuple[int, ...]  # a weight for each direction

_DIRECTIONS = {
    "UP": (UP,),
    "RIGHT": (RIGHT,),
    "DOWN": (DOWN,),
    "LEFT": (LEFT,),
    "VERTICAL": (UP, DOWN),
    "HORIZONTAL": (LEFT, RIGHT),
}


def _glyphs_by_arms() -> dict[Arms, str]:
    """Map each combination of arms to its box-drawing character, by reading Unicode's names.

    The names spell out the arms: BOX DRAWINGS DOWN LIGHT AND RIGHT HEAVY.
    """
    glyphs = {}
    for glyph in map(chr, range(0x2500, 0x2580)):
        name = unicodedata.name(glyph)
        if any(word in name for word in ("DASH", "DOUBLE", "DIAGONAL")):
            continue
        arms, weight = [NONE] * 4, LIGHT
        for words in (part.split() for part in name.split(" AND ")):
            weight = HEAVY if "HEAVY" in words else LIGHT if "LIGHT" in words else weight
            for direction in (d for word in words for d in _DIRECTIONS.get(word, ())):
                arms[direction] = weight
        glyphs[tuple(arms)] = glyph  # the rounded corners come later, and so win
    return glyphs


_GLYPHS = _glyphs_by_arms()
_DASHED = {"│": "╎", "─": "╌"}


def glyph(arms: Arms, *, dashed: bool = False) -> str:
    """The box-drawing character with these arms, or a space if there is none."""
    solid = _GLYPHS.get(arms, " ")
    return _DASHED.get(solid, solid) if dashed else solid


def _ascii_for(arms: Arms) -> str:
    """The ASCII character that looks most like the box-drawing one with these arms."""
    across, down, heavy = arms[LEFT] or arms[RIGHT], arms[UP] or arms[DOWN], HEAVY in arms
    if across and down:
        return "#" if heavy else "+"
    return ("=" if heavy else "-") if across else ("#" if heavy else "|")


# For terminals without Unicode. One cell for one, so that nothing moves.
_ASCII_SUBSTITUTES = {
    "╭╮╌┄·▁▂": ".", "╰╯": "'", "╎┆░⋮": ":", "╔╗╚╝╤║": "%", "═…": "~", "▼▾↓⇣": "v", "▽": "V",
    "►▸→›": ">", "◄←‹": "<", "↑": "^", "✓": "+", "✗×": "x", "●◆▒▄▅": "*", "◇▃○": "o",
    "▐▓█▆▇": "#", "µ": "u", "≠": "!", "↺": "@", "∞": "I", "−": "-",
}  # fmt: skip
ASCII = str.maketrans(
    {each: _ascii_for(arms) for arms, each in _GLYPHS.items()}
    | {each: plain for glyphs, plain in _ASCII_SUBSTITUTES.items() for each in glyphs}
)
