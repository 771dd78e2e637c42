"""The application: keys move the cursor, and the panes show it."""

from __future__ import annotations

from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from graphscope.workspace.cursor import Cursor
from graphscope.workspace.recording import Recording
from graphscope_tui.help import HelpScreen
from graphscope_tui.theme import palette_for, theme_of
from graphscope_tui.widgets.bars import Footer, Header
from graphscope_tui.widgets.base import LineWidget
from graphscope_tui.widgets.graph import GraphPane
from graphscope_tui.widgets.inspector import InspectorPane
from graphscope_tui.widgets.steps import StepsPane

POLL_SECONDS = 0.05
TWO_COLUMNS_FROM = 60


class GraphscopeApp(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "graphscope"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (TWO_COLUMNS_FROM, "-narrow"), (100, "-wide")]
    BINDINGS = [
        Binding("j", "step(1)", id="next-step"),
        Binding("k", "step(-1)", id="previous-step"),
        Binding("J", "pass(1)", id="next-pass"),
        Binding("K", "pass(-1)", id="previous-pass"),
        Binding("x", "refusal(1)", id="next-refusal"),
        Binding("X", "refusal(-1)", id="previous-refusal"),
        Binding("g,home", "first", id="first-step"),
        Binding("G,end", "last", id="last-step"),
        Binding("v", "view", id="view"),
        Binding("b", "side", id="side"),
        Binding("up", "select(0, -1)"),
        Binding("down", "select(0, 1)"),
        Binding("left", "select(-1, 0)"),
        Binding("right", "select(1, 0)"),
        Binding("enter", "enter", id="enter"),
        Binding("escape", "leave", id="leave"),
        Binding("shift+up", "pan(0, -3)"),
        Binding("shift+down", "pan(0, 3)"),
        Binding("shift+left", "pan(-8, 0)"),
        Binding("shift+right", "pan(8, 0)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("1", "pane('steps')"),
        Binding("2", "pane('graph')"),
        Binding("3", "pane('inspector')"),
        Binding("z", "zoom", id="zoom"),
        Binding("question_mark", "help", id="help"),
        Binding("q", "quit", id="quit"),
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(self, cursor: Cursor, recording: Recording | None = None) -> None:
        super().__init__()
        self.cursor, self._recording = cursor, recording
        self._stale = False
        self.palette = palette_for(self.console.color_system)
        self.register_theme(theme_of(self.palette))
        self.theme = "graphscope"
        self.graph = GraphPane(cursor, "graph")
        self.steps = StepsPane(cursor, "steps")
        self.inspector = InspectorPane(cursor, "inspector")
        self.header, self.footer = Header(cursor, "header"), Footer(cursor, "footer")
        self._views: list[LineWidget] = [
            self.header,
            self.steps,
            self.inspector,
            self.graph,
            self.footer,
        ]
        for widget in self._views:
            widget.palette = self.palette

    def compose(self) -> ComposeResult:
        yield self.header
        with Horizontal():
            yield Vertical(self.steps, self.inspector, id="left")
            yield self.graph
        yield self.footer

    def on_mount(self) -> None:
        self.footer.message = self.cursor.trace.error or ""
        if self.size.width < TWO_COLUMNS_FROM:
            self.graph.focus()
        if self._recording is not None:
            self._timer = self.set_interval(POLL_SECONDS, self._follow)

    def _follow(self) -> None:
        assert self._recording is not None
        if self._recording.poll():
            self.footer.message = self.cursor.trace.error or ""
            for widget in (self.header, self.steps, self.footer):
                widget.show()
        if not self._recording.running:
            self._timer.stop()
            trace = self.cursor.trace
            if trace.error is not None and not self.cursor.position:
                self.cursor.go(len(trace.steps))
                self._show(trace.error)

    def _show(self, message: str = "") -> None:
        """Draws once the keys that are waiting have been handled, so a held key never lags."""
        self.footer.message = message
        if not self._stale:
            self._stale = True
            self.call_after_refresh(self._draw)

    def _draw(self) -> None:
        self._stale = False
        for widget in self._views:
            widget.show()

    def _go(self, position: int | None, otherwise: str) -> None:
        if self._recording is not None and self._recording.running:
            otherwise = "Still compiling…"
        self._show("" if self.cursor.go(position) else otherwise)

    def action_step(self, direction: int) -> None:
        last = self.cursor.trace.error or "This is the last step."
        self._go(self.cursor.position + direction, last if direction > 0 else "This is the start.")

    def action_pass(self, direction: int) -> None:
        self._go(
            self.cursor.next_pass(direction), f"There is no {_side(direction)} pass with steps."
        )

    def action_refusal(self, direction: int) -> None:
        self._go(self.cursor.next_refusal(direction), f"There is no {_side(direction)} refusal.")

    def action_first(self) -> None:
        self._go(0, "")

    def action_last(self) -> None:
        self._go(len(self.cursor.trace.steps), "")

    def action_view(self) -> None:
        self.cursor.cycle_view()
        self._show()

    def action_side(self) -> None:
        changed = self.cursor.cycle_side()
        self._show("" if changed else "Only a rewrite has a before and an after, in the ops view.")

    def action_select(self, dx: int, dy: int) -> None:
        self.graph.select_towards(dx, dy)
        self._show()

    def action_enter(self) -> None:
        self.cursor.enter()
        self._show()

    def action_leave(self) -> None:
        self.cursor.leave()
        self._show()

    def action_pan(self, columns: int, rows: int) -> None:
        self.graph.scroll_by(columns, rows)

    def action_page(self, direction: int) -> None:
        self.graph.scroll_by(0, direction * max(1, self.graph.size.height - 3))

    def action_pane(self, name: str) -> None:
        self.screen.remove_class("zoom-graph", "zoom-inspector")
        self.call_after_refresh(self.screen.query_one(f"#{name}").focus)

    def action_zoom(self) -> None:
        pane = self.inspector if self.inspector.has_focus else self.graph
        self.screen.toggle_class(f"zoom-{pane.id}")
        pane.focus()

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self.palette))

    def on_steps_pane_chosen(self, message: StepsPane.Chosen) -> None:
        self._go(message.position, "")

    def on_graph_pane_selected(self, message: GraphPane.Selected) -> None:
        self.cursor.select(message.key)
        self._show()


def _side(direction: int) -> str:
    return "later" if direction > 0 else "earlier"
