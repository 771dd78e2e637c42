"""What a caller may ask of the compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from graphscope.backends import BackendSpec
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.ir.types import Dim, Shape
from graphscope.plugin import Backend, Plugin

Shapes = Mapping[str, Sequence[Dim]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `compile`."""

    backends: Sequence[BackendSpec] = ()
    plugins: Sequence[PluginSpec] = ()
    disable: Sequence[str] = ()
    shapes: Shapes | None = None
    fusion: str = "onepass"
    freeze: bool = False

    def __post_init__(self) -> None:
        for name in ("backends", "plugins", "disable"):
            if isinstance(value := getattr(self, name), str | os.PathLike | Plugin | Backend):
                raise GraphscopeError(f"{name} takes a list, so write {name}=[{value!r}].")
        if self.fusion != "onepass":
            hint = suggestion(str(self.fusion), ["onepass"])
            raise GraphscopeError(f"{self.fusion!r} is not a fusion strategy; {hint}")
        self.input_shapes()

    def input_shapes(self) -> dict[str, Shape]:
        if not isinstance(self.shapes or {}, Mapping):
            raise GraphscopeError("shapes takes a dict, as in shapes={'x': (1, 3, 300, 300)}.")
        return {name: _shape(name, sizes) for name, sizes in (self.shapes or {}).items()}

    def summary(self) -> dict[str, Any]:
        """What a trace remembers, which includes no folders."""
        names = [b.name if isinstance(b, Backend) else Path(b).name for b in self.backends]
        return {
            "backends": names,
            "plugins": [Path(each).name for each in self.plugins if not isinstance(each, Plugin)],
            "disable": list(self.disable),
            "shapes": {name: list(shape) for name, shape in self.input_shapes().items()},
            "fusion": self.fusion,
            "freeze": self.freeze,
        }


def _shape(name: str, sizes: Any) -> Shape:
    dims = sizes if isinstance(sizes, list | tuple) else [-1]
    if not all(
        isinstance(d, str | None) or (isinstance(d, Integral) and 0 <= int(d) < 2**63) for d in dims
    ):
        text = "a list of sizes, each a number from 0 up, a name or None"
        raise GraphscopeError(f"the shape of {name!r} must be {text}, not {sizes!r}.")
    return tuple(int(dim) if isinstance(dim, Integral) else dim for dim in dims)
