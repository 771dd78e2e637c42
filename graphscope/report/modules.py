"""The graph of a report: a picture for each module that can be opened, and where each op is."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from graphscope.draw.modules.card_dot import cards_to_dot
from graphscope.draw.modules.cards import Subject
from graphscope.draw.modules.visibility import can_be_open
from graphscope.draw.render import card_scene
from graphscope.draw.scene.frame import Frame
from graphscope.ir.records import ROOT
from graphscope.modules.origins import path_pattern
from graphscope.modules.tree import Module

MOST_MODULES = 48  # with more, a repeated module is shown by the picture of its first repeat


class ShownModule(NamedTuple):
    """A module as a report has it."""

    path: str
    parent: int | None  # its position in the list
    size: int  # in ops
    picture: int | None  # the position of the module whose picture shows it; None if none does
    dot: str  # empty unless that is itself


class ShownOp(NamedTuple):
    id: int
    name: str
    kind: str
    module: int  # the position of the module whose picture has it


def show_modules(
    frame: Frame, wrong_ops: Collection[int]
) -> tuple[list[ShownModule], list[ShownOp]]:
    """Draw the frame's modules, from the top down, and list its ops.

    In each picture a node's class has `m` and a module's position, or `o` and each of its ops' ids.
    """
    table, modules = frame.table, frame.modules
    opened = [
        m
        for m in modules.root.walk()
        if m.parent is None or (table.count(m) and can_be_open(table, m))
    ]
    positions = {module: n for n, module in enumerate(opened)}

    def position_of(module: Module) -> int:
        return next(positions[each] for each in module.lineage() if each in positions)

    def class_of(subject: Subject) -> str:
        if isinstance(subject, int):
            return f"o{subject}"
        return f"m{position_of(subject.children[0] if subject.kind == 'stack' else subject)}"

    wrong = {each for key in wrong_ops if key in modules for each in modules.home(key).lineage()}
    firsts: dict[tuple[str, int], int] = {}
    shown, room = list[ShownModule](), 4 * MOST_MODULES
    for n, module in enumerate(opened):
        first = firsts.setdefault((path_pattern(module.path), table.count(module)), n)
        is_drawn = module in wrong or len(opened) <= MOST_MODULES or (first == n and room > 0)
        dot = cards_to_dot(card_scene(frame, module, wrong_ops), "", class_of) if is_drawn else ""
        room -= is_drawn
        picture = n if is_drawn else shown[first].picture if first < n else None
        parent = position_of(module.parent) if module.parent else None
        shown.append(ShownModule(module.path, parent, table.count(module), picture, dot))
    ops = frame.graph.ops(ROOT)
    return shown, [ShownOp(op.id, op.name, op.kind, position_of(modules.home(op.id))) for op in ops]
