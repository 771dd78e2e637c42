"""The records of a pass's decisions: what it did, or why it did not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from graphscope.ir.facts import to_plain_data
from graphscope.ir.records import NO_ATTRS, Change

Outcome: TypeAlias = Literal["applied", "refused", "failed"]


@dataclass(frozen=True, init=False)
class Refusal:
    """Why a rule, a backend or a merge said no: a code, a sentence and details."""

    code: str
    text: str
    details: Mapping[str, Any]

    def __init__(self, code: str, text: str, /, **details: Any) -> None:
        object.__setattr__(self, "code", str(code))
        object.__setattr__(self, "text", str(text))
        object.__setattr__(self, "details", to_plain_data(details))


class CodeLocation(NamedTuple):
    """The file and line of a rule or a pass. `file` holds no folder of the machine that ran it."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Step:
    """One decision of a pass, with its outcome and its changes to the graph.

    Steps are numbered from 1 through the whole compilation.
    """

    number: int
    name: str
    outcome: Outcome
    about: tuple[int, ...] = ()  # the ops or islands that it concerns
    changes: tuple[Change, ...] = ()
    reason: Refusal | None = None
    details: Mapping[str, Any] = field(default_factory=lambda: NO_ATTRS)
    source: CodeLocation | None = None
    veto: str | None = None  # what forbids it, or did
    # Each value whose readers it gave an equal one, with that one. A trace file does not store it.
    replaced: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)
