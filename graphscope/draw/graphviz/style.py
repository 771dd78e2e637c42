"""The colours, fonts and labels of our DOT, which is styled for print."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphscope.base.wording import printable
from graphscope.draw.scene.scene import Mark
from graphscope.text.spans import shorten

if TYPE_CHECKING:
    import graphviz

_FONT = {"fontname": "Helvetica", "fontcolor": "#1f2430"}
_EDGE_FONT = _FONT | {"fontcolor": "#5b6475"}
WIRE, _GREEN, _RED, _AMBER = "#7a8294", "#1a7f37", "#cf222e", "#b26a00"
HUES = {  # the line and the fill for each of the palette's hues
    "first": ("#3b6fc4", "#e8f0fc"),
    "device": ("#17877a", "#e2f5f2"),
    "host": ("#b7791f", "#fdf3e1"),
    "fallback": ("#7e57c2", "#f1ebfb"),
    "unsupported": ("#8c8c8c", "#f0f0f0"),
}
BOX_MARKS = {
    Mark.REMOVED: {"color": _RED, "fillcolor": "#ffebe9", "style": "rounded,filled,dashed"},
    Mark.ADDED: {"color": _GREEN, "fillcolor": "#dafbe1", "penwidth": "2"},
    Mark.CHANGED: {"color": _AMBER, "fillcolor": "#fff8c5", "peripheries": "2"},
    Mark.JOINED: {"color": _GREEN, "fillcolor": "#dafbe1", "penwidth": "2"},
    Mark.REFUSED: {"color": _RED, "penwidth": "2"},
    Mark.CYCLE: {"color": _RED, "penwidth": "2"},
}
WIRE_MARKS = {
    Mark.REMOVED: {"color": _RED, "fontcolor": _RED, "style": "dashed", "arrowhead": "onormal"},
    Mark.ADDED: {"color": _GREEN, "fontcolor": _GREEN, "penwidth": "2"},
    Mark.JOINED: {"color": _GREEN, "fontcolor": _GREEN, "penwidth": "2"},
    Mark.REFUSED: {"color": _RED, "fontcolor": _RED, "style": "dashed", "arrowhead": "tee"},
    Mark.CYCLE: {"color": _RED, "fontcolor": _RED, "penwidth": "2"},
}
SIGNS = {Mark.REMOVED: "− ", Mark.ADDED: "+ ", Mark.CHANGED: "~ "}


def new_digraph() -> graphviz.Digraph:
    """Start a graph with our defaults for nodes and edges."""
    import graphviz  # which captions and our own SVG can do without

    dot = graphviz.Digraph("model")
    dot.attr(**_FONT, fontsize="10", nodesep="0.3", ranksep="0.22", pad="0.15")
    dot.attr(newrank="true", compound="true")  # ranks by the whole graph, not cluster by cluster
    dot.attr("node", **_FONT, fontsize="11", shape="box", margin="0.12,0.05")
    dot.attr("node", **filled(WIRE, "white"), height="0.3", width="1.35")
    dot.attr("edge", **_EDGE_FONT, fontsize="8", color=WIRE, arrowsize="0.6")
    return dot


def filled(line: str, fill: str) -> dict[str, str]:
    """The attributes of a rounded box with these colours."""
    return {"style": "rounded,filled", "color": line, "fillcolor": fill}


def html_label(lines: Iterable[str]) -> str:
    """Join lines that are escaped already into an HTML label, leaving out empty ones."""
    return f"<{'<br/>'.join(filter(None, lines))}>"


def small_text(text: str, size: int) -> str:
    """Escape text and set its point size; blank text gives an empty string."""
    return f'<font point-size="{size}">{escape(text)}</font>' if text.strip() else ""


def escape(text: str) -> str:
    """Make text safe for an HTML label.

    Graphviz still expands \\N there, and fails on a long or an empty text.
    """
    return html.escape(shorten(printable(text), 80) or " ", quote=False).replace("\\", "\\\\")
