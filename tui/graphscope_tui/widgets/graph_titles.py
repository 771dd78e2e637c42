"""The text in the graph pane's border: its tabs above, and a legend below."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.base.wording import printable
from graphscope.draw.graphviz.dot_diff import DotText
from graphscope.draw.scene.scene import Mark
from graphscope.draw.terminal.drawing import Drawing
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import NAME_CELLS, Picture, short_backend
from graphscope.draw.terminal.shades import backend_cell
from graphscope.session.cursor import SIDES, VIEWS, Cursor
from graphscope.session.module_browser import layer_around
from graphscope.text.spans import Line, Span, line_width, shorten

_RULE = Span(" ─ ", "faint")
_BORDER_CELLS = 3
_LEGENDS = {
    Mark.REMOVED: [Span("╌ -", "bad"), Span(" removed", "wire")],
    Mark.ADDED: [Span("━ +", "good"), Span(" added", "wire")],
    Mark.CHANGED: [Span("═ ~", "changed"), Span(" changed", "wire")],
    Mark.JOINED: [Span("━", "good"), Span(" joined now", "wire")],
}


def graph_title(cursor: Cursor, heading: Span, width: int) -> Line:
    """The pane's heading and view tabs, with a rewrite's before/after tabs as far as they fit."""
    line = [heading, _RULE, *_tabs(VIEWS, cursor.view)]
    if line_width(line) > width - _BORDER_CELLS:
        line = [heading, _RULE, *_tabs([cursor.view], cursor.view)]
    if cursor.view == "ops" and cursor.frame.diff.changes_ops:
        for sides in (_tabs(SIDES, cursor.side), _tabs([cursor.side], cursor.side)):
            if line_width([*line, _RULE, *sides]) <= width - _BORDER_CELLS:
                return [*line, _RULE, *sides]
        return [heading, _RULE, *_tabs(["ops"], "ops"), _RULE, *_tabs(SIDES, cursor.side)]
    return line


def graph_legend(cursor: Cursor, drawing: Drawing | DotText, width: int) -> Line:
    """The legend of the marks in the drawing, with as many entries as fit."""
    line: Line = []
    if isinstance(drawing, DotText):
        entries = _dot_legend(drawing)
    elif isinstance(drawing, Picture | Lanes):
        entries = _overlay_legend(cursor) + _box_legend(cursor, drawing)
    else:
        entries = _overlay_legend(cursor) + _card_legend(cursor)
    for entry in entries:
        longer = [*line, Span("  " if line else ""), *entry]
        if line_width(longer) <= width - _BORDER_CELLS:
            line = longer
    return line


def _tabs(names: Sequence[str], current: str) -> Line:
    """Format tab names in a row, with the current one in brackets."""
    spans = [Span(f"[{n}]", "text!") if n == current else Span(n, "soft") for n in names]
    return [part for span in spans for part in (Span(" "), span)][1:]


def _dot_legend(text: DotText) -> list[Line]:
    """The legend of the DOT view: how many lines the step removed and added."""
    signs = [line.sign for line in text.rows]
    if not text.changes:
        return [[Span("same as the step before", "wire")]]
    counts = [Span(f"-{signs.count('-')}", "bad"), Span(f" +{signs.count('+')}", "good")]
    return [[*counts, Span(" lines since the step before", "wire")]]


def _overlay_legend(cursor: Cursor) -> list[Line]:
    """What the colours mean, if an overlay gives them."""
    overlay = cursor.overlay
    return (
        [
            [
                Span("● ", "bad" if overlay.column else "accent"),
                Span(printable(overlay.title), "soft"),
            ]
        ]
        if overlay
        else []
    )


def _card_legend(cursor: Cursor) -> list[Line]:
    """The legend of the modules view and of the list of islands."""
    frame, step = cursor.frame, cursor.step
    entries = []
    if step is not None and step.outcome != "applied":
        entries.append([Span("✗", "bad"), Span(f" {step.outcome}", "wire")])
    elif frame.merge_link is not None:
        entries.append([Span("+", "good"), Span(" joined now", "wire")])
    elif frame.diff.changes_ops:
        entries.append([Span("~", "changed"), Span(" changed", "wire")])
    for name in frame.model.backends:
        entries.append(
            [backend_cell(frame, name), Span(f" {printable(short_backend(name))}", "wire")]
        )
    if cursor.view == "modules" and len(frame.model.backends) > 1:
        entries.append([Span("⇣", "changed"), Span(" copied", "wire")])
    if cursor.view == "modules" and layer_around(cursor.open_module):
        entries.append([Span("< >", "accent!"), Span(" layers", "wire")])
    return [*entries, [Span("enter", "accent!"), Span(" opens", "wire")]]


def _box_legend(cursor: Cursor, drawing: Picture | Lanes) -> list[Line]:
    """The legend entries for the marks and abbreviations in a drawing, most important first."""
    scene, boxes = drawing.scene, drawing.scene.boxes.values()
    marks = {box.mark for box in boxes}
    entries = [[Span(f"in {shorten(scene.title, 36)}", "accent")]] if scene.title else []
    if hops := len(cursor.frame.hops):
        entries.append([Span(f"━ 1-{hops}", "bad"), Span(" cycle path", "wire")])
    if any(wire.mark == Mark.REFUSED for wire in scene.wires) and isinstance(drawing, Picture):
        entries.append([Span("╌ ✗", "bad"), Span(" refused merge", "wire")])
    elif Mark.REFUSED in marks:
        failed = cursor.step is not None and cursor.step.outcome == "failed"
        entries.append([Span("━ ✗", "bad"), Span(" failed" if failed else " refused", "wire")])
    entries += [entry for mark, entry in _LEGENDS.items() if mark in marks]
    notes = []
    if not scene.is_whole:
        notes.append(f"part of {cursor.index.op_count(cursor.position, cursor.body):,} ops")
    if cursor.view == "ops":
        if scene.main_backend and all(box.backend for box in boxes if box.role == "op"):
            notes.append(f"unmarked ops: {scene.main_backend}")
        if any(box.hidden_inputs for box in boxes):
            notes.append("◆ weights still to fold")
        if (
            isinstance(drawing, Picture)
            and drawing.name_cells == NAME_CELLS
            and any(box.constants for box in boxes)
        ):
            notes.append("◇ constants")
    for backend in cursor.frame.model.backends:
        is_marked = backend != scene.main_backend or cursor.view != "ops"
        if is_marked and short_backend(backend) != backend:
            notes.append(f"{short_backend(backend)}: {backend}")
    return entries + [[Span(note, "wire")] for note in notes]
