"""The tree of a model's modules, with its repeated layers gathered in stacks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

_INDEXED = re.compile(r"(?s)(.*?)([0-9]+[a-z]?)")

# "named" is a module that the file names. A "stack" holds repeated layers. A "block" is a layer
# that was found by its structure, and a "part" is a run of ops that is closed only to save room.
Kind = Literal["named", "stack", "block", "part"]


@dataclass(eq=False)
class Module:
    """A node of the tree. `path` is dotted, and is empty for the model itself."""

    name: str
    path: str
    kind: Kind = "named"
    module_class: str = ""
    parent: Module | None = field(default=None, repr=False)
    children: list[Module] = field(default_factory=list, repr=False)  # in the order that they run
    size: int = 0  # how many ops it and those inside it have, as the model was loaded
    position: int = 0  # roughly where in the model's order it runs

    def lineage(self) -> Iterator[Module]:
        """Yield this module, and then each one around it, up to the model."""
        module: Module | None = self
        while module is not None:
            yield module
            module = module.parent

    def walk(self) -> Iterator[Module]:
        """Yield this module and all inside it, each before its children."""
        stack = [self]
        while stack:
            yield (module := stack.pop())
            stack += reversed(module.children)

    def holds(self, other: Module) -> bool:
        """Whether `other` is this module or lies inside it."""
        return self in other.lineage()

    @property
    def layer(self) -> Module | None:
        """The innermost layer of a stack that this module is, or lies in."""
        return next((m for m in self.lineage() if m.parent and m.parent.kind == "stack"), None)

    @property
    def stem_and_index(self) -> tuple[str, str]:
        """The name split as in ("layer.", "4"); the index is empty if there is none."""
        match = _INDEXED.fullmatch(self.name)
        return (match[1], match[2]) if match else (self.name, "")

    def relative_path(self, outer: Module) -> str:
        """This module's path as seen from one around it."""
        for each in outer.lineage():
            if self.path.startswith(f"{each.path}."):
                return self.path[len(each.path) + 1 :]
        return self.path


def common_module(a: Module, b: Module) -> Module:
    """The innermost module that holds both."""
    around = set(a.lineage())
    return next(module for module in b.lineage() if module in around)
