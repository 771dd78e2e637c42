"""The two dialogs that list the keys: the help and the palette."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain

from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import PageDialog
from graphscope_tui.dialogs.picker import Picker, PickerItem, filter_items
from graphscope_tui.ui import UI

# By heading: each key, its description, and its action.
KeyGroups = dict[str, list[tuple[str, str, Callable[[], object]]]]

_LEAD_CELLS = 15
_PANE_HELP = {
    "steps": [
        (Span("↓ ↑", "accent!"), "Next and previous step; also the wheel, or a click"),
        (Span("→ ←", "accent!"), "Next and previous pass"),
        (Span("✓ ✗ !", "soft"), "Applied, refused, failed"),
        (Span("▸ ×36", "accent"), "Steps that repeat; . and , go through them"),
        (Span("●", "bad"), "A breakpoint stops here"),
        (Span("= ≠", "soft"), "After V: the outputs are still right, or are wrong"),
    ],
    "graph": [
        (Span("← ↓ ↑ →", "accent!"), "Select an op, or move along its wires; also a click"),
        (Span("enter  esc", "accent!"), "Open a module, an island or a body; go back"),
        (Span("shift+arrows", "accent!"), "Scroll; also page up and down, the wheel, or a drag"),
        (
            Span("▸  ×6  ≠", "accent"),
            "A closed module; layers that are alike; the odd or wrong one",
        ),
        (Span("█ ░  ⇣", "first"), "On the first backend, or a host; copied between backends"),
        (Span("◄─ name", "wire"), "Also reads this, by a wire that is not drawn"),
        (Span("╌ -", "bad"), "Removed by this step"),
        (Span("━ +", "good"), "Added; without the +, it has just joined an island"),
        (Span("═ ~", "changed"), "Changed"),
        (Span("━ ✗", "bad"), "Refused; numbered wires are a cycle"),
        (Span("I13", "first"), "Its island, also shown by the tint"),
        (Span("◇2  ◆1", "wire"), "Reads two constants; reads a weight computed by hidden ops"),
        (Span("┆ … name ┆", "wire"), "A long wire, cut short; select it to go to its other end"),
    ],
    "inspector": [
        (Span("↓ ↑", "accent!"), "Scroll, and choose an op or a step in its history"),
        (Span("enter", "accent!"), "Go to the chosen op or step; also a click"),
    ],
}


def open_help(ui: UI, groups: KeyGroups) -> None:
    """Show the keys and marks of the active pane, and then all the other keys."""
    page = Page()
    page.heading(f"this pane: {ui.active_pane}")
    for lead, text in _PANE_HELP[ui.active_pane]:
        page.paragraph(text, lead=lead.with_text(lead.text.ljust(_LEAD_CELLS)))
    for heading, keys in groups.items():
        page.heading(heading)
        cells = [(Span(key.ljust(7), "accent!"), Span(text.ljust(28))) for key, text, _ in keys]
        columns = 2 if all(len(text) < 28 for _, text, _ in keys) else 1
        for first in range(0, len(cells), columns):
            page.row(*chain(*cells[first : first + columns]))
    PageDialog(ui, "Keys and marks", static=page).open()


def open_palette(ui: UI, groups: KeyGroups) -> None:
    """Open a picker that runs any action by its description."""
    items = [
        PickerItem(text, key, action, heading=heading)
        for heading, keys in groups.items()
        for key, text, action in keys
    ]
    Picker(ui, "All actions", partial(filter_items, items), "what to do").open()
