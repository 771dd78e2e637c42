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


def _from_unicode_names() -> dict[Arms, str]:
    """The names spell out the arms: BOX DRAWINGS DOWN LIGHT AND RIGHT HEAVY."""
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


_GLYPHS = _from_unicode_names()
_DASHED = {"│": "╎", "─": "╌"}


def glyph(arms: Arms, *, dashed: bool = False) -> str:
    solid = _GLYPHS.get(arms, " ")
    return _DASHED.get(solid, solid) if dashed else solid


def _ascii_for(arms: Arms) -> str:
    across, down, heavy = arms[LEFT] or arms[RIGHT], arms[UP] or arms[DOWN], HEAVY in arms
    if across and down:
        return "#" if heavy else "+"
    return ("=" if heavy else "-") if across else ("#" if heavy else "|")


# One cell for one, so that nothing moves.
_STAND_INS = {
    "╭╮╌┄·▁▂": ".", "╰╯": "'", "╎┆░": ":", "╔╗╚╝╤║": "%", "═…": "~", "▼▾↓": "v", "▽": "V",
    "►▸→›": ">", "◄←": "<", "↑": "^", "✓": "+", "✗×": "x", "●◆▒▄▅": "*", "◇▃": "o", "▐▓█▆▇": "#",
    "≠": "!", "↺": "@", "∞": "I", "−": "-",
}  # fmt: skip
ASCII = str.maketrans(
    {each: _ascii_for(arms) for arms, each in _GLYPHS.items()}
    | {each: plain for glyphs, plain in _STAND_INS.items() for each in glyphs}
)
