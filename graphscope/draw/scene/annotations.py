"""What a picture says of its ops besides their names: their shapes, and a measure in colour."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from graphscope.base.wording import printable
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.overlay import Overlay
from graphscope.draw.scene.scene import Scene
from graphscope.ir.binding import SizeBinding
from graphscope.ir.types import Type, format_type
from graphscope.text.spans import Span


@dataclass(frozen=True)
class Annotations:
    """The sizes at which shapes and bytes are shown, and the measure that colours the ops."""

    binding: SizeBinding = field(default_factory=SizeBinding)
    overlay: Overlay | None = None
    wrong_ops: Collection[int] = ()  # those that a verification blamed

    @property
    def first_wrong(self) -> Collection[int]:
        """The ops to mark as giving the first wrong value."""
        return (self.overlay and self.overlay.first_wrong) or self.wrong_ops

    def apply(self, frame: Frame, scene: Scene) -> Scene:
        """Give the boxes of a frame's scene their notes and inks, and return the scene."""
        graph, overlay = frame.graph, self.overlay
        for key, box in scene.boxes.items():
            if box.role == "stub" or key not in graph:
                continue
            op = graph.op(key)
            value = next(iter(op.inputs if box.role == "output" else op.outputs), None)
            if value is not None and box.role != "group":
                dtype, shape = frame.type_of(value)
                short = format_type(Type(dtype, self.binding.short_shape(shape)))
                box.short_result = printable(short) if dtype else ""
                box.note = Span(self.binding.shape_text(shape), "wire")
            if overlay is not None and op.computes:
                members = frame.model.island_of[key].ops if box.role == "group" else [op]
                amount = overlay.total(overlay.amounts.get(each.id, 0) for each in members)
                box.ink = overlay.ink(amount)
                label = "≠ " * (key in overlay.first_wrong) + overlay.notes.get(
                    key, overlay.label(amount)
                )
                box.note = Span(printable(label), box.ink) if label else box.note
        return scene
