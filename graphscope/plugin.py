"""Backend and Plugin, the two types by which users extend the compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.runtime.interpret import Runner
from graphscope.rewrite.passes import STAGES, GraphPass
from graphscope.rewrite.rules import Rule


@dataclass(frozen=True, kw_only=True)
class Backend:
    """Somewhere to run ops.

    `check` is cheap and pure, and returns None for an op that it takes. `build` receives one
    island as an ordinary graph, on the island's first run, and returns a function from inputs
    by name to outputs by name. `passes` run from the `assign` stage on, and may edit only this
    backend's ops; `rules` are applied inside its islands, in the `lower` stage. `can_merge` is
    given the ops of a producing and a consuming island, and may refuse to merge them.
    """

    name: str
    check: Callable[[Graph, Op], Refusal | None]
    build: Callable[[Graph], Runner]
    description: str = ""
    runs_on: str | None = None  # for a modelled device: whose kernels really compute
    max_island_ops: int | None = None
    passes: Sequence[GraphPass] = ()
    rules: Sequence[Rule] = ()
    can_merge: Callable[[Graph, Sequence[Op], Sequence[Op]], Refusal | None] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name in ("", UNSUPPORTED):
            raise GraphscopeError(f"a backend cannot be named {self.name!r}.")
        limit = self.max_island_ops
        if limit is not None and not (isinstance(limit, Integral) and limit > 0):
            raise GraphscopeError(
                f"max_island_ops of {self.name} takes a number from 1 up, not {limit!r}."
            )
        _freeze_lists(self, passes=GraphPass, rules=Rule)
        for each in self.passes:
            if STAGES.index(each.stage) < STAGES.index("assign"):
                raise GraphscopeError(
                    f"pass {each.name} of {self.name} cannot be in the {each.stage} stage, where "
                    "no op has a backend yet."
                )


@dataclass(frozen=True, kw_only=True, eq=False)
class Plugin:
    """Passes, rules, backends and kernels. A pass runs after the built-in ones of its stage."""

    api: int
    passes: Sequence[GraphPass] = ()
    rules: Sequence[Rule] = ()
    backends: Sequence[Backend] = ()
    kernels: Mapping[str, Callable[..., Any]] | None = None  # of custom layers, by type
    rewrites: Sequence[Rule] = ()  # rules for `--rewrite` and `why`, applied only to refused ops

    def __post_init__(self) -> None:
        if self.api != 1:
            raise GraphscopeError(f"this graphscope has plugin api 1, not {self.api!r}.")
        _freeze_lists(self, passes=GraphPass, rules=Rule, backends=Backend, rewrites=Rule)
        kernels = self.kernels or {}
        if not isinstance(kernels, Mapping) or not all(
            isinstance(name, str) and callable(kernel) for name, kernel in kernels.items()
        ):
            raise GraphscopeError('kernels takes a dict, as in kernels={"MyLayer": function}.')


_CONSTRUCTORS = {
    "passes": "@graph_pass",
    "rules": "@rule",
    "backends": "Backend()",
    "rewrites": "@rule",
}


def _freeze_lists(owner: Backend | Plugin, **kinds: type) -> None:
    """Check that each named field is a list of the given type, and store it as a tuple."""
    for field, kind in kinds.items():
        items = getattr(owner, field)
        if not isinstance(items, Sequence) or not all(isinstance(item, kind) for item in items):
            raise GraphscopeError(f"{field} takes a list of what {_CONSTRUCTORS[field]} makes.")
        object.__setattr__(owner, field, tuple(items))
