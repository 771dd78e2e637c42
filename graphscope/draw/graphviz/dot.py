"""Scenes as DOT, styled for print."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence

import graphviz

from graphscope.draw.scene.scene import Box, Mark, Scene, Wire
from graphscope.ir.names import printable
from graphscope.text.spans import shorten

_FONT = "Helvetica"
_INK, _SOFT, _WIRE = "#1f2430", "#5b6475", "#7a8294"
_GREEN, _RED, _AMBER = "#1a7f37", "#cf222e", "#b26a00"
_HUES = {  # line, fill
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
    """The first scene is the picture. Each other is a body, given with the op that owns it."""
    dot = graphviz.Digraph("model")
    dot.attr(
        fontname=_FONT, fontsize="10", fontcolor=_INK, nodesep="0.3", ranksep="0.22", pad="0.15"
    )
    dot.attr(newrank="true", compound="true")  # ranks by the whole graph, not cluster by cluster
    dot.attr("node", fontname=_FONT, fontsize="11", fontcolor=_INK, shape="box", margin="0.12,0.05")
    dot.attr(
        "node", style="rounded,filled", color=_WIRE, fillcolor="white", height="0.3", width="1.35"
    )
    dot.attr("edge", fontname=_FONT, fontsize="8", fontcolor=_SOFT, color=_WIRE, arrowsize="0.6")
    _add_scene(dot, scenes[0][0])
    for number, (scene, owner) in enumerate(scenes[1:], start=1):
        body = graphviz.Digraph(f"cluster_body{number}")
        body.attr(
            label=f"<{_text(scene.title)}>", labeljust="l", style="rounded,dashed", color=_WIRE
        )
        _add_scene(body, scene)
        dot.subgraph(body)
        if owner is not None and scene.boxes:
            first = _node(next(iter(scene.boxes)))
            dot.edge(_node(owner), first, lhead=body.name, style="dotted", arrowhead="none")
    if caption:  # last, or the clusters would inherit it
        dot.attr(
            label=f"<{'<br/>'.join(map(_text, textwrap.wrap(caption, 48, max_lines=40)))}>",
            labelloc="t",
        )
    return str(dot.source)


def _add_scene(dot: graphviz.Digraph, scene: Scene) -> None:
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
        cluster.attr(
            labeljust="l",
            fontsize="9",
            style="rounded,filled",
            color=line,
            fontcolor=line,
            fillcolor=fill,
        )
        for box in boxes:
            _add_box(cluster, box)
        dot.subgraph(cluster)
    slots = any(box.role == "group" for box in scene.boxes.values())
    for wire in scene.wires:
        _add_wire(dot, wire, named=slots)


def _cluster_label(number: int, boxes: Sequence[Box]) -> str:
    """On two lines, so that it keeps clear of the wire that comes down the middle."""
    backend = f'<font point-size="7">{_text(boxes[0].backend)}</font>'
    return f'<<b>I{number}</b><br align="left"/>{backend}<br align="left"/>>'


def _add_box(dot: graphviz.Digraph, box: Box) -> None:
    lines = [f"<b>{_SIGNS.get(box.mark, '')}{_text(box.kind)}</b>", _small(box.name, 9)]
    look: dict[str, str] = {"color": _HUES[box.hue][0]} if box.hue else {}
    if box.role == "group":
        look["fillcolor"] = _HUES[box.hue][1]
        lines[1] = _small(f"{box.backend} · {box.name}", 9)
        lines += [_small(box.result, 8)] * (box.island_size > 1)
    elif box.role == "stub":
        look = {"style": "rounded,dotted"}
        lines = [_small(f"… {box.name}", 9)]
    elif box.role != "op":
        look = {"fillcolor": "#eceff4"}
        lines.append(_small(box.result, 8))
    elif box.constants:
        lines.append(_small(_constants(box.constants), 7))
    label = "<br/>".join(line for line in lines if line)
    dot.node(_node(box.key), f"<{label}>", **(look | _BOX_MARKS.get(box.mark, {})))


def _constants(shapes: Sequence[str]) -> str:
    return "const " + ", ".join([*shapes[:5], *["…"] * (len(shapes) > 5)])


def _add_wire(dot: graphviz.Digraph, wire: Wire, named: bool) -> None:
    lines = [f" {_text(t)} " for t in (shorten(wire.name, 32) * named, wire.label) if t]
    if wire.hop:
        lines.insert(0, f'<font point-size="11"><b> ({wire.hop})</b></font>')
    elif wire.mark == Mark.REFUSED:
        lines.insert(0, "<b> refused</b>")
    label = f"<{'<br/>'.join(lines)}>" if lines else None
    dot.edge(_node(wire.source), _node(wire.target), label, **_WIRE_MARKS.get(wire.mark, {}))


def _node(key: int) -> str:
    """Never the op's name, in which Graphviz would find ports and markup."""
    return f"n{key}" if key >= 0 else f"stub{-key}"


def _small(text: str, size: int) -> str:
    if not text.strip():
        return ""
    return f'<font point-size="{size}">{_text(text)}</font>'


def _text(text: str) -> str:
    """In an HTML label Graphviz still expands \\N, and fails on a long or an empty text."""
    return html.escape(shorten(printable(text), 80) or " ", quote=False).replace("\\", "\\\\")
