"""From options to the passes that will run, in order."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphscope.backends import BackendSpec, builtin_backends, choose_backends
from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.passes.assign import assign_backends
from graphscope.passes.cleanup import drop_dead_ops, drop_identities
from graphscope.passes.conv_rules import conv_bn
from graphscope.passes.folding import fold_constants
from graphscope.passes.fusion import fuse_islands
from graphscope.passes.prepare import freeze, infer_shapes
from graphscope.plugin import Backend, Plugin
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import STAGES, GraphPass, graph_pass
from graphscope.rewrite.rules import Rule, apply_rules

RULES = (conv_bn,)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `compile`."""

    backends: Sequence[BackendSpec] = ()
    plugins: Sequence[Plugin] = ()
    disable: Sequence[str] = ()
    fusion: str = "onepass"
    freeze: bool = False

    def __post_init__(self) -> None:
        for name in ("backends", "plugins", "disable"):
            if isinstance(value := getattr(self, name), str | os.PathLike | Plugin | Backend):
                raise GraphscopeError(f"{name} takes a list, so write {name}=[{value!r}].")
        if self.fusion != "onepass":
            hint = suggestion(str(self.fusion), ["onepass"])
            raise GraphscopeError(f"{self.fusion!r} is not a fusion strategy; {hint}")

    def summary(self) -> dict[str, Any]:
        """What a trace remembers, which includes no folders."""
        names = [b.name if isinstance(b, Backend) else Path(b).name for b in self.backends]
        return {
            "backends": names,
            "disable": list(self.disable),
            "fusion": self.fusion,
            "freeze": self.freeze,
        }


@dataclass(frozen=True)
class Pipeline:
    options: Options
    passes: tuple[GraphPass, ...]
    rules: tuple[Rule, ...]
    backends: tuple[Backend, ...]  # in priority order


def plan(options: Options) -> Pipeline:
    known = [*builtin_backends(), *(b for plugin in options.plugins for b in plugin.backends)]
    backends = choose_backends(options.backends, known)
    all_rules = [*RULES, *(each for plugin in options.plugins for each in plugin.rules)]
    rules = tuple(each for each in all_rules if each.name not in options.disable)
    all_passes = [
        *_builtin_passes(rules, backends),
        *(each for plugin in options.plugins for each in plugin.passes),
    ]
    names = [*STAGES, *(each.name for each in all_passes), *(each.name for each in all_rules)]
    _check_names(names, options.disable)
    off = {*options.disable, *([] if options.freeze else [freeze.name])}
    passes = [each for each in all_passes if not off & {each.name, each.stage}]
    passes.sort(key=lambda each: STAGES.index(each.stage))
    return Pipeline(options, tuple(passes), rules, tuple(backends))


def rules_pass(rules: Sequence[Rule]) -> GraphPass:
    @graph_pass("apply-rules", stage="simplify")
    def apply(ed: Editor) -> None:
        """Apply the pattern rules until none fires."""
        apply_rules(ed, rules)

    return apply


def _builtin_passes(rules: Sequence[Rule], backends: Sequence[Backend]) -> list[GraphPass]:
    simplify = [drop_identities, drop_dead_ops, fold_constants, rules_pass(rules)]
    return [freeze, infer_shapes, *simplify, assign_backends(backends), fuse_islands(backends)]


def _check_names(names: list[str], disable: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise GraphscopeError(f"more than one stage, pass or rule is named {name!r}.")
    for name in disable:
        if name not in names:
            hint = suggestion(name, names)
            raise GraphscopeError(
                f"cannot disable {name!r}, which is no stage, pass or rule; {hint}"
            )
