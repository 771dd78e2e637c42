"""The help screen."""

from __future__ import annotations

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from graphscope.views.palette import Palette
from graphscope.views.text import Span

KEYS = [
    ("j  k", "next and previous step"),
    ("J  K", "next and previous pass"),
    ("x  X", "next and previous refusal"),
    ("g  G", "first and last step"),
    ("v", "view: ops, islands, lanes, DOT"),
    ("b", "before, after or diff of a rewrite"),
    ("← ↓ ↑ →", "select an op, along its wires"),
    ("enter  esc", "open a body or an island; go back"),
    ("shift+arrows", "scroll the graph; also page up and down"),
    ("tab  1 2 3", "change pane"),
    ("z", "zoom the pane (the graph, from pane 1)"),
    ("q  ctrl+c", "quit"),
]
MARKS = [
    (Span("╌ -", "bad"), "removed by this step"),
    (Span("━ +", "good"), "added; with no +, just joined an island"),
    (Span("═ ~", "changed"), "changed"),
    (Span("━ ✗", "bad"), "refused; numbered wires are a cycle"),
    (Span("I13", "first"), "its island, also shown by the tint"),
    (Span("◇2", "wire"), "reads two constants"),
    (Span("◆1", "wire"), "reads a weight that ops not drawn make"),
]


class HelpScreen(ModalScreen[None]):
    BINDINGS = [Binding("escape,question_mark,q", "dismiss")]

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._palette = palette

    def compose(self) -> ComposeResult:
        rows = [*((Span(keys, "accent!"), does) for keys, does in KEYS), (Span(""), ""), *MARKS]
        lines = ([lead._replace(text=lead.text.ljust(14)), Span(text)] for lead, text in rows)
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Keys and marks", "esc closes"
            yield Static(Text("\n").join(map(self._palette.text, lines)))
