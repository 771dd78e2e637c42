"""The compiler's options, and their validation."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.backends import BackendSpec
from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.base.limits import MAX_RANK
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.ir.types import Dim, Shape
from graphscope.passes.fusion import STRATEGIES
from graphscope.plugin import Backend, Plugin

Shapes = Mapping[str, Sequence[Dim]]
PerInput = Mapping[str, float | Sequence[float]]
IO_OPTIONS = ("outputs", "shapes", "mean", "scale", "uint8", "freeze")
_LISTS: dict[str, tuple[Any, str]] = {  # what each may hold, as a type and in words
    "backends": (str | os.PathLike | Backend, "names, paths or Backends"),
    "plugins": (str | os.PathLike | Plugin, "Plugins or paths"),
    **dict.fromkeys(("disable", "veto", "support", "outputs", "rewrites"), (str, "strings")),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `compile`, validated when it is made."""

    backends: Sequence[BackendSpec] = ()
    plugins: Sequence[PluginSpec] = ()
    disable: Sequence[str] = ()
    veto: Sequence[str] = ()
    support: Sequence[str] = ()
    outputs: Sequence[str] = ()
    place: Mapping[str, str] | None = None
    islands: Mapping[str, str] | None = None
    shapes: Shapes | None = None
    mean: PerInput | None = None
    scale: PerInput | None = None
    uint8: Sequence[str] = ()  # command line only: `Program.run` detects uint8 arrays itself
    fusion: str = "onepass"
    freeze: bool = False
    rewrites: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, (kind, items) in _LISTS.items():
            if isinstance(value := getattr(self, name), str | os.PathLike | Plugin | Backend):
                raise GraphscopeError(f"{name} takes a list, so write {name}=[{value!r}].")
            if not isinstance(value, Collection):
                raise GraphscopeError(f"{name} takes a list, not {value!r}.")
            if not all(isinstance(item, kind) for item in value):
                raise GraphscopeError(f"{name} takes a list of {items}, not {value!r}.")
        for name, example in (("place", "{'conv*': 'npu'}"), ("islands", "{'conv*': 'stem'}")):
            globs = getattr(self, name) or {}
            words = (*globs.keys(), *globs.values()) if isinstance(globs, Mapping) else [None]
            if not all(word and isinstance(word, str) for word in words):
                raise GraphscopeError(f"{name} takes a dict of names, as in {name}={example}.")
        if str(self.fusion) not in STRATEGIES:
            hint = did_you_mean(str(self.fusion), STRATEGIES)
            raise GraphscopeError(f"{self.fusion!r} is not a fusion strategy; {hint}")
        self.input_shapes()
        self.per_channel("mean")
        self.per_channel("scale")

    def per_channel(self, option: str) -> dict[str, tuple[float, ...]]:
        """Return the `mean` or `scale` option: for each input, one number or one per channel."""
        try:
            given = getattr(self, option) or {}  # an array raises ValueError here
            arrays = {name: np.array(each, float).ravel() for name, each in given.items()}
            if all(array.size and np.isfinite(array).all() for array in arrays.values()):
                return {name: tuple(array.tolist()) for name, array in arrays.items()}
        except (AttributeError, TypeError, ValueError):
            pass
        example = f"{option}={{'data': [1, 2, 3]}}"
        raise GraphscopeError(f"{option} takes finite numbers by input, as in {example}.")

    def changed_names(self) -> list[str]:
        """Return the names of the options that are not at their defaults."""
        defaults = {field.name: field.default or None for field in fields(self)}
        return [name for name in defaults if (getattr(self, name) or None) != defaults[name]]

    def io_options(self) -> Options:
        """Return only the options that change the model's inputs and outputs."""
        return Options(**{name: getattr(self, name) for name in IO_OPTIONS})

    def without_io_options(self) -> Options:
        """Return the other options, for a model to which `io_options` have been applied."""
        return replace(self, **{name: getattr(Options(), name) for name in IO_OPTIONS})

    def refuse_for(self, compiler: str, also_allowed: Collection[str] = ()) -> None:
        """Raise if an option is set that only our own compiler takes."""
        allowed = (*IO_OPTIONS, *also_allowed)
        if name := next((name for name in self.changed_names() if name not in allowed), None):
            *flags, last = map(_flag, allowed)
            raise GraphscopeError(
                f"{compiler} takes the place of our compiler, so of its options only "
                f"{', '.join(flags)} and {last} apply, and not {_flag(name)}."
            )

    def added_kinds(self) -> dict[str, list[str]]:
        """Parse `support` into the kinds of op that it adds to each backend."""
        kinds: dict[str, list[str]] = {}
        for spec in self.support:
            backend, _, kind = spec.partition(":")
            if not (backend and kind):
                raise GraphscopeError(f"--support takes BACKEND:KIND, not {spec!r}.")
            kinds.setdefault(backend, []).append(kind)
        return kinds

    def input_shapes(self) -> dict[str, Shape]:
        """Return the `shapes` option, validated, with None for each -1."""
        if not isinstance(self.shapes or {}, Mapping):
            raise GraphscopeError("shapes takes a dict, as in shapes={'x': (1, 3, 300, 300)}.")
        return {name: _parse_shape(name, sizes) for name, sizes in (self.shapes or {}).items()}

    def summary(self) -> dict[str, Any]:
        """Return the options as a trace's header stores them, with paths cut to file names."""
        names = [b.name if isinstance(b, Backend) else Path(b).name for b in self.backends]
        return {
            "backends": names,
            "plugins": [Path(each).name for each in self.plugins if not isinstance(each, Plugin)],
            "disable": list(self.disable),
            "veto": list(self.veto),
            "support": list(self.support),
            "place": {glob: Path(name).name for glob, name in (self.place or {}).items()},
            "islands": dict(self.islands or {}),
            "shapes": {name: list(shape) for name, shape in self.input_shapes().items()},
            "outputs": list(self.outputs),
            **{option: self.per_channel(option) for option in ("mean", "scale")},
            "uint8": list(self.uint8),
            "fusion": self.fusion,
            "freeze": self.freeze,
        } | ({"rewrites": list(self.rewrites)} if self.rewrites else {})


def _flag(option: str) -> str:
    """The command line's name for a field of Options."""
    return f"--{option.removesuffix('s')}"


def _parse_shape(name: str, sizes: Any) -> Shape:
    """Validate the shape given for an input, and return it with None for each -1."""
    sizes = [sizes] if isinstance(sizes, Integral) else sizes  # as for a dimension's name
    if not isinstance(sizes, list | tuple) or not all(map(_is_dim, sizes)):
        text = "a list of sizes, each a number from 0 up, a name or None"
        raise GraphscopeError(f"the shape of {name!r} must be {text}, not {sizes!r}.")
    if len(sizes) > MAX_RANK:
        raise GraphscopeError(f"the shape of {name!r} has more than {MAX_RANK} axes, the limit.")
    dims = (int(dim) if isinstance(dim, Integral) else dim for dim in sizes)
    return tuple(None if dim == -1 else dim for dim in dims)


def _is_dim(dim: Any) -> bool:
    """Whether a caller's value is a valid dimension: a size, -1, a name or None."""
    return isinstance(dim, str | None) or (isinstance(dim, Integral) and -1 <= int(dim) < 2**63)
