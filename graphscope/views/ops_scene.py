"""The ops of one body as a scene, with a step's marks on them."""

from __future__ import annotations

from collections.abc import Iterator

from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.graph import Graph
from graphscope.ir.names import printable, short_kind
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Op
from graphscope.ir.types import format_shape, format_type
from graphscope.views.frame import Frame, Link
from graphscope.views.scene import Box, Mark, Role, Scene, Wire

_ROLES: dict[str, Role] = {INPUT: "input", OUTPUT: "output", CONSTANT: "constant"}


def ops_scene(frame: Frame, body: int = ROOT) -> Scene:
    """For a rewrite this is the union of before and after, so that the two share positions."""
    graph, diff = frame.graph, frame.diff
    scene = Scene(title=body_title(graph, body), main_backend=next(iter(frame.backends), ""))
    marks = {op.id: Mark.ADDED for op in diff.added} | {
        op.id: Mark.CHANGED for op, _ in diff.changed
    }
    # A constant that a fold has just made is the news, so it gets a box for once.
    news = {
        op.id
        for op in diff.added
        if op.is_a(CONSTANT)
        and all(r.id in marks and marks[r.id] != Mark.ADDED for r in graph.readers(op.outputs[0]))
    }
    olds = {old.id: old for old, _ in diff.changed}
    for op in graph._nodes(body):
        if _is_folded(graph, op) and op.id not in news:
            continue
        mark = marks.get(op.id, Mark.PLAIN)
        scene.boxes[op.id] = _box(graph, op, mark, scene, news)
        wires = list(_wires(graph, op, news))
        if mark != Mark.PLAIN:
            old_wires = list(_wires(diff.before, olds[op.id], set())) if op.id in olds else []
            wires = _union(old_wires, wires)
        scene.wires += wires
    if diff.rewrites:
        for op in diff.removed:
            if op.body == body and not _is_folded(diff.before, op):
                scene.boxes[op.id] = _box(diff.before, op, Mark.REMOVED, scene, set())
                scene.wires += _union(list(_wires(diff.before, op, set())), [])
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
        owner = graph._owner(body)
        parts[:0] = [owner.name, next(label for label, key in owner.bodies if key == body)]
        body = owner.body
    return printable(" › ".join(parts))


def hue_of(frame: Frame, backend: str) -> str:
    if backend == UNSUPPORTED:
        return "unsupported"
    if not frame.backends.get(backend):
        return "first"
    return {"onnxruntime": "host", "numpy": "fallback"}.get(backend, "device")


def _is_weight(graph: Graph, op: Op) -> bool:
    if op.computes or op.is_a(OUTPUT):
        return False
    value = graph.value(op.outputs[0])
    return graph.constant(value) is not None or graph._is_overridable(value)


def _is_folded(graph: Graph, op: Op) -> bool:
    if not _is_weight(graph, op):
        return False
    return all(reader.computes for reader in graph.readers(op.outputs[0]))


def _box(graph: Graph, op: Op, mark: Mark, scene: Scene, news: set[int]) -> Box:
    role = "op" if op.computes else _ROLES[op.kind]
    kind = "Const" if role == "constant" else "Outer" if "capture" in op.attrs else op.kind
    box = Box(op.id, role, printable(short_kind(kind)), printable(op.name), op.rank, mark)
    sources = [(value, graph.producer(value)) for value in op.inputs if value is not None]
    folded = [v for v, source in sources if source.id not in news and _is_folded(graph, source)]
    box.constants = tuple([format_shape(graph.value(value).shape) for value in folded])
    box.fixed = role != "input" and all(
        value in folded or (source.id in scene.boxes and scene.boxes[source.id].fixed)
        for value, source in sources
    )
    shown = op.inputs[0] if role == "output" else next(iter(op.outputs), None)
    if shown is not None and graph.value(shown).dtype:
        box.result = printable(format_type(graph.value(shown).type))
    return box


def _wires(graph: Graph, op: Op, news: set[int]) -> Iterator[Wire]:
    for key in op.inputs:
        if key is not None:
            source, value = graph.producer(key), graph.value(key)
            if source.id in news or not _is_folded(graph, source):
                label = printable(format_shape(value.shape))
                yield Wire(key, source.id, op.id, label, printable(value.name))


def _union(old: list[Wire], new: list[Wire]) -> list[Wire]:
    for wire in new:
        same = next((w for w in old if (w.value, w.source) == (wire.value, wire.source)), None)
        if same is None:
            wire.mark = Mark.ADDED
        else:
            old.remove(same)
    for wire in old:
        wire.mark = Mark.REMOVED
    return [*old, *new]


def _place_on_islands(frame: Frame, scene: Scene) -> None:
    named = {hop.island.id for hop in frame.hops} | set(
        frame.step.about if frame.step and frame.via else ()
    )
    for island in frame.model.islands.values():
        backend, hue = printable(island.backend), hue_of(frame, island.backend)
        for op in island.ops:
            box = scene.boxes[op.id]
            box.backend, box.hue = backend, hue
            box.island, box.island_size = island.number, len(island.ops)
            box.spotlit = island.id in named


def _mark_decision(frame: Frame, scene: Scene) -> None:
    step, via = frame.step, frame.via
    if step is None:
        return

    def mark(link: Link, with_: Mark, hop: int = 0) -> None:
        for wire in scene.wires:
            if wire.value == link.value and wire.target == link.target.id:
                wire.mark, wire.hop = with_, hop

    if via is None:
        for key in step.about if step.outcome != "applied" else ():
            if key in scene.boxes:
                scene.boxes[key].mark = Mark.REFUSED
    elif via.target.id not in scene.boxes:
        return
    elif step.outcome == "applied":
        for op in frame.joined:
            scene.boxes[op.id].mark = Mark.JOINED
        for wire in scene.wires:
            source, target = scene.boxes[wire.source], scene.boxes[wire.target]
            if source.island == target.island and source.mark != target.mark:
                wire.mark = Mark.JOINED
    else:
        mark(via, Mark.REFUSED)
        for number, hop in enumerate(frame.hops, start=1):
            for link in (*hop.through, hop.link):
                mark(link, Mark.CYCLE, number if link is hop.link else 0)
                scene.boxes[link.source.id].mark = scene.boxes[link.target.id].mark = Mark.CYCLE
