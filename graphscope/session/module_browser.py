"""Which module is open in the modules view, and the way to the same place in another layer."""

from __future__ import annotations

from graphscope.draw.modules.cards import Subject
from graphscope.draw.modules.visibility import enclosing_picture, same_place_in
from graphscope.draw.scene.frame import Frame
from graphscope.ir.records import Op
from graphscope.modules.tree import Module


class ModuleBrowser:
    """The open module, and those that were open before it, to which closing it returns."""

    def __init__(self) -> None:
        self._trail: list[Module] = []  # the last is open; with none, the whole model is

    def opened(self, frame: Frame) -> Module:
        return self._trail[-1] if self._trail else frame.modules.root

    def open(self, module: Module) -> None:
        """Open a module."""
        self._trail = [each for each in self._trail if each is not module and each.holds(module)]
        self._trail += [module] * (module.parent is not None)

    def close(self) -> Module | None:
        """Close the open module and return it; None if the whole model is shown."""
        return self._trail.pop() if self._trail else None

    def show(self, frame: Frame, subject: Subject) -> None:
        """Open the module in whose picture an op or a module has a place of its own."""
        home = (
            frame.modules.home(subject) if isinstance(subject, int) else subject.parent or subject
        )
        opened = enclosing_picture(frame.table, home)
        if opened is self.opened(frame):
            return
        self._trail = []
        for each in reversed(list(opened.lineage())):
            if each is opened or each.layer is each:
                self.open(each)

    def follow(self, frame: Frame) -> None:
        """If the frame's step is outside the open module, open the one as deep that holds it."""
        homes = [frame.modules.home(op.id) for op in frame.focus[:200] if op.computes]
        if self._trail and homes and not any(map(self._trail[-1].holds, homes)):
            path = list(homes[0].lineage())[::-1]
            depths = [len(list(each.lineage())) - 1 for each in self._trail]
            self._trail = []
            for depth in depths:
                self.open(enclosing_picture(frame.table, path[min(depth, len(path) - 1)]))

    def shift(self, layer: Module, other: Module) -> None:
        """Move whatever is open inside one layer to the same place in another."""
        self._trail = [same_place_in(m, layer, other) if layer.holds(m) else m for m in self._trail]


def layer_around(module: Module) -> Module | None:
    """The layer that holds a module; of nested ones, that of the stack with the most layers."""
    layers = (each for each in module.lineage() if each.layer is each)
    return max(
        layers, key=lambda layer: len(layer.parent.children if layer.parent else ()), default=None
    )


def counterpart(frame: Frame, op: Op, layer: Module, other: Module) -> Subject:
    """The op that is to layer `other` what `op` is to `layer`; failing that, the module for it."""
    table, home = frame.table, frame.modules.home(op.id)
    twin = same_place_in(home, layer, other)

    def same_kind(module: Module) -> list[int]:
        ops = table.flow.ids[table.in_order(table.span(module, own=True))].tolist()
        return [key for key in ops if frame.graph.op(key).kind == op.kind]

    here, there = same_kind(home), same_kind(twin)
    return there[min(here.index(op.id), len(there) - 1)] if there and op.id in here else twin
