"""What the command line can answer about the step on show: why, values, a run, a pass's changes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.request.command_line import command_for
from graphscope.session.bookmarks import step_word
from graphscope.session.breakpoints import find
from graphscope_tui.dialogs.page import Sheet
from graphscope_tui.dialogs.picker import Item, Picker, matching
from graphscope_tui.dialogs.values import ValuesSheet

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


def why(ui: GraphscopeApp) -> None:
    """About the op that is being inspected, or else about the islands."""
    cursor = ui.session.cursor
    has_islands = bool(cursor.trace.header.backends or cursor.frame.model.islands)
    about_an_op = (cursor.inspecting and cursor.view != "islands") or not has_islands
    if about_an_op and cursor.subject:
        _why_op(ui, cursor.subject[1], None)
    elif has_islands:
        _why_model(ui)
    else:
        ui.say("There are no islands here, so select an op to ask about.")


def why_menu(ui: GraphscopeApp) -> None:
    cursor = ui.session.cursor
    op, via, trace = cursor.subject and cursor.subject[1], cursor.frame.via, cursor.trace

    def items(text: str) -> Iterator[Item]:
        asks = [Item("so many islands?", "with fixes", partial(_why_model, ui))]
        if via:
            pair = via.source, via.target
            asks.append(
                Item(
                    f"are {pair[0].name} and {pair[1].name} apart?",
                    "",
                    partial(_why_apart, ui, *pair),
                )
            )
        if op:
            asks.append(
                Item(f"is {op.name} as it is?", "its history", partial(_why_op, ui, op, None))
            )
            for rule in trace.header.rules:
                asks.append(
                    Item(
                        f"did {rule} fire or miss at {op.name}?",
                        "rule",
                        partial(_why_op, ui, op, rule),
                    )
                )
        yield from matching(asks, text)
        for target in find(cursor.index, text) if op and text and trace.header.backends else ():
            if op and target.kind == "op" and target.key != op.id:
                other = trace.known_ops[target.key]
                apart = partial(_why_apart, ui, op, other)
                yield Item(f"is {op.name} apart from {other.name}?", short_kind(other.kind), apart)

    ui.open(Picker(ui, "Why…", items, "a rule, or a second op" if op else "select an op for more"))


def values(ui: GraphscopeApp) -> None:
    ui.open(ValuesSheet(ui))


def run(ui: GraphscopeApp) -> None:
    session, position = ui.session, ui.session.cursor.position
    at = step_word(session.cursor.trace, position)
    command = command_for(session.request, "run", *ui.input_words, "--at", at, "--profile")
    title = f"Run at {at}, on {', '.join(session.inputs) or 'seeded inputs'}"
    ui.open(Sheet(ui, title, command=command).ask("run", position=position))


def pass_changes(ui: GraphscopeApp) -> None:
    cursor, run = ui.session.cursor, ui.session.cursor.current_pass
    first, last = (run.offset, run.end) if run else (0, cursor.last)
    command = command_for(ui.session.request, "diff", "--at", run.name if run else "end")
    sheet = Sheet(
        ui, f"What {run.name if run else 'the whole compilation'} changes", command=command
    )
    ui.open(sheet.ask("changes", first=first, last=last))


def _why_model(ui: GraphscopeApp) -> None:
    actions = {"try": lambda fix: ui.trying.compare(*fix)}
    sheet = Sheet(ui, "Why so many islands?", None, actions, command_for(ui.session.request, "why"))
    ui.open(sheet.ask("why_model"))


def _why_op(ui: GraphscopeApp, op: Op, rule: str | None) -> None:
    def go(position: int) -> None:
        ui.close_dialog()
        ui.session.cursor.go(position)

    words = [op.name, *["--rule", rule or ""] * bool(rule)]
    sheet = Sheet(
        ui,
        f"Why {' '.join(words)}",
        None,
        {"step": go},
        command_for(ui.session.request, "why", *words),
    )
    ui.open(sheet.ask("why_op", op=op.id, rule=rule))


def _why_apart(ui: GraphscopeApp, a: Op, b: Op) -> None:
    command = command_for(ui.session.request, "why", a.name, b.name)
    sheet = Sheet(ui, f"Why {a.name} and {b.name} are apart", command=command)
    ui.open(sheet.ask("why_apart", ops=[a.id, b.id]))
