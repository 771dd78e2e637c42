"""Draws scenes as SVG with the terminal's layout, in time that is linear in their size."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from graphscope.base.wording import printable
from graphscope.draw.graphviz.captions import Caption
from graphscope.draw.graphviz.style import BOX_MARKS, HUES, SIGNS, WIRE, WIRE_MARKS
from graphscope.draw.layout.layout import Band, Layout
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire
from graphscope.text.spans import shorten

# In pixels. A band is a row of boxes, a line for their shapes, and the tracks of the wires.
_CELL, _BOX, _BELOW_BOX, _TRACK, _ARROW, _MARGIN, _LINE = 6, 32, 14, 7, 7, 16, 16
_NAME_CELLS = 44
_STYLE = (
    "text{font:9px Helvetica,Arial,sans-serif;fill:#5b6475;white-space:pre}"
    ".op text{text-anchor:middle}.kind{font-size:11px;font-weight:bold;fill:#1f2430}"
    ".caption{font-size:11px}.title{font-size:15px;font-weight:bold;fill:#1f2430}path{fill:none}"
)


def scenes_to_svg(scenes: Sequence[Scene], caption: Caption) -> str:
    """Draw scenes one below the other, under a caption."""
    rows = [
        _text(0, 0, caption.title, 'class="title"'),
        _text(0, _LINE, caption.summary, 'class="caption"'),
    ]
    for n, (text, colour) in enumerate(caption.remarks, start=2):
        rows.append(_text(0, n * _LINE, text, f'class="caption" style="fill:{colour}"'))
    keys = "   ".join(
        f'<tspan fill="{colour}">{sign}</tspan> {_escape(text)}'
        for sign, colour, text in caption.legend
    )
    rows.append(f'<text y="{(y := len(rows) * _LINE)}">{keys}</text>')
    width = 80 * _CELL
    for scene in scenes:
        y += _LINE
        if scene.title:
            rows.append(_text(0, (y := y + _LINE) - _LINE // 2, scene.title, 'class="kind"'))
        labels = {key: _label(box) for key, box in scene.boxes.items()}
        layout = Layout(scene, {key: _width(*label) for key, label in labels.items()})
        for band in layout.bands:
            rows += _band(scene, labels, band, y)
            y += _BOX + _BELOW_BOX + band.tracks * _TRACK + _ARROW
        width = max(width, (layout.width + _NAME_CELLS // 2) * _CELL)
    size = width + 2 * _MARGIN, y + 3 * _MARGIN
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<svg xmlns="http://www.w3.org/2000/svg" '
        'width="{0}" height="{1}" viewBox="0 0 {0} {1}">'.format(*size)
        + f'<style>{_STYLE}</style><rect width="100%" height="100%" fill="white"/>\n'
        + f'<g transform="translate({_MARGIN} {2 * _MARGIN})">\n'
        + "\n".join(rows)
        + "\n</g></svg>\n"
    )


def _label(box: Box) -> tuple[str, str]:
    """A box's two lines: its kind and island, and its name."""
    island = f" · I{box.island}" if box.role == "op" and box.island is not None else ""
    name = f"{box.backend} · {box.name}" if box.role == "group" else box.name
    return SIGNS.get(box.mark, "") + shorten(box.kind, _NAME_CELLS) + island, shorten(
        name, _NAME_CELLS
    )


def _width(first: str, second: str) -> int:
    """The cells for a box with these lines. It is odd, so that the box has a central column."""
    return max(13, round(1.25 * cell_len(first)) + 2, round(0.9 * cell_len(second)) + 2) | 1


def _band(scene: Scene, labels: dict[int, tuple[str, str]], band: Band, top: int) -> Iterator[str]:
    """Draw a row of boxes, and the wires that pass it or leave it."""
    bottom = top + _BOX + _BELOW_BOX + band.tracks * _TRACK + _ARROW
    for item in band.items:
        if item.key is not None:
            yield _box(scene.boxes[item.key], labels[item.key], item.x, item.half, top)
    for route in band.routes:
        for n, leg in enumerate(route.legs):
            wire = scene.wires[leg.net.wires[-1][1] if leg.wire is None else leg.wire]
            (x, _), *turns, (end, _) = route.corners(leg, band.tracks)
            start = top + _BOX * (leg.upper.key is not None)
            points = [
                (x, start),
                *((at, top + _BOX + _BELOW_BOX + track * _TRACK) for at, track in turns),
            ]
            path = "M" + "L".join(f"{at * _CELL} {y}" for at, y in [*points, (end, bottom)])
            yield f'<path d="{path}{"m-3 -5l3 5l3 -5" * (leg.wire is not None)}" {_stroke(wire)}/>'
            if wire.label and not n and leg.upper.key is not None and leg is leg.upper.downs[-1]:
                yield _text(x * _CELL + 4, top + _BOX + 10, shorten(wire.label, _NAME_CELLS))


def _box(box: Box, label: tuple[str, str], column: int, half: int, top: int) -> str:
    """Draw a box in the colours of its backend or its mark, with its whole name as a tooltip."""
    line, fill = (
        HUES[box.hue] if box.hue else (WIRE, "white" if box.role in ("op", "stub") else "#eceff4")
    )
    marked, x = BOX_MARKS.get(box.mark, {}), column * _CELL
    dashes = ' stroke-dasharray="4 2"' * (box.role == "stub" or box.mark == Mark.REMOVED)
    return (
        f'<g class="op"><title>{_escape(box.name)}</title>'
        f'<rect x="{x - half * _CELL}" y="{top}" width="{2 * half * _CELL}" height="{_BOX}" rx="6" '
        f'stroke="{marked.get("color", line)}" fill="{marked.get("fillcolor", fill)}"{dashes}/>'
        + _text(x, top + 14, label[0], 'class="kind"')
        + _text(x, top + 26, label[1])
        + "</g>"
    )


def _stroke(wire: Wire) -> str:
    style = WIRE_MARKS.get(wire.mark, {})
    return f'stroke="{style.get("color", WIRE)}"' + ' stroke-dasharray="4 2"' * ("style" in style)


def _text(x: int, y: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{_escape(text)}</text>'


def _escape(text: str) -> str:
    return html.escape(printable(text), quote=False)
