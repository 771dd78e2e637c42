"""The ops view: one body's ops as a scene, marked with what a step did to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from graphscope.base.wording import printable
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Box, Mark, Role, Scene, Wire, group_wires
from graphscope.draw.scene.stubs import add_boundary_stubs
from graphscope.formats.dot.build import FAR_END, DotNode
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import Link
from graphscope.ir.names import short_kind
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Op
from graphscope.ir.types import Shape, Type, format_shape, format_type
from graphscope.ops.dialects import dialect_of
from graphscope.text.spans import shorten

_MAX_REMOVED = 100  # removed ops that are drawn in a window on a large graph
_ROLES: dict[str, Role] = {INPUT: "input", OUTPUT: "output", CONSTANT: "constant"}


class OpSubset(NamedTuple):
    """The ops to draw of a large body, in order, and each op's row in the lanes view."""

    ops: Sequence[Op]
    rows: Mapping[int, int]


def ops_scene(frame: Frame, body: int = ROOT, part: OpSubset | None = None) -> Scene:
    """Build the scene of a body, or of a part of it, with a box for each op.

    For a rewrite this is the union of before and after, so that the two share positions.
    """
    graph, diff = frame.graph, frame.diff
    scene = Scene(title=_body_title(graph, body), main_backend=next(iter(frame.model.backends), ""))
    # An op that was lifted out of a branch is new to this body.
    old_ops = {old.id: old for old, new in diff.changed if old.body == new.body}
    added = {op.id for op in (*diff.added, *(new for _, new in diff.changed))} - old_ops.keys()
    # A constant that folding has just made is what the step is about, so it gets a box.
    new_constants = {
        op.id
        for op in diff.added
        if op.is_a(CONSTANT)
        and all(reader.id in old_ops for reader in graph.readers(op.outputs[0]))
    }
    after, before = _BoxMaker(graph, scene, new_constants), _BoxMaker(diff.before, scene, set())
    for op in part.ops if part else graph.nodes(body):
        if not op.computes and after.is_hidden_weight(op):
            continue
        box, wires = after.box_and_wires(op)
        if op.id in added:
            box.mark, wires = Mark.ADDED, _diff_wires([], wires)
        elif op.id in old_ops:
            _, old_wires = before.box_and_wires(old_ops[op.id])
            box.mark, wires = Mark.CHANGED, _diff_wires(old_wires, wires)
        scene.boxes[op.id] = box
        scene.wires += wires
    for op in diff.removed[: _MAX_REMOVED if part else None]:
        if op.body == body and not before.is_hidden_weight(op):
            box, wires = before.box_and_wires(op)
            box.mark, scene.boxes[op.id] = Mark.REMOVED, box
            scene.wires += _diff_wires(wires, [])
    if part:
        scene.is_whole = False
        add_boundary_stubs(scene, [graph, diff.before], part.rows)
    if diff.changes_ops:
        scene.wires = [wire for wire in scene.wires if wire.source in scene.boxes]
        scene.sort()
    if body == ROOT:
        _label_islands(frame, scene)
    _mark_decision(frame, scene)
    return scene


def _body_title(graph: Graph, body: int) -> str:
    """Name a body by its path, as in `if1 › then_branch`; empty for the root."""
    parts: list[str] = []
    while body != ROOT:
        owner = graph.owner(body)
        parts[:0] = [owner.name, next(label for label, key in owner.bodies if key == body)]
        body = owner.body
    return printable(" › ".join(parts))


class _BoxMaker:
    """Makes the box and the incoming wires of each op of one graph."""

    def __init__(self, graph: Graph, scene: Scene, always_shown: set[int]) -> None:
        self._graph, self._boxes = graph, scene.boxes
        self._hidden = dict.fromkeys(always_shown, False)

    def is_hidden_weight(self, op: Op) -> bool:
        """Whether an op is a weight that gets no box, since its readers list it instead."""
        if op.id not in self._hidden:
            graph, value = self._graph, op.outputs[0] if op.outputs else None
            if value is None or op.computes:
                return False
            weight = op.kind == CONSTANT or graph.constant(value) or graph.is_overridable(value)
            self._hidden[op.id] = bool(weight) and all(r.computes for r in graph.readers(value))
        return self._hidden[op.id]

    def box_and_wires(self, op: Op) -> tuple[Box, list[Wire]]:
        """Make an op's box and the wires into it. Its producers' boxes must be made first."""
        graph = self._graph
        role = "op" if op.computes else _ROLES[op.kind]
        is_capture = role == "input" and "capture" in op.attrs
        kind = "Const" if role == "constant" else "Outer" if is_capture else op.kind
        box = Box(op.id, role, printable(short_kind(kind)), printable(op.name), op.rank)
        box.is_constant = role == "constant" or (any(op.inputs) and not op.bodies)
        wires = []
        edge_labels = dialect_of(op).edge_labels(op)
        for place, key in enumerate(op.inputs):
            if key is None:
                continue
            source, value = graph.producer(key), graph.value(key)
            if not source.computes and self.is_hidden_weight(source):
                box.constants += (_shape_label(value.shape) or "?",)
                continue
            label = _shape_label(value.shape)
            if place < len(edge_labels) and edge_labels[place]:
                label = printable(shorten(edge_labels[place], 40))
            wires.append(Wire(key, source.id, op.id, label, printable(value.name)))
            box.is_constant = (
                box.is_constant and source.id in self._boxes and self._boxes[source.id].is_constant
            )
        shown = (op.inputs if role == "output" else op.outputs)[:1]
        if any(shown):
            value = graph.value(shown[0])
            box.result = _type_label(value.dtype, value.shape)
        if dialect_of(op).is_drawing:
            node = graph.fact(op, DotNode)
            repeated = op.kind.lower() in (op.name.lower(), op.name.rpartition("/")[2])
            box.caption = printable(node.caption) if node and node.caption else None
            box.caption = box.caption or ("" if repeated else None)
        elif dialect_of(op).names_ops_by_kind and op.name.startswith(short_kind(op.kind)):
            box.kind, box.caption = printable(op.name), ""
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


def _diff_wires(old: list[Wire], new: list[Wire]) -> list[Wire]:
    """Combine an op's wires before and after a step, and mark those removed and added."""
    in_old = Counter((wire.value, wire.source) for wire in old)
    kept = Counter[tuple[int, int]]()
    for wire in new:
        kept[key := (wire.value, wire.source)] += 1
        if kept[key] > in_old[key]:
            wire.mark = Mark.ADDED
    removed = []
    for wire in old:
        kept[key := (wire.value, wire.source)] -= 1
        if kept[key] < 0:
            removed.append(replace(wire, mark=Mark.REMOVED))
    return [*removed, *new]


def _label_islands(frame: Frame, scene: Scene) -> None:
    """Give each box the backend, hue and number of its op's island."""
    named = {hop.island.id for hop in frame.hops}
    named.update(frame.step.about if frame.step and frame.merge_link else ())
    for key, box in scene.boxes.items():
        if island := frame.model.island_of.get(key):
            box.backend, box.hue = printable(island.backend), frame.hue(island.backend)
            box.island, box.island_size = island.number, len(island.ops)
            box.is_in_step = island.id in named


def _mark_decision(frame: Frame, scene: Scene) -> None:
    """Mark what the step decided: the ops that it merged or refused, and any cycle."""
    step, via = frame.step, frame.merge_link
    if step is None:
        return
    wires = group_wires(scene.wires if step.reason else (), lambda wire: (wire.value, wire.target))

    def mark_wires(link: Link, mark: Mark, hop: int = 0) -> None:
        for wire in wires[link.value, link.target.id]:
            wire.mark, wire.hop = mark, hop

    def mark_boxes(keys: Iterable[int], mark: Mark) -> None:
        for key in filter(scene.boxes.__contains__, keys):
            scene.boxes[key].mark = mark

    if via is None:
        mark_boxes(step.about if step.outcome != "applied" else (), Mark.REFUSED)
    elif via.target.id not in scene.boxes:
        return
    elif step.outcome == "applied":
        mark_boxes((op.id for op in frame.joined_ops), Mark.JOINED)
        for wire in scene.wires:
            source, target = scene.boxes[wire.source], scene.boxes[wire.target]
            if source.island == target.island and source.mark != target.mark:
                wire.mark = Mark.JOINED
    else:
        mark_wires(via, Mark.REFUSED)
        for number, hop in enumerate(frame.hops, start=1):
            for link in (*hop.through, hop.link):
                mark_wires(link, Mark.CYCLE, number if link is hop.link else 0)
                mark_boxes((link.source.id, link.target.id), Mark.CYCLE)
