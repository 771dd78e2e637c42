"""Colouring the graph by a measure, or by what feeds or follows an op."""

from __future__ import annotations

from functools import partial

from graphscope.draw.scene.overlay import Overlay
from graphscope.session.overlays import (
    bytes_overlay,
    cause_overlay,
    dataflow_overlay,
    overlay_from,
)
from graphscope.session.questions import Reply
from graphscope_tui.dialogs.page import PageDialog
from graphscope_tui.dialogs.picker import Picker, PickerItem, filter_items
from graphscope_tui.ui import UI


def choose_colours(ui: UI) -> None:
    """Open a picker of the measures by which ops and modules can be coloured."""
    cursor = ui.cursor

    def show(overlay: Overlay | None) -> None:
        cursor.overlay = overlay
        if overlay is not None and not any(overlay.amounts.values()):
            ui.show_status(f"There is nothing to colour by {overlay.title} here.")

    def measure(question: str) -> None:
        _Measuring(ui, "Running the model").ask(question, position=cursor.position).open()

    items = [
        PickerItem("time", "of each op, on the CPU", partial(measure, "run")),
        PickerItem(
            "bytes",
            "that each op writes",
            lambda: show(bytes_overlay(cursor.frame, cursor.binding)),
        ),
        PickerItem("error", "against the untouched model", partial(measure, "errors")),
        PickerItem(
            "cause of a cut",
            "the ops that were declined",
            lambda: show(cause_overlay(cursor.frame)),
        ),
        PickerItem("nothing", "esc does this too", partial(show, None)),
    ]
    Picker(ui, "Colour by", partial(filter_items, items), "a measure").open()


def highlight_dataflow(ui: UI, *, upstream: bool) -> None:
    """Highlight all that feeds the selected op, or all that follows it; again, stop."""
    cursor = ui.cursor
    if cursor.subject is None:
        return ui.show_status("Select an op first.")
    overlay = dataflow_overlay(*cursor.subject, upstream=upstream)
    is_shown = cursor.overlay is not None and cursor.overlay.amounts == overlay.amounts
    cursor.overlay = None if is_shown else overlay


class _Measuring(PageDialog):
    """Shows progress while a child process measures, and then gives way to the colours."""

    def show_reply(self, reply: Reply) -> None:
        if (overlay := overlay_from(reply.facts)) is None:
            return super().show_reply(reply)
        self.ui.cursor.overlay, self.busy = overlay, False
        self.ui.close_dialog()
        if not any(overlay.amounts.values()):
            self.ui.show_status("Every result equals the untouched model's.")
