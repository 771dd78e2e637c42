"""Taking what is on show elsewhere: as a file, or as a command."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from graphscope.request.command_line import command_for
from graphscope.session.bookmarks import step_word
from graphscope.session.exports import FORMATS, fresh_name
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import Sheet
from graphscope_tui.dialogs.picker import Item, Picker

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


def export(ui: GraphscopeApp) -> None:
    cursor, source = ui.session.cursor, ui.session.request.source
    view = "ops" if cursor.view == "DOT" else cursor.view
    near = cursor.subject[1] if cursor.subject and not cursor.scene.whole else None

    def write(path: str, around: int | None) -> None:
        arguments = {"path": path, "position": cursor.position, "view": view, "around": around}
        ui.open(Sheet(ui, f"Export {path}").ask("export", **arguments))

    def items(text: str) -> Iterator[Item]:
        text = os.path.expanduser(text.strip())
        only = [each for each in FORMATS if text.endswith(each) or text == each[1:]]
        stem = text.removesuffix(only[0][1:]).removesuffix(".") if only else text
        for suffix in only or FORMATS:
            label = step_word(cursor.trace, cursor.position) if suffix != ".gstrace" else ""
            path = stem + suffix if stem else fresh_name(source, label, suffix)
            lead = Span("replace ", "bad!") if os.path.exists(path) else Span("")
            yield Item(path, FORMATS[suffix], partial(write, path, None), lead)
            if near is not None and suffix not in (".onnx", ".gstrace"):
                yield Item(path, f"only around {near.name}", partial(write, path, near.id), lead)

    ui.open(Picker(ui, "Export", items, "a file's name, or just choose"))


def copy_command(ui: GraphscopeApp) -> None:
    """It is shown as well, since not every terminal lets a program write to the clipboard."""
    cursor, request, page = ui.session.cursor, ui.session.request, Page()
    at = ["--at", step_word(cursor.trace, cursor.position)]
    how = (
        ["--dot"]
        if cursor.view == "DOT"
        else ["--text", *["--view", cursor.view] * (cursor.view != "ops")]
    )
    if cursor.subject and (cursor.inspecting or not cursor.scene.whole):
        how += ["--around", cursor.subject[1].name]
    commands = {
        "to come back here": command_for(request, "tui", *ui.input_words, *at),
        "to print this view": command_for(request, "dump", *at, *how),
    }
    if cursor.position:
        commands["to print what this step does"] = command_for(request, "diff", *at)
    for heading, command in commands.items():
        page.heading(heading)
        with page.link("copy", command):
            page.command(command)

    def copy(command: str) -> None:
        ui.copy_to_clipboard(command)
        ui.close_dialog()
        ui.say(f"Copied: {command}")

    ui.copy_to_clipboard(commands["to come back here"])
    ui.open(Sheet(ui, "Copied the first of these", page, {"copy": copy}))
