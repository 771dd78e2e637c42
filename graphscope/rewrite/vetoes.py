"""Vetoes: decisions that the user has forbidden with --veto.

An id is a step's name and the source ops on either side of what it joins: `conv-bn:conv1+bn1`.
Other rewrites change an op's name and a step's number, but not those.
"""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence

from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.rewrite.provenance import Provenance


class Vetoes:
    """The veto ids given for one compilation, and which of them have taken effect."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = dict.fromkeys(ids)
        self.used: set[str] = set()
        self.seen: list[str] = []  # the ids of applied steps, to suggest one for a misspelt id

    def refusal(self, veto: str) -> Refusal:
        """Mark a veto as used, and return the refusal for the step that it forbids."""
        self.used.add(veto)
        return Refusal("vetoed", f"--veto {veto} forbids it")

    def unused_warnings(self) -> Iterator[str]:
        """Yield a warning for each veto that has forbidden nothing."""
        for veto in (veto for veto in self.ids if veto not in self.used):
            near = difflib.get_close_matches(veto, self.seen, n=1, cutoff=0.7)
            hint = f"; did you mean {near[0]}?" if near else ", as no such decision came up."
            yield f"--veto {veto} forbade nothing{hint}"


def veto_id(name: str, ops: Sequence[Op], provenance: Provenance) -> str:
    """Return the id by which --veto can forbid the step `name` on these ops."""
    first = provenance.last(ops[0])
    return f"{name}:{first}+{provenance.first(ops[-1])}" if ops[1:] else f"{name}:{first}"


def parse_veto(veto: str, names: Collection[str]) -> tuple[str, ...] | None:
    """Split a veto id into its step name and op names, or return None if it names no known ops.

    A name may itself hold a : or a +, so every split is tried against `names`.
    """
    for colon in (n for n, char in enumerate(veto) if char == ":"):
        step, ops = veto[:colon], veto[colon + 1 :]
        if ops in names:
            return step, ops
        for plus in (n for n, char in enumerate(ops) if char == "+"):
            if ops[:plus] in names and ops[plus + 1 :] in names:
                return step, ops[:plus], ops[plus + 1 :]
    return None
