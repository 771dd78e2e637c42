"""Help: the keys of the focused pane first, and then all the others."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import Sheet

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp
    from graphscope_tui.keys import Command

_LEAD = 15
_OF_PANES = {
    "steps": [
        (Span("↓ ↑", "accent!"), "Next and previous step; also the wheel, or a click"),
        (Span("→ ←", "accent!"), "Next and previous pass"),
        (Span("✓ ✗ !", "soft"), "Applied, refused, failed"),
        (Span("●", "bad"), "A breakpoint stops here"),
        (Span("= ≠", "soft"), "After V: the outputs are still right, or are wrong"),
    ],
    "graph": [
        (Span("← ↓ ↑ →", "accent!"), "Select an op and walk along its wires; also a click"),
        (Span("enter  esc", "accent!"), "Open a body or an island; go back"),
        (Span("shift+arrows", "accent!"), "Scroll; also page up and down, the wheel, or a drag"),
        (Span("╌ -", "bad"), "Removed by this step"),
        (Span("━ +", "good"), "Added; with no +, it just joined an island"),
        (Span("═ ~", "changed"), "Changed"),
        (Span("━ ✗", "bad"), "Refused; numbered wires are a cycle"),
        (Span("I13", "first"), "Its island, also shown by the tint"),
        (Span("◇2  ◆1", "wire"), "Reads two constants; reads a weight that ops not drawn make"),
        (Span("┆ … name ┆", "wire"), "A wire that is not drawn whole; select it to go there"),
    ],
    "inspector": [
        (Span("↓ ↑", "accent!"), "Scroll, and choose an op or a step of the history"),
        (Span("enter", "accent!"), "Go to what is chosen; also a click"),
    ],
}


def help_sheet(ui: GraphscopeApp, commands: Iterable[Command]) -> Sheet:
    page = Page()
    page.heading(f"this pane: {ui.pane.id}")
    for lead, text in _OF_PANES[ui.pane.id or ""]:
        page.paragraph(text, lead=lead.with_text(lead.text.ljust(_LEAD)))
    for group, members in groupby(commands, key=lambda command: command.group):
        page.heading(group)
        rows = list(members)
        columns = 2 if all(len(each.text) < 28 for each in rows) else 1
        for first in range(0, len(rows), columns):
            cells = (
                (Span(each.key.ljust(7), "accent!"), Span(each.text.ljust(28)))
                for each in rows[first : first + columns]
            )
            page.row(*(span for cell in cells for span in cell))
    return Sheet(ui, "Keys and marks", page)
