"""Every key: what it does, and its line in the help and the palette."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from graphscope_tui.actions import colours, export, questions, search, settings
from graphscope_tui.actions.lessons import LessonPlayer
from graphscope_tui.actions.recompile import Recompiler
from graphscope_tui.actions.stepping import Stepper
from graphscope_tui.actions.verify import BackgroundVerifier
from graphscope_tui.dialogs.help import KeyGroups, open_help, open_palette
from graphscope_tui.dialogs.op_table import OpTableDialog
from graphscope_tui.dialogs.values import ValuesDialog
from graphscope_tui.ui import PANES, UI
from graphscope_tui.widgets.base import Pane
from graphscope_tui.widgets.inspector import InspectorPane

Keymap = dict[str, Callable[[], object]]

KEYS_THAT_KEEP_PLAYING = ("space", "+", "=", "-", "v", "z", "t", "escape")
KEYS_BESIDE_AN_ANSWER = (*"vz<>aftF", *(f"shift+{way}" for way in ("up", "down", "left", "right")))
_ALIASES = {"home": "g", "end": "G", "=": "+", "l": "J", "h": "K"}
_ARROWS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}


def listed_keys(
    ui: UI,
    stepper: Stepper,
    recompiler: Recompiler,
    verifier: BackgroundVerifier,
    lessons: LessonPlayer,
) -> Keymap:
    """Bind the keys that the help and the palette list, and their aliases."""
    finder, highlight = search.Finder(ui), partial(colours.highlight_dataflow, ui)
    why, why_menu = (partial(each, ui, recompiler) for each in (questions.why, questions.why_menu))
    groups: KeyGroups = {
        "watch a compilation": [
            ("j", "Next step", lambda: stepper.step(1)),
            ("k", "Previous step", lambda: stepper.step(-1)),
            ("space", "Play or pause", stepper.toggle_playing),
            ("d", "Diff of this whole pass", lambda: questions.show_pass_diff(ui)),
        ],
        "cure its cuts": [
            ("w", "Explain the islands, with fixes; or the selected op", why),
            ("W", "Explain a missed rule, or why two ops are in different islands", why_menu),
            (
                "r",
                "Run at this step, and time each module, op and island",
                lambda: questions.show_profile(ui),
            ),
            ("B", "Change backends", lambda: settings.choose_backends(ui, recompiler)),
            ("S", "Change shapes", lambda: settings.choose_shapes(ui, recompiler)),
        ],
        "find its wrong number": [
            ("V", "Verify the outputs, and go to the first wrong step", verifier.start),
            ("i", "Inspect tensor values at this step", lambda: ValuesDialog(ui).open()),
            ("!", "Veto this decision, and compare", recompiler.toggle_veto),
            ("I", "Change inputs", lambda: settings.choose_inputs(ui, verifier.stop)),
            (
                "o",
                "Open the selection's source line, or this rule, in $EDITOR",
                recompiler.open_in_editor,
            ),
        ],
        "move": [
            ("J", "Next pass; also l", lambda: stepper.go_to_pass(1)),
            ("K", "Previous pass; also h", lambda: stepper.go_to_pass(-1)),
            ("x", "Next refusal", lambda: stepper.go_to_refusal(1)),
            ("X", "Previous refusal", lambda: stepper.go_to_refusal(-1)),
            (".", "Next repeat of this step", lambda: stepper.go_to_like_step(1)),
            (",", "Previous repeat", lambda: stepper.go_to_like_step(-1)),
            (">", "Same place, next layer", lambda: stepper.go_to_layer(1)),
            ("<", "Same place, previous layer", lambda: stepper.go_to_layer(-1)),
            ("g", "Start: the model as loaded", lambda: ui.cursor.go(0)),
            ("G", "Last step", lambda: ui.cursor.go(ui.cursor.last)),
            ("+", "Play faster", lambda: stepper.change_speed(2)),
            ("-", "Play slower", lambda: stepper.change_speed(0.5)),
        ],
        "search and breakpoints": [
            (
                "/",
                "Find an op, module, tensor, island, line, pass, rule or step",
                finder.open_picker,
            ),
            ("n", "Next match", lambda: finder.repeat(1)),
            ("N", "Previous match", lambda: finder.repeat(-1)),
            ("m", "Breakpoint on this op, rule, refusal or pass", lambda: search.break_here(ui)),
            ("M", "List, set and clear breakpoints", lambda: search.list_breakpoints(ui)),
            ("c", "Continue to a breakpoint", lambda: stepper.go_to_breakpoint(1)),
            ("C", "Continue backwards to a breakpoint", lambda: stepper.go_to_breakpoint(-1)),
        ],
        "view": [
            ("v", "View: modules, ops, islands, lanes, DOT", lambda: ui.cursor.cycle_view()),
            ("a", "Colour by time, bytes, error or cause", lambda: colours.choose_colours(ui)),
            ("f", "Highlight all that feeds the selection", lambda: highlight(upstream=True)),
            ("F", "Highlight all that follows the selection", lambda: highlight(upstream=False)),
            ("T", "Table of ops, to sort and filter", lambda: OpTableDialog(ui).open()),
            ("b", "Before, after or diff of a rewrite", lambda: _cycle_side(ui)),
            ("tab", "Next pane; also 1, 2 and 3", lambda: _cycle_pane(ui, 1)),
            ("z", "Zoom the pane", ui.toggle_zoom),
            ("t", "Theme: light or dark", ui.toggle_theme),
            ("e", "Export SVG, PNG, DOT, ONNX, text or the trace", lambda: export.choose_file(ui)),
            ("y", "Copy the command for this view", lambda: export.copy_command(ui)),
        ],
        "more": [
            ("u", "Undo the last veto, fix or change", recompiler.undo),
            ("R", "Record again", recompiler.record_again),
            ("s", "Stop compiling or verifying", lambda: _stop_background_work(ui, verifier)),
            ("P", "What plugins or the script printed", lambda: questions.show_printed(ui)),
            ("L", "Lessons", lessons.open_picker),
            ("ctrl+p", "Palette of all actions", lambda: open_palette(ui, groups)),
            ("?", "Help for this pane", lambda: open_help(ui, groups)),
            ("q", "Quit", lambda: ui.exit()),
        ],
    }
    keys = {key: action for group in groups.values() for key, _, action in group}
    keys |= {alias: keys[key] for alias, key in _ALIASES.items()}
    return keys | {"ctrl+z": ui.action_suspend_process}


def pane_keys(
    ui: UI, stepper: Stepper, steps: Pane, graph: Pane, inspector: InspectorPane
) -> Keymap:
    """Bind the keys that choose a pane or act on the active one: arrows, paging, enter, escape."""
    panes = dict(zip(PANES, (steps, graph, inspector), strict=True))

    def enter() -> None:
        if not (ui.active_pane == "inspector" and inspector.follow_link()):
            if not ui.cursor.enter() and ui.cursor.chosen is None:
                graph.press_arrow(0, 0)  # selects a visible op

    def escape() -> None:
        if stepper.playing:
            stepper.pause()
        elif ui.active_pane != "graph":
            graph.activate()
        else:
            ui.cursor.leave()

    def scroll_page(direction: int) -> None:
        pane = panes[ui.active_pane]
        pane.scroll_by(0, direction * max(4, pane.inner_size.height - 3))

    def press_arrow(dx: int, dy: int) -> None:
        panes[ui.active_pane].press_arrow(dx, dy)

    keys: Keymap = {"enter": enter, "escape": escape, "shift+tab": lambda: _cycle_pane(ui, -1)}
    keys |= {"1": steps.activate, "2": graph.activate, "3": inspector.activate}
    keys |= {"pagedown": lambda: scroll_page(1), "pageup": lambda: scroll_page(-1)}
    for name, (dx, dy) in _ARROWS.items():
        keys[name] = partial(press_arrow, dx, dy)
        keys[f"shift+{name}"] = partial(graph.scroll_by, 8 * dx, 3 * dy)
    return keys


def _stop_background_work(ui: UI, verifier: BackgroundVerifier) -> None:
    """Cancel verification, and the pending recording or else the one on screen."""
    ui.show_status("Stopped." if ui.activity else "Nothing is running.")
    verifier.stop()
    if ui.session.pending:
        ui.session.drop_pending()
    elif ui.session.recording.running:
        ui.session.recording.close()
        ui.show_status("Stopped; R records again.")


def _cycle_side(ui: UI) -> None:
    """Switch between a rewrite's diff, its before and its after, or say why there are none."""
    if not ui.cursor.cycle_side():
        ui.show_status("Only a rewrite has a before and an after, in the ops view.")


def _cycle_pane(ui: UI, direction: int) -> None:
    """Activate the next pane (1) or the previous one (-1)."""
    ui.active_pane = PANES[(PANES.index(ui.active_pane) + direction) % len(PANES)]
