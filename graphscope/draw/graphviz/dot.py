"""Renders scenes as DOT."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import graphviz

from graphscope.draw.graphviz.style import (
    BOX_MARKS,
    HUES,
    SIGNS,
    WIRE,
    WIRE_MARKS,
    escape,
    filled,
    html_label,
    new_digraph,
    small_text,
)
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire
from graphscope.text.spans import join_first, shorten


def scenes_to_dot(scenes: Sequence[tuple[Scene, int | None]], caption: str = "") -> str:
    """Render scenes as one DOT graph.

    The first scene is the picture. Each other is a body, given with the id of the op that owns it.
    """
    dot = new_digraph()
    _add_scene(dot, scenes[0][0])
    for number, (scene, owner) in enumerate(scenes[1:], start=1):
        body = graphviz.Digraph(f"cluster_body{number}")
        title = html_label([escape(scene.title)])
        body.attr(label=title, labeljust="l", style="rounded,dashed", color=WIRE)
        _add_scene(body, scene)
        dot.subgraph(body)
        if owner is not None and scene.boxes:
            first = _node_id(next(iter(scene.boxes)))
            dot.edge(_node_id(owner), first, lhead=body.name, style="dotted", arrowhead="none")
    if caption:  # last, or the clusters would inherit it
        lines = textwrap.wrap(caption, 48, max_lines=40)
        dot.attr(label=html_label(map(escape, lines)), labelloc="t")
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
        line, fill = HUES[boxes[0].hue]
        cluster = graphviz.Digraph(f"cluster_I{number}")
        cluster.attr(label=_cluster_label(number, boxes))
        cluster.attr(**filled(line, fill), labeljust="l", fontsize="9", fontcolor=line)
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
    backend = f'<font point-size="7">{escape(boxes[0].backend)}</font>'
    return f'<<b>I{number}</b><br align="left"/>{backend}<br align="left"/>>'


def _add_box(dot: graphviz.Digraph, box: Box) -> None:
    """Add a box as a node, styled by its role, backend and mark."""
    lines = [f"<b>{SIGNS.get(box.mark, '')}{escape(box.kind)}</b>", small_text(box.name, 9)]
    style: dict[str, str] = {"color": HUES[box.hue][0]} if box.hue else {}
    if box.role == "group":
        style["fillcolor"] = HUES[box.hue][1]
        lines[1] = small_text(f"{box.backend} · {box.name}", 9)
        lines += [small_text(box.result, 8), small_text(box.note.text if box.note else "", 8)]
    elif box.role == "stub":
        style = {"style": "rounded,dotted"}
        lines = [small_text(f"… {box.name}", 9)]
    elif box.role != "op":
        style = {"fillcolor": "#eceff4"}
        lines.append(small_text(box.result, 8))
    elif box.constants:
        lines.append(small_text(f"const {join_first(box.constants, 5)}", 7))
    dot.node(_node_id(box.key), html_label(lines), **(style | BOX_MARKS.get(box.mark, {})))


def _add_wire(dot: graphviz.Digraph, wire: Wire, with_name: bool) -> None:
    """Add a wire as an edge, labelled with its shape and, if asked, its value's name."""
    lines = [f" {escape(t)} " for t in (shorten(wire.name, 32) * with_name, wire.label) if t]
    if wire.hop:
        lines.insert(0, f'<font point-size="11"><b> ({wire.hop})</b></font>')
    elif wire.mark == Mark.REFUSED:
        lines.insert(0, "<b> refused</b>")
    label = html_label(lines) if lines else None
    dot.edge(_node_id(wire.source), _node_id(wire.target), label, **WIRE_MARKS.get(wire.mark, {}))


def _node_id(key: int) -> str:
    """The DOT id of a box.

    It is never the op's name, in which Graphviz would find ports and markup.
    """
    return f"n{key}" if key >= 0 else f"stub{-key}"
