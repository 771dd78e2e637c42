"""What an adapter reports of an external compiler's run: snapshots, and decisions about ops.

A snapshot's steps are inferred from how it differs from the last. A decision becomes one recorded
step, like those of our own compiler. It names top-level ops, by the names that they have in the
trace so far. Consecutive decisions with one `pass_name` form one pass. A later snapshot replaces
the backends and islands with its own clusters, so decisions come last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, get_args


class Snapshot(NamedTuple):
    """The graph after a pass."""

    pass_name: str  # "" for the compiler's own first graph
    file: str | None = None  # ONNX or DOT; None if the pass changed nothing
    note: str = ""
    misses: Sequence[tuple[str, str]] = ()  # ops that it tried and left, each with the reason


class AssignEvent(NamedTuple):
    """A backend takes some ops, each as an island of its own. An op is assigned only once."""

    pass_name: str
    ops: Sequence[str]
    backend: str


class MergeEvent(NamedTuple):
    """The islands of some ops, all on one backend, become one: a fusion, or a whole partition."""

    pass_name: str
    ops: Sequence[str]


class RefusalEvent(NamedTuple):
    """`backend` declines some ops; or, without a backend, their islands are not merged."""

    pass_name: str
    ops: Sequence[str]
    code: str
    text: str
    backend: str = ""


DecisionEvent: TypeAlias = AssignEvent | MergeEvent | RefusalEvent
CompilerEvent: TypeAlias = Snapshot | DecisionEvent
EVENT_TYPES = {each.__name__: each for each in get_args(CompilerEvent)}
