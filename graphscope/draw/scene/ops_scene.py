"""The ops of one body as a scene, with a step's marks on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Box, Mark, Role, Scene, Wire
from graphscope.draw.scene.stubs import end_in_stubs
from graphscope.formats.dot.build import FAR_END, DotNode
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import Link
from graphscope.ir.names import printable, short_kind
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Op
from graphscope.ir.types import Shape, Type, format_shape, format_type
from graphscope.ops.dialects import dialect_of
from graphscope.text.spans import shorten

MAX_REMOVED = 100  # in a part of a graph
_ROLES: dict[str, Role] = {INPUT: "input", OUTPUT: "output", CONSTANT: "constant"}


class Part(NamedTuple):
    """Some of a body's ops, in order, with the row of every op in the lane view."""

    ops: Sequence[Op]
    rows: Mapping[int, int]


def ops_scene(frame: Frame, body: int = ROOT, part: Part | None = None) -> Scene:
    """For a rewrite this is the union of before and after, so that the two share positions."""
    graph, diff = frame.graph, frame.diff
    scene = Scene(title=body_title(graph, body), main_backend=next(iter(frame.model.backends), ""))
    # An op that was lifted out of a branch is new to this body.
    olds = {old.id: old for old, new in diff.changed if old.body == new.body}
    added = {op.id for op in (*diff.added, *(new for _, new in diff.changed)) if op.id not in olds}
    # A constant that a fold has just made is the news, so it gets a box for once.
    news = {
        op.id
        for op in diff.added
        if op.is_a(CONSTANT) and all(reader.id in olds for reader in graph.readers(op.outputs[0]))
    }
    now, then = _Drafter(graph, scene, news), _Drafter(diff.before, scene, set())
    for op in part.ops if part else graph.nodes(body):
        if not op.computes and now.is_folded(op):
            continue
        box, wires = now.draft(op)
        if op.id in added:
            box.mark, wires = Mark.ADDED, _union([], wires)
        elif op.id in olds:
            box.mark, wires = Mark.CHANGED, _union(then.draft(olds[op.id])[1], wires)
        scene.boxes[op.id] = box
        scene.wires += wires
    for op in diff.removed[: MAX_REMOVED if part else None]:
        if op.body == body and not then.is_folded(op):
            box, wires = then.draft(op)
            box.mark, scene.boxes[op.id] = Mark.REMOVED, box
            scene.wires += _union(wires, [])
    if part:
        scene.whole = False
        end_in_stubs(scene, [graph, diff.before], part.rows)
    if diff.rewrites:
        scene.wires = [wire for wire in scene.wires if wire.source in scene.boxes]
        scene.sort()
    if body == ROOT:
        _place_on_islands(frame, scene)
    _mark_decision(frame, scene)
    return scene


def body_title(graph: Graph, body: int) -> str:
    """`if1 › then_branch`; empty for the root."""
    parts: list[str] = []
    while body != ROOT:
        owner = graph.owner(body)
        parts[:0] = [owner.name, next(label for label, key in owner.bodies if key == body)]
        body = owner.body
    return printable(" › ".join(parts))


class _Drafter:
    """Makes the box and the incoming wires of each op of one graph."""

    def __init__(self, graph: Graph, scene: Scene, never_folded: set[int]) -> None:
        self._graph, self._boxes = graph, scene.boxes
        self._folded = dict.fromkeys(never_folded, False)

    def is_folded(self, op: Op) -> bool:
        """Weights are counted on their readers, and not drawn."""
        folded = self._folded.get(op.id)
        if folded is None:
            graph, value = self._graph, op.outputs[0] if op.outputs else None
            folded = self._folded[op.id] = (
                value is not None
                and not op.computes
                and (
                    op.kind == CONSTANT
                    or bool(graph.constant(value))
                    or graph.is_overridable(value)
                )
                and all(reader.computes for reader in graph.readers(value))
            )
        return folded

    def draft(self, op: Op) -> tuple[Box, list[Wire]]:
        graph = self._graph
        role = "op" if op.computes else _ROLES[op.kind]
        kind = (
            "Const"
            if role == "constant"
            else "Outer"
            if role == "input" and "capture" in op.attrs
            else op.kind
        )
        box = Box(op.id, role, printable(short_kind(kind)), printable(op.name), op.rank)
        box.fixed = role == "constant" or (any(op.inputs) and not op.bodies)
        wires = []
        said = dialect_of(op).edge_labels(op)
        for place, key in enumerate(op.inputs):
            if key is None:
                continue
            source, value = graph.producer(key), graph.value(key)
            if not source.computes and self.is_folded(source):
                box.constants += (_shape_label(value.shape) or "?",)
                continue
            label = _shape_label(value.shape)
            if place < len(said) and said[place]:
                label = printable(shorten(said[place], 40))
            wires.append(Wire(key, source.id, op.id, label, printable(value.name)))
            box.fixed = box.fixed and source.id in self._boxes and self._boxes[source.id].fixed
        shown = (op.inputs if role == "output" else op.outputs)[:1]
        if any(shown):
            value = graph.value(shown[0])
            box.result = _type_label(value.dtype, value.shape)
        if dialect_of(op).is_drawing:
            node = graph.fact(op, DotNode)
            repeated = op.kind.lower() in (op.name.lower(), op.name.rpartition("/")[2])
            box.caption = printable(node.caption) if node and node.caption else None
            box.caption = box.caption or ("" if repeated else None)
        elif not op.computes and FAR_END in op.attrs:  # half of an edge that closes a cycle
            way = "from" if role == "input" else "to"
            box.kind, box.name = f"↺ {way}", printable(op.attrs[FAR_END])
        return box, wires


@lru_cache(maxsize=4096)
def _shape_label(shape: Shape | None) -> str:
    return printable(format_shape(shape))


@lru_cache(maxsize=4096)
def _type_label(dtype: str | None, shape: Shape | None) -> str:
    return printable(format_type(Type(dtype, shape))) if dtype else ""


def _union(old: list[Wire], new: list[Wire]) -> list[Wire]:
    spare = Counter((wire.value, wire.source) for wire in old)
    kept = Counter[tuple[int, int]]()
    for wire in new:
        kept[key := (wire.value, wire.source)] += 1
        if kept[key] > spare[key]:
            wire.mark = Mark.ADDED
    gone = []
    for wire in old:
        kept[key := (wire.value, wire.source)] -= 1
        if kept[key] < 0:
            gone.append(replace(wire, mark=Mark.REMOVED))
    return [*gone, *new]


def _place_on_islands(frame: Frame, scene: Scene) -> None:
    named = {hop.island.id for hop in frame.hops} | set(
        frame.step.about if frame.step and frame.via else ()
    )
    for key, box in scene.boxes.items():
        if island := frame.model.of_op.get(key):
            box.backend, box.hue = printable(island.backend), frame.hue(island.backend)
            box.island, box.island_size = island.number, len(island.ops)
            box.spotlit = island.id in named


def _mark_decision(frame: Frame, scene: Scene) -> None:
    step, via = frame.step, frame.via
    if step is None:
        return

    wires: dict[tuple[int, int], list[Wire]] = {}
    for wire in scene.wires if step.reason else ():
        wires.setdefault((wire.value, wire.target), []).append(wire)

    def mark(link: Link, with_: Mark, hop: int = 0) -> None:
        for wire in wires.get((link.value, link.target.id), ()):
            wire.mark, wire.hop = with_, hop

    def mark_boxes(keys: Iterable[int], with_: Mark) -> None:
        for key in filter(scene.boxes.__contains__, keys):
            scene.boxes[key].mark = with_

    if via is None:
        mark_boxes(step.about if step.outcome != "applied" else (), Mark.REFUSED)
    elif via.target.id not in scene.boxes:
        return
    elif step.outcome == "applied":
        mark_boxes((op.id for op in frame.joined), Mark.JOINED)
        for wire in scene.wires:
            source, target = scene.boxes[wire.source], scene.boxes[wire.target]
            if source.island == target.island and source.mark != target.mark:
                wire.mark = Mark.JOINED
    else:
        mark(via, Mark.REFUSED)
        for number, hop in enumerate(frame.hops, start=1):
            for link in (*hop.through, hop.link):
                mark(link, Mark.CYCLE, number if link is hop.link else 0)
                mark_boxes((link.source.id, link.target.id), Mark.CYCLE)
