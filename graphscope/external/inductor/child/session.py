"""The state of the script's process: what the parent asked for, and what has been compiled."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from graphscope.base.errors import brief_error
from graphscope.external.inductor.events import Event, Note, encode
from graphscope.process.channel import Channel

if TYPE_CHECKING:
    from graphscope.external.inductor.child.compilation import Compilation, GraphLog


@dataclass
class ScriptState:
    """There is one, `SESSION`, since hooks have no other way to find it."""

    channel: Channel | None = None
    vetoes: list[str] = field(default_factory=list)
    chosen_graph: str | None = None  # to which vetoes of fusions apply; by default the first
    verifies: bool = False  # so graphs and arguments are copied
    compilations: list[Compilation] = field(default_factory=list)
    active: GraphLog | None = None  # of the graph that is being compiled
    used_vetoes: set[str] = field(default_factory=set)
    _pid: int = field(default_factory=os.getpid)
    _noted: set[str] = field(default_factory=set)

    def send(self, event: Event) -> None:
        """Send an event, unless this is a process that the script forked."""
        if self.channel is not None and os.getpid() == self._pid:
            self.channel.put(encode(event))

    def note_loss(self, feature: str, cause: str) -> None:
        """Tell the user, once, that a feature is lost."""
        if feature not in self._noted:
            self._noted.add(feature)
            self.send(Note(f"with this version of torch, {feature} cannot be shown ({cause})"))

    @contextmanager
    def observing(self, feature: str) -> Iterator[None]:
        """Let an error in observing cost only this feature, and never the script's run."""
        try:
            yield
        except Exception as error:
            self.note_loss(feature, f"{type(error).__name__}: {brief_error(error, 120)}")


SESSION = ScriptState()
