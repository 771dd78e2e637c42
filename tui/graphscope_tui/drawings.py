"""Makes the drawing of the cursor's view, to suit the width of the pane."""

from __future__ import annotations

from graphscope.draw.graphviz.dot_diff import DotText
from graphscope.draw.islands.census import IslandCensus
from graphscope.draw.islands.island_list import IslandList, partition_summary
from graphscope.draw.layout.layout import Layout
from graphscope.draw.modules.card_picture import CardPicture, module_heading
from graphscope.draw.terminal.drawing import Drawing
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import NAME_CELLS, SHORT_NAME_CELLS, Picture
from graphscope.session.cursor import Cursor
from graphscope.text.spans import Line

WHOLE_NAMES_FROM = 57  # columns; the pane has this many in a terminal of 100


class DrawingMaker:
    """Makes drawings, and keeps the last layouts, since all the steps of fusion share one."""

    def __init__(self) -> None:
        self._layouts: dict[int, Layout] = {}  # by the cells that names get

    def make(
        self, cursor: Cursor, width: int, needs_names: bool
    ) -> tuple[list[Line], Drawing | DotText]:
        """Return the lines that stay above the drawing, and the drawing."""
        frame, chosen = cursor.frame, cursor.chosen
        op = cursor.in_root(chosen) if isinstance(chosen, int) else None
        if cursor.view == "DOT":
            return [], DotText(cursor.dot_diff())
        if cursor.view == "modules":
            cards = CardPicture(frame, cursor.open_module, cursor.annotations, width, op or chosen)
            return [module_heading(frame, cards.scene, cursor.binding, width)], cards
        if not cursor.shows_boxes:
            islands = IslandList(frame, cursor.annotations, width, op)
            return islands.heading, islands
        if cursor.view == "lanes":
            return [], Lanes(cursor.scene, width=width, selected=op)
        picture = self._picture(
            cursor, op, NAME_CELLS if width >= WHOLE_NAMES_FROM else SHORT_NAME_CELLS
        )
        is_cut = width < min(WHOLE_NAMES_FROM, picture.layout.width)
        if is_cut and not needs_names and not cursor.is_large:
            picture = self._picture(cursor, op, 0)
        if cursor.view == "islands":
            return partition_summary(IslandCensus(frame), cursor.binding, width), picture
        return [], picture

    def _picture(self, cursor: Cursor, op: int | None, name_cells: int) -> Picture:
        scene, previous = cursor.scene, self._layouts.get(name_cells)
        selected = scene.box_of.get(op or 0, op)
        picture = Picture(
            scene, name_cells=name_cells, side=cursor.side, selected=selected, previous=previous
        )
        self._layouts[name_cells] = picture.layout
        return picture
