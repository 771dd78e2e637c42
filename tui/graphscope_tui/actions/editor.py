"""Opening $EDITOR, and finding the model's own source file for it."""

from __future__ import annotations

import subprocess
from pathlib import Path

from textual.app import SuspendNotSupported

from graphscope.base.errors import brief_error
from graphscope.describe.modules import source_of_module
from graphscope.request.code_files import editor_command, find_model_source
from graphscope.session.questions import Reply
from graphscope_tui.ui import UI


def run_editor(ui: UI, path: Path, line: int) -> None:
    """Leave the screen to $EDITOR, opened at a line, until it exits."""
    failure = ""
    try:
        command = editor_command(path, line)
        with ui.suspend():
            try:
                subprocess.run(command, check=False)
            except OSError as error:  # caught inside, or the screen would not come back
                failure = f"{command[0]} does not start ({brief_error(error)}); set $EDITOR."
    except (ValueError, SuspendNotSupported) as error:
        failure = f"$EDITOR cannot be run ({brief_error(error)})."
    ui.show_status(failure)


def open_model_source(ui: UI) -> None:
    """Open the line of Python from which the selected op or module was exported.

    The path that it had then is tried first, since another copy may be of another version.
    """
    cursor, request = ui.cursor, ui.session.request
    if cursor.selected_module is not None:
        place = source_of_module(cursor.frame, cursor.selected_module)
    else:
        place = cursor.frame.modules.origin(cursor.selected or 0).source
    if place is None:
        return ui.show_status(
            "The model does not say which line made this; esc, then o, opens the rule."
        )

    def open_best(reply: Reply) -> None:
        if not reply.doing:
            names = (reply.facts.get("path", ""), place.file)
            if path := next(
                filter(None, (find_model_source(request, name) for name in names)), None
            ):
                run_editor(ui, path, place.line)
            else:
                ui.show_status(f"This is from {place}, which is not on this machine.")

    ui.show_status(f"Looking for {place.file}…")
    ui.ask(open_best, "find_source", file=place.file)
