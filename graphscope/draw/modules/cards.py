"""What the modules view shows of one module, with no positions yet.

All text here is already safe to print.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphscope.base.wording import plural
from graphscope.draw.scene.scene import Mark
from graphscope.modules.tree import Module
from graphscope.text.spans import Span

Subject = int | Module  # what can be selected: an op, by id, or a module


class OpLabel(NamedTuple):
    """One op on a card."""

    id: int
    text: str  # its kind, or its name within its module if that starts with its kind
    name: str  # its name within its module, if `text` does not tell it
    scalar: str  # the value of its one scalar constant, if it has just one
    mark: Mark
    cell: Span  # a block in its backend's shade and hue
    island: int | None
    declined: str  # why it is not on the first backend
    has_bodies: bool


class Tally(NamedTuple):
    """What a closed module holds."""

    ops: int
    islands: int
    cells: list[Span]  # its ops in order, shaded by backend; empty before they have any
    kinds: str  # its class or its commonest kinds; once there are backends, those declined

    @property
    def counts(self) -> str:
        """Its ops, and its islands once there are any, in words."""
        return plural(self.ops, "op") + f", {plural(self.islands, 'island')}" * bool(self.islands)


class Output(NamedTuple):
    """The values on the wire that leaves a card."""

    shape: str  # of the largest
    others: int  # how many more there are
    nbytes: int | None  # of all; None if unknown
    crosses: bool  # one is copied to another backend


@dataclass(eq=False)
class Card:
    """A node of the modules view.

    An "ops" card is a chain of ops on one backend, or else only counts some. A "module" is
    closed. A "stack" holds repeated layers. An "input" or "output" stands for what lies outside the
    open module.
    """

    role: Literal["input", "output", "ops", "module", "stack"]
    title: str
    subject: Subject
    order: int  # roughly where in the model's order it runs
    around: Module  # the innermost module that holds it and is not closed
    mark: Mark = Mark.PLAIN
    is_wrong: bool = False  # it holds the first wrong value
    ops: list[OpLabel] = field(default_factory=list)
    tally: Tally | None = None
    groups: list[LayerGroup] = field(default_factory=list)
    sources: list[Card] = field(default_factory=list)  # the cards that are wired to it
    far_inputs: list[str] = field(default_factory=list)  # named beside it, with no wire
    output: Output | None = None


@dataclass
class LayerGroup:
    """The layers of a stack that are alike, with the card of the one that stands for them."""

    layers: list[Module]
    card: Card
    is_odd: bool  # it differs from most of the stack
    inside: CardScene | None = None  # one group of each stack shows what it holds


@dataclass
class CardScene:
    """The cards of one open module, in topological order."""

    module: Module
    cards: list[Card]
    tally: Tally
