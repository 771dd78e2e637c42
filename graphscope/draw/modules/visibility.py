"""Which modules are drawn closed, which as their ops, and which as what they hold."""

from __future__ import annotations

from collections.abc import Iterator

from graphscope.modules.grouping import SMALL_MODULE
from graphscope.modules.op_table import OpTable
from graphscope.modules.tree import Module

_MAX_DISSOLVED_CHILDREN = 12


def is_small(table: OpTable, module: Module) -> bool:
    """Whether a module now has so few ops that they are drawn in place of it."""
    if module.parent is None or "stack" in (module.kind, module.parent.kind):
        return False
    return table.count(module) <= SMALL_MODULE - bool(module.children)


def is_dissolved(module: Module) -> bool:
    """Whether a module's contents are drawn in its parent's picture.

    Closed, a wrapper such as `bert` or `encoder` would hide all that there is to see.
    """
    parent = module.parent
    if parent is None or "stack" in (module.kind, parent.kind) or not module.children:
        return False
    if len(module.children) > _MAX_DISSOLVED_CHILDREN:
        return module.size == parent.size
    stacked = (inner.size for inner in _outer_stacks(module))
    return module.size >= 0.9 * parent.size or (
        5 * module.size >= parent.size and 2 * max(stacked, default=0) >= module.size
    )


def _outer_stacks(module: Module) -> Iterator[Module]:
    """Yield the stacks in a module that hold at least half of whatever they are in."""
    for child in module.children:
        if 2 * child.size >= module.size:
            yield from [child] if child.kind == "stack" else _outer_stacks(child)


def can_be_open(table: OpTable, module: Module) -> bool:
    """Whether a module gets a picture of its own when a user moves through the tree."""
    return module.kind != "stack" and not is_dissolved(module) and not is_small(table, module)


def enclosing_picture(table: OpTable, module: Module) -> Module:
    """The innermost module that can be open and that is, or holds, this one."""
    return next(each for each in module.lineage() if can_be_open(table, each))


def same_place_in(module: Module, layer: Module, other: Module) -> Module:
    """The module that is to the layer `other` what `module` is to `layer`, or the nearest to it."""
    steps = list(module.lineage())
    for step in reversed(steps[: steps.index(layer)]):
        match = next((child for child in other.children if child.name == step.name), None)
        if match is None:
            break
        other = match
    return other
