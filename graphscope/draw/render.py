"""Renders a whole frame, as DOT or as lines of text."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.base.wording import printable
from graphscope.draw.graphviz.captions import Caption, caption_of, with_caption
from graphscope.draw.islands.census import IslandCensus
from graphscope.draw.islands.island_list import IslandList, partition_summary
from graphscope.draw.modules.card_picture import CardPicture, module_heading
from graphscope.draw.modules.cards import CardScene
from graphscope.draw.modules.visibility import enclosing_picture
from graphscope.draw.scene.annotations import Annotations
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.island_scene import island_scene
from graphscope.draw.scene.ops_scene import OpSubset, ops_scene
from graphscope.draw.scene.scene import Mark, Scene
from graphscope.draw.scene.stubs import cut_crowded_wires
from graphscope.draw.scene.window import ops_to_draw, window_around
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import Picture
from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.records import ROOT, Op
from graphscope.modules.tree import Module
from graphscope.text.spans import Line, Span
from graphscope.trace.query import size_binding

VIEWS = ("modules", "ops", "islands", "lanes")
MAX_SMALL_MODEL = 48  # ops; a larger one opens on its modules, and its islands are a list
_TEXT_WIDTH = 100
_ROWS_AROUND = 3
_MOST_FOR_GRAPHVIZ = 200  # boxes
_MOST_IN_STEP = 24  # ops
_MAX_BREADTH = 200  # each wire of a join needs a row of its own, so the area grows as its square


def to_dot(graph: Graph, *, view: str = "ops", around: str | None = None) -> str:
    """Return the graph as Graphviz text.

    `view` is `ops`, `islands` or `modules`. `around` names an op, to keep only the rows near it, or
    to open its module.
    """
    require_graph(graph, "to_dot")
    return frame_to_dot(Frame.of_graph(graph), view, [graph.op(around)] if around else [])


def frame_to_dot(
    frame: Frame,
    view: str = "ops",
    around: Sequence[Op] = (),
    module: str | None = None,
    wrong_ops: Collection[int] = (),
) -> str:
    """Render a frame as Graphviz text: only the rows near `around`, or one module, if given."""
    from graphscope.draw.graphviz.dot import scenes_to_dot
    from graphscope.draw.modules.card_dot import cards_to_dot

    if view == "lanes":
        raise GraphscopeError("the lanes view is text only; for a picture, choose ops or islands.")
    if view == "modules":
        opened, annotations = _module_to_open(frame, around, module), _annotations(frame)
        title = ", ".join(
            filter(None, (opened.path or frame.graph.source.name, annotations.binding.short_text()))
        )
        return cards_to_dot(card_scene(frame, opened, wrong_ops), title)
    reason = frame.step and frame.step.reason
    caption = f"Refused: {printable(reason.text)}" if reason else ""
    scenes = _build_scenes(frame, view, around)
    for box in (scene.boxes[key] for scene, _ in scenes for key in wrong_ops if key in scene.boxes):
        box.mark = Mark.REFUSED
    return scenes_to_dot(scenes, caption)


def default_picture_view(frame: Frame) -> Literal["modules", "ops"]:
    """The view that shows a graph whole in one picture: its ops, or else its modules."""
    return "modules" if len(frame.graph.ops(ROOT)) > MAX_SMALL_MODEL else "ops"


def frame_to_captioned_dot(
    frame: Frame,
    view: str = "ops",
    around: Sequence[Op] = (),
    module: str | None = None,
    *,
    verdict: str = "",
    wrong_ops: Collection[int] = (),
) -> str:
    """Like `frame_to_dot`, but for a picture that stands alone, with a title and a legend."""
    dot, caption = (
        frame_to_dot(frame, view, around, module, wrong_ops),
        _caption(frame, view, around, module, verdict),
    )
    return with_caption(dot, caption, fits_slide=view == "modules")


def frame_to_file(
    frame: Frame,
    file_format: str,
    view: str = "ops",
    around: Sequence[Op] = (),
    module: str | None = None,
) -> bytes:
    """Render a frame as `dot`, or as an `svg` or a `png` with a caption.

    Graphviz draws best, but its time grows far faster than the graph, so a large SVG is our own.
    """
    from graphscope.draw.graphviz.images import render_image
    from graphscope.draw.svg import scenes_to_svg

    if file_format == "dot":
        return frame_to_dot(frame, view, around, module).encode()
    if file_format == "svg" and view in ("ops", "islands") and not around:
        scenes = [scene for scene, _ in _build_scenes(frame, view, around)]
        if sum(len(scene.boxes) for scene in scenes) > _MOST_FOR_GRAPHVIZ:
            scenes = list(map(cut_crowded_wires, scenes))
            if all(scene.breadth() <= _MAX_BREADTH for scene in scenes):
                return scenes_to_svg(scenes, _caption(frame, view, around, module)).encode()
    dot = frame_to_captioned_dot(frame, view, around, module)
    return render_image(dot, file_format, frame.graph.source.name)


def _caption(
    frame: Frame, view: str, around: Sequence[Op], module: str | None, verdict: str = ""
) -> Caption:
    parts = [f"step {frame.step.number:,} ({frame.step.name})"] if frame.step else []
    parts += [f"around {around[0].name}"] if around and not frame.step else []
    if view == "modules":
        parts += [
            _module_to_open(frame, around, module).path,
            _annotations(frame).binding.short_text(),
        ]
    return caption_of(frame, subject=", ".join(filter(None, parts)), verdict=verdict)


def card_scene(frame: Frame, module: Module, wrong_ops: Collection[int] = ()) -> CardScene:
    """The cards of an open module, for a picture that has no limit to its width."""
    annotations = replace(_annotations(frame), wrong_ops=wrong_ops)
    return CardPicture(frame, module, annotations, 10 * _TEXT_WIDTH).scene


def scene_around_step(frame: Frame) -> Scene | None:
    """A small scene of what a frame's step is about, whatever the size of the graph."""
    graph, places = frame.graph, frame.index.locations
    near = [op for op in frame.focus if op.body == frame.body][:_MOST_IN_STEP]
    readers = (
        reader
        for op in near
        if op in frame.diff.before
        for reader in frame.diff.before.consumers(op)
    )
    if (
        anchor := next(
            (op for op in (*near, *readers) if op in graph and op.id in places.rows), None
        )
    ) is None:
        return None
    ops = ops_to_draw(frame, anchor.body, window_around(graph, anchor, places), places)
    scene = ops_scene(frame, anchor.body, OpSubset(ops, places.rows))
    keys = (
        [op.id for op in near if op.id in scene.boxes]
        if frame.diff.changes_ops or frame.hops
        else []
    )
    return scene.near(
        keys
        or [op.id for op in near[: 1 + bool(frame.merge_link)] if op.id in scene.boxes]
        or [anchor.id]
    )


def frame_to_lines(
    frame: Frame,
    view: str = "ops",
    around: Sequence[Op] = (),
    module: str | None = None,
    width: int = _TEXT_WIDTH,
) -> Iterator[Line]:
    """Render a frame as lines for a terminal: only the rows near `around`, or one module, if given.

    The modules view, and the islands view of a large model, keep within `width` if they can.
    """
    if view == "modules":
        opened, annotations = _module_to_open(frame, around, module), _annotations(frame)
        picture = CardPicture(frame, opened, annotations, width)
        yield module_heading(frame, picture.scene, annotations.binding, max(picture.width, 60))
        yield from picture.lines()
        return
    if view == "islands" and not around and frame.model.islands:
        if len(frame.graph.ops(ROOT)) > MAX_SMALL_MODEL:
            yield from IslandList(frame, _annotations(frame), width).lines()
            return
        yield from partition_summary(IslandCensus(frame), _annotations(frame).binding, width)
    annotations = Annotations(SizeBinding.default(frame.graph))
    for scene, _ in _build_scenes(frame, view, around):
        annotations.apply(frame, scene)
        if scene.title:
            yield from ([], [Span(scene.title, "text!")])
        boxes = None if view == "lanes" else cut_crowded_wires(scene)
        if boxes is not None and (breadth := boxes.breadth()) > _MAX_BREADTH:
            boxes = None
            yield [Span(f"{breadth:,} boxes would stand side by side, so these are lanes.", "soft")]
        yield from (Lanes(scene, width=width + 60) if boxes is None else Picture(boxes)).lines()


def op_ids_around(frame: Frame, around: Sequence[Op]) -> set[int]:
    """The ids of the ops that a picture of the rows near these ops would show."""
    boxes = _build_scenes(frame, "ops", around)[0][0].boxes
    return {key for key, box in boxes.items() if box.role != "stub"}


def _annotations(frame: Frame) -> Annotations:
    return Annotations(size_binding(frame.index.trace))


def _module_to_open(frame: Frame, around: Sequence[Op], path: str | None) -> Module:
    """The module with a path, or else the one that shows an op, or else the whole model."""
    if path is not None:
        return frame.modules.find(path)
    homes = (enclosing_picture(frame.table, frame.modules.home(op.id)) for op in around)
    return next(homes, frame.modules.root)


def _build_scenes(frame: Frame, view: str, around: Sequence[Op]) -> list[tuple[Scene, int | None]]:
    """Build a view's scenes: the main one, then each body's with the id of the op that owns it."""
    if view not in VIEWS:
        raise GraphscopeError(f"{view!r} is not a view; {did_you_mean(view, VIEWS)}")
    graph = frame.graph
    if view == "islands":
        scene = island_scene(frame)
        outer = (graph.outermost(op) if op.body in graph.store.bodies else op for op in around)
        keys = [scene.box_of.get(op.id, op.id) for op in outer]
        return [(scene.around(keys, _ROWS_AROUND) if around else scene, None)]
    if around:
        body = next((op.body for op in around if op.body in graph.store.bodies), ROOT)
        scene = ops_scene(frame, body)
        keys = [op.id for op in around if op.id in scene.boxes]
        # A constant has no box of its own, so its readers stand in for it.
        keys = keys or [reader.id for op in around for reader in graph.consumers(op)]
        return [(scene.around(keys, _ROWS_AROUND), None)]
    bodies = [(ops_scene(frame, body), op.id) for op in graph.ops() for _, body in op.bodies]
    return [(ops_scene(frame), None), *bodies]
