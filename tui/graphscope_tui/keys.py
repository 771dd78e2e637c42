"""Every action, once: its key, its words in the help and the palette, and what it does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from graphscope_tui.actions import export as sharing
from graphscope_tui.actions import questions
from graphscope_tui.dialogs.help import help_sheet
from graphscope_tui.dialogs.picker import Item, Picker, matching

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp

Action = Callable[["GraphscopeApp"], object]


class Command(NamedTuple):
    group: str
    key: str
    text: str
    run: Action


def _palette(ui: GraphscopeApp) -> None:
    items = [Item(each.text, each.key, partial(each.run, ui)) for each in COMMANDS]
    ui.open(Picker(ui, "All actions", partial(matching, items), "what to do"))


def _side(ui: GraphscopeApp) -> None:
    if not ui.session.cursor.cycle_side():
        ui.say("Only a rewrite has a before and an after, in the ops view.")


_GROUPS: dict[str, list[tuple[str, str, Action]]] = {
    "move": [
        ("j", "Next step", lambda ui: ui.moving.step(1)),
        ("k", "Previous step", lambda ui: ui.moving.step(-1)),
        ("J", "Next pass", lambda ui: ui.moving.to_pass(1)),
        ("K", "Previous pass", lambda ui: ui.moving.to_pass(-1)),
        ("x", "Next refusal", lambda ui: ui.moving.to_refusal(1)),
        ("X", "Previous refusal", lambda ui: ui.moving.to_refusal(-1)),
        ("g", "First: the model as loaded", lambda ui: ui.moving.to_end(-1)),
        ("G", "Last step", lambda ui: ui.moving.to_end(1)),
        ("space", "Play and pause", lambda ui: ui.moving.play()),
        ("+", "Play faster", lambda ui: ui.moving.change_speed(2)),
        ("-", "Play slower", lambda ui: ui.moving.change_speed(0.5)),
    ],
    "find and stop": [
        ("/", "Find an op, a pass, a rule or a step", lambda ui: ui.moving.search()),
        ("n", "Next match", lambda ui: ui.moving.search_again(1)),
        ("N", "Previous match", lambda ui: ui.moving.search_again(-1)),
        ("m", "Breakpoint on this op, rule, refusal or pass", lambda ui: ui.moving.mark()),
        ("M", "List, set and clear breakpoints", lambda ui: ui.moving.list_breakpoints()),
        ("c", "Continue to a breakpoint", lambda ui: ui.moving.to_breakpoint(1)),
        ("C", "Continue backwards to a breakpoint", lambda ui: ui.moving.to_breakpoint(-1)),
    ],
    "ask": [
        ("w", "Why so many islands, with fixes; or why this op", questions.why),
        ("W", "Why a rule missed; why two ops are apart", questions.why_menu),
        ("i", "Inspect tensor values at this step", questions.values),
        (
            "V",
            "Verify the outputs, and go to the first wrong step",
            lambda ui: ui.verifying.start(),
        ),
        ("r", "Run at this step, and profile the islands", questions.run),
        ("d", "Diff of this whole pass", questions.pass_changes),
    ],
    "change": [
        ("!", "Veto this decision, and compare", lambda ui: ui.trying.veto()),
        ("u", "Undo the last veto or fix", lambda ui: ui.trying.undo()),
        ("o", "Open this rule in $EDITOR", lambda ui: ui.trying.edit()),
        ("R", "Record again", lambda ui: ui.trying.record_again()),
        ("s", "Stop what runs in the background", lambda ui: ui.stop_work()),
    ],
    "look": [
        ("v", "View: ops, islands, lanes, DOT", lambda ui: ui.session.cursor.cycle_view()),
        ("b", "Before, after or diff of a rewrite", _side),
        ("tab", "Next pane; also 1, 2 and 3", lambda ui: ui.next_pane(1)),
        ("z", "Zoom the pane", lambda ui: ui.zoom()),
        ("t", "Theme: light or dark", lambda ui: ui.switch_theme()),
        ("e", "Export SVG, PNG, DOT, ONNX, text or the trace", sharing.export),
        ("y", "Copy the command for this view", sharing.copy_command),
    ],
    "more": [
        ("L", "Lessons", lambda ui: ui.teaching.choose()),
        ("ctrl+p", "Palette of all actions", _palette),
        ("?", "Help for this pane", lambda ui: ui.open(help_sheet(ui, COMMANDS))),
        ("q", "Quit", lambda ui: ui.exit()),
    ],
}
COMMANDS: list[Command] = [Command(group, *row) for group, rows in _GROUPS.items() for row in rows]

_ARROWS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
KEYS: dict[str, Action] = {command.key: command.run for command in COMMANDS}
KEYS |= {
    "home": KEYS["g"],
    "end": KEYS["G"],
    "=": KEYS["+"],
    "shift+tab": lambda ui: ui.next_pane(-1),
    "1": lambda ui: ui.activate(ui.steps),
    "2": lambda ui: ui.activate(ui.graph),
    "3": lambda ui: ui.activate(ui.inspector),
    "enter": lambda ui: ui.enter(),
    "escape": lambda ui: ui.back(),
    "pagedown": lambda ui: ui.pane.scroll_by(0, max(4, ui.pane.room[1] - 3)),
    "pageup": lambda ui: ui.pane.scroll_by(0, -max(4, ui.pane.room[1] - 3)),
    "ctrl+z": lambda ui: ui.action_suspend_process(),
}


def _arrow(dx: int, dy: int, ui: GraphscopeApp) -> None:
    ui.pane.arrow(dx, dy)


def _pan(dx: int, dy: int, ui: GraphscopeApp) -> None:
    ui.graph.scroll_by(8 * dx, 3 * dy)


KEYS |= {name: partial(_arrow, *way) for name, way in _ARROWS.items()}
KEYS |= {f"shift+{name}": partial(_pan, *way) for name, way in _ARROWS.items()}
