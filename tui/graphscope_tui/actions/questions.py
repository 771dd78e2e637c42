"""Dialogs that a child process fills in: why, tensor values, a profile and a pass's diff."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphscope.explain.attention import is_of_transformer_optimiser
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.session.bookmarks import step_label
from graphscope.session.breakpoints import find_targets
from graphscope.session.overlays import cause_overlay
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.query import is_of_script
from graphscope_tui.actions.recompile import Recompiler
from graphscope_tui.dialogs.answer import AnswerDialog
from graphscope_tui.dialogs.picker import Picker, PickerItem, filter_items
from graphscope_tui.dialogs.plan import PlanDialog
from graphscope_tui.ui import UI


def why(ui: UI, recompiler: Recompiler) -> None:
    """Explain the op that is being inspected, or else why there are so many islands."""
    cursor = ui.cursor
    has_islands = bool(cursor.trace.header.backends or cursor.frame.model.islands)
    about_an_op = (cursor.inspected and cursor.view != "islands") or not has_islands
    if is_of_transformer_optimiser(cursor.trace) and not cursor.inspected:
        AnswerDialog(ui, "Why is attention not fused?", ui.command_line("why")).ask(
            "why_model"
        ).open()
    elif about_an_op and cursor.subject:
        _explain_op(ui, cursor.subject[1])
    elif has_islands:
        _explain_islands(ui, recompiler)
    else:
        ui.show_status("There are no islands here, so select an op to ask about.")


def why_menu(ui: UI, recompiler: Recompiler) -> None:
    """Open a picker of every why question that applies to this step and its op."""
    cursor = ui.cursor
    op, via, trace = cursor.subject and cursor.subject[1], cursor.frame.merge_link, cursor.trace
    menu = [PickerItem("so many islands?", "with fixes", partial(_explain_islands, ui, recompiler))]
    if via:
        explain = partial(_explain_separation, ui, via.source, via.target)
        menu.append(PickerItem(f"are {via.source.name} and {via.target.name} apart?", "", explain))
    if op:
        explain = partial(_explain_op, ui, op)
        menu.append(PickerItem(f"did {op.name} end up like this?", "its history", explain))
        for rule in trace.header.rules:
            question = f"did {rule} fire or miss at {op.name}?"
            menu.append(PickerItem(question, "rule", partial(explain, rule)))

    def items(text: str) -> Iterator[PickerItem]:
        yield from filter_items(menu, text)
        if op and text and trace.header.backends:
            for target in find_targets(cursor.index, text):
                if target.kind == "op" and target.key != op.id:
                    other = trace.known_ops[target.key]
                    question = f"is {op.name} apart from {other.name}?"
                    explain = partial(_explain_separation, ui, op, other)
                    yield PickerItem(question, short_kind(other.kind), explain)

    Picker(ui, "Why…", items, "a rule, or a second op" if op else "select an op for more").open()


def show_profile(ui: UI) -> None:
    """Run the graph as it is at this step, and show the time that each part takes."""
    position = ui.cursor.position
    at = step_label(position)
    command = ui.command_line("run", "--at", at, "--profile", with_inputs=True)
    inputs = ", ".join(ui.session.inputs) or "seeded inputs"
    title = f"Run at {'step ' * bool(position)}{at}, on {inputs}"
    AnswerDialog(ui, title, command).ask("run", position=position).open()


def show_pass_diff(ui: UI) -> None:
    """Show what the current pass changes; at the start, what the whole compilation does."""
    run = ui.cursor.current_pass
    first, last = (run.offset, run.end) if run else (0, ui.cursor.last)
    command = ui.command_line("diff", "--at", run.name if run else "end")
    title = f"What {run.name if run else 'the whole compilation'} changes"
    AnswerDialog(ui, title, command).ask("changes", first=first, last=last).open()


def show_printed(ui: UI) -> None:
    """Show what plugins or the script printed, with each line linked to its step."""
    page, printed, last = Page(), ui.session.recording.printed, ui.cursor.last
    for step, text in printed:
        with page.link("step", min(step, last)):
            page.paragraph(text, lead=Span(f"{step:>{len(str(last))}} ", "wire"))
    if not printed:
        page.paragraph("Nothing was printed. What a plugin or a script prints is shown here.")
    AnswerDialog(ui, "Printed, by step", links={"step": ui.close_dialog_and_go}, static=page).open()


def _explain_islands(ui: UI, recompiler: Recompiler) -> None:
    """Show why there are so many islands, with fixes that can be tried from the dialog."""
    if is_of_script(ui.cursor.trace):
        return _explain_kernels(ui, recompiler)
    links = {"try": lambda fix: recompiler.compare_options(*fix)}
    if ui.cursor.is_large:  # the answer is about the end
        ui.cursor.go(ui.cursor.last)
        ui.cursor.overlay = cause_overlay(ui.cursor.frame)
    PlanDialog(ui, links, recompiler.record).ask("why_model").open()


def _explain_kernels(ui: UI, recompiler: Recompiler) -> None:
    """Show a script's graphs, any of which can be opened, and why this one has its kernels."""

    def open_graph(graph: str) -> None:
        ui.close_all_dialogs()
        if not ui.session.request.is_script:
            return ui.show_status(
                f"A trace holds one graph; record the script with --graph {graph}."
            )
        recompiler.record(replace(ui.session.request, graph_id=graph), f"This is graph {graph}.")

    command, links = ui.command_line("why"), {"graph": open_graph}
    AnswerDialog(ui, "Why these graphs and kernels?", command, links).ask("why_model").open()


def _explain_op(ui: UI, op: Op, rule: str | None = None) -> None:
    """Show an op's history, or why one rule did or did not fire on it."""
    words = [op.name, "--rule", rule] if rule else [op.name]
    command, links = ui.command_line("why", *words), {"step": ui.close_dialog_and_go}
    dialog = AnswerDialog(ui, f"Why {' '.join(words)}", command, links)
    dialog.ask("why_op", op=op.id, rule=rule).open()


def _explain_separation(ui: UI, a: Op, b: Op) -> None:
    """Show why two ops are in different islands."""
    title, command = f"Why {a.name} and {b.name} are apart", ui.command_line("why", a.name, b.name)
    AnswerDialog(ui, title, command).ask("why_apart", ops=[a.id, b.id]).open()
