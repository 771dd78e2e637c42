"""Exporting the current view: as a file, or as a shell command that reproduces it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from graphscope.session.bookmarks import step_label
from graphscope.session.exports import FORMATS, unused_file_name
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import PageDialog
from graphscope_tui.dialogs.picker import Picker, PickerItem
from graphscope_tui.ui import UI


def choose_file(ui: UI) -> None:
    """Open a picker of file names and formats, and export this step to the one that is picked."""
    cursor, source = ui.cursor, ui.session.request.source
    view = "ops" if cursor.view == "DOT" else cursor.view
    is_part = cursor.shows_boxes and not cursor.scene.is_whole
    near = cursor.subject[1] if cursor.subject and is_part else None
    shown = {"view": view, "module": cursor.open_module.path if view == "modules" else None}

    def write(path: str, around: int | None = None) -> None:
        dialog = PageDialog(ui, f"Export {path}")
        dialog.ask("export", path=path, position=cursor.position, around=around, **shown).open()

    def items(text: str) -> Iterator[PickerItem]:
        text = os.path.expanduser(text.strip())
        typed = [each for each in FORMATS if text.endswith(each) or text == each[1:]]
        stem = text.removesuffix(typed[0][1:]).removesuffix(".") if typed else text
        for suffix in typed or FORMATS:
            label = step_label(cursor.position) if suffix != ".gstrace" else ""
            path = stem + suffix if stem else unused_file_name(source, label, suffix)
            lead = Span("replace ", "bad!") if os.path.exists(path) else Span("")
            yield PickerItem(path, FORMATS[suffix], partial(write, path), lead)
            if near is not None and suffix not in (".onnx", ".gstrace"):
                note = f"only around {near.name}"
                yield PickerItem(path, note, partial(write, path, near.id), lead)

    Picker(ui, "Export", items, "type a file name, or choose one").open()


def copy_command(ui: UI) -> None:
    """Copy the command that reopens this step, view and selection, and offer those that print it.

    They are shown as well, since not every terminal lets a program write to the clipboard.
    """
    cursor, page = ui.cursor, Page()
    at = ["--at", step_label(cursor.position)]
    module = cursor.open_module.path if cursor.view == "modules" else ""
    view = ["--module", module] if module else ["--view", cursor.view.lower()]
    selected = ["--around", cursor.selection[1].name] if cursor.selection else []
    flags = ["--dot"] if cursor.view == "DOT" else ["--text", *view * (cursor.view != "ops")]
    if cursor.subject and cursor.shows_boxes and (cursor.inspecting or not cursor.scene.is_whole):
        flags += ["--around", cursor.subject[1].name]
    reopen = ui.command_line("tui", *at, *view, *selected, with_inputs=True)
    commands = {"to come back here": reopen}
    if ui.session.request.other is not None:
        commands["to print all the differences"] = ui.command_line("diff")
    else:
        commands["to print this view"] = ui.command_line("dump", *at, *flags)
        if cursor.position:
            commands["to print what this step does"] = ui.command_line("diff", *at)
    for heading, command in commands.items():
        page.heading(heading)
        with page.link("copy", command):
            page.command(command)
    ui.copy_to_clipboard(reopen)
    links = {"copy": ui.copy_and_close_dialog}
    PageDialog(ui, "Copied the first of these", links=links, static=page).open()
