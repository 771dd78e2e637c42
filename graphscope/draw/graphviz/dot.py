"""Renders scenes as DOT, styled for print."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterable, Sequence

import graphviz

from graphscope.base.wording import printable
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire
from graphscope.text.spans import join_first, shorten

_FONT = {"fontname": "Helvetica", "fontcolor": "#1f2430"}
_EDGE_FONT = _FONT | {"fontcolor": "#5b6475"}
_WIRE, _GREEN, _RED, _AMBER = "#7a8294", "#1a7f37", "#cf222e", "#b26a00"
_HUES = {  # the line and the fill for each of the palette's hues
    "first": ("#3b6fc4", "#e8f0fc"),
    "device": ("#17877a", "#e2f5f2"),
    "host": ("#b7791f", "#fdf3e1"),
    "fallback": ("#7e57c2", "#f1ebfb"),
    "unsupported": ("#8c8c8c", "#f0f0f0"),
}
_BOX_MARKS = {
    Mark.REMOVED: {"color": _RED, "fillcolor": "#ffebe9", "style": "rounded,filled,dashed"},
    Mark.ADDED: {"color": _GREEN, "fillcolor": "#dafbe1", "penwidth": "2"},
    Mark.CHANGED: {"color": _AMBER, "fillcolor": "#fff8c5", "peripheries": "2"},
    Mark.JOINED: {"color": _GREEN, "fillcolor": "#dafbe1", "penwidth": "2"},
    Mark.REFUSED: {"color": _RED, "penwidth": "2"},
    Mark.CYCLE: {"color": _RED, "penwidth": "2"},
}
_WIRE_MARKS = {
    Mark.REMOVED: {"color": _RED, "fontcolor": _RED, "style": "dashed", "arrowhead": "onormal"},
    Mark.ADDED: {"color": _GREEN, "fontcolor": _GREEN, "penwidth": "2"},
    Mark.JOINED: {"color": _GREEN, "fontcolor": _GREEN, "penwidth": "2"},
    Mark.REFUSED: {"color": _RED, "fontcolor": _RED, "style": "dashed", "arrowhead": "tee"},
    Mark.CYCLE: {"color": _RED, "fontcolor": _RED, "penwidth": "2"},
}
_SIGNS = {Mark.REMOVED: "− ", Mark.ADDED: "+ ", Mark.CHANGED: "~ "}


def scenes_to_dot(scenes: Sequence[tuple[Scene, int | None]], caption: str = "") -> str:
    """Render scenes as one DOT graph.

    The first scene is the picture. Each other is a body, given with the id of the op that owns it.
    """
    dot = graphviz.Digraph("model")
    dot.attr(**_FONT, fontsize="10", nodesep="0.3", ranksep="0.22", pad="0.15")
    dot.attr(newrank="true", compound="true")  # ranks by the whole graph, not cluster by cluster
    dot.attr("node", **_FONT, fontsize="11", shape="box", margin="0.12,0.05")
    dot.attr("node", **_filled(_WIRE, "white"), height="0.3", width="1.35")
    dot.attr("edge", **_EDGE_FONT, fontsize="8", color=_WIRE, arrowsize="0.6")
    _add_scene(dot, scenes[0][0])
    for number, (scene, owner) in enumerate(scenes[1:], start=1):
        body = graphviz.Digraph(f"cluster_body{number}")
        title = _html_label([_escape(scene.title)])
        body.attr(label=title, labeljust="l", style="rounded,dashed", color=_WIRE)
        _add_scene(body, scene)
        dot.subgraph(body)
        if owner is not None and scene.boxes:
            first = _node_id(next(iter(scene.boxes)))
            dot.edge(_node_id(owner), first, lhead=body.name, style="dotted", arrowhead="none")
    if caption:  # last, or the clusters would inherit it
        lines = textwrap.wrap(caption, 48, max_lines=40)
        dot.attr(label=_html_label(map(_escape, lines)), labelloc="t")
    return str(dot.source)


def _add_scene(dot: graphviz.Digraph, scene: Scene) -> None:
    """Add a scene's boxes and wires, with the ops of each island in a cluster."""
    islands: dict[int, list[Box]] = {}
    for box in scene.boxes.values():
        if box.role == "op" and box.island is not None:
            islands.setdefault(box.island, []).append(box)
        else:
            _add_box(dot, box)
    for number, boxes in sorted(islands.items()):
        line, fill = _HUES[boxes[0].hue]
        cluster = graphviz.Digraph(f"cluster_I{number}")
        cluster.attr(label=_cluster_label(number, boxes))
        cluster.attr(**_filled(line, fill), labeljust="l", fontsize="9", fontcolor=line)
        for box in boxes:
            _add_box(cluster, box)
        dot.subgraph(cluster)
    has_groups = any(box.role == "group" for box in scene.boxes.values())
    for wire in scene.wires:
        _add_wire(dot, wire, with_name=has_groups)


def _cluster_label(number: int, boxes: Sequence[Box]) -> str:
    """The label of an island's cluster: its number above its backend.

    On two lines it keeps clear of the wire that comes down the middle.
    """
    backend = f'<font point-size="7">{_escape(boxes[0].backend)}</font>'
    return f'<<b>I{number}</b><br align="left"/>{backend}<br align="left"/>>'


def _add_box(dot: graphviz.Digraph, box: Box) -> None:
    """Add a box as a node, styled by its role, backend and mark."""
    lines = [f"<b>{_SIGNS.get(box.mark, '')}{_escape(box.kind)}</b>", _small_text(box.name, 9)]
    style: dict[str, str] = {"color": _HUES[box.hue][0]} if box.hue else {}
    if box.role == "group":
        style["fillcolor"] = _HUES[box.hue][1]
        lines[1] = _small_text(f"{box.backend} · {box.name}", 9)
        lines += [_small_text(box.result, 8)] * (box.island_size > 1)
    elif box.role == "stub":
        style = {"style": "rounded,dotted"}
        lines = [_small_text(f"… {box.name}", 9)]
    elif box.role != "op":
        style = {"fillcolor": "#eceff4"}
        lines.append(_small_text(box.result, 8))
    elif box.constants:
        lines.append(_small_text(f"const {join_first(box.constants, 5)}", 7))
    dot.node(_node_id(box.key), _html_label(lines), **(style | _BOX_MARKS.get(box.mark, {})))


def _filled(line: str, fill: str) -> dict[str, str]:
    """The attributes of a rounded box with these colours."""
    return {"style": "rounded,filled", "color": line, "fillcolor": fill}


def _html_label(lines: Iterable[str]) -> str:
    """Join lines that are escaped already into an HTML label, leaving out empty ones."""
    return f"<{'<br/>'.join(filter(None, lines))}>"


def _add_wire(dot: graphviz.Digraph, wire: Wire, with_name: bool) -> None:
    """Add a wire as an edge, labelled with its shape and, if asked, its value's name."""
    lines = [f" {_escape(t)} " for t in (shorten(wire.name, 32) * with_name, wire.label) if t]
    if wire.hop:
        lines.insert(0, f'<font point-size="11"><b> ({wire.hop})</b></font>')
    elif wire.mark == Mark.REFUSED:
        lines.insert(0, "<b> refused</b>")
    label = _html_label(lines) if lines else None
    dot.edge(_node_id(wire.source), _node_id(wire.target), label, **_WIRE_MARKS.get(wire.mark, {}))


def _node_id(key: int) -> str:
    """The DOT id of a box.

    It is never the op's name, in which Graphviz would find ports and markup.
    """
    return f"n{key}" if key >= 0 else f"stub{-key}"


def _small_text(text: str, size: int) -> str:
    """Escape text and set its point size; blank text gives an empty string."""
    return f'<font point-size="{size}">{_escape(text)}</font>' if text.strip() else ""


def _escape(text: str) -> str:
    """Make text safe for an HTML label.

    Graphviz still expands \\N there, and fails on a long or an empty text.
    """
    return html.escape(shorten(printable(text), 80) or " ", quote=False).replace("\\", "\\\\")
