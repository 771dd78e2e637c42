"""Tracks which ops of the source model each op derives from.

Users name those source ops, and so do veto ids.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

from graphscope.ir.metadata import merge_metadata
from graphscope.ir.records import Change, Op, created_ops, removed_ops


class Provenance:
    """Records the ops that each rewritten op was made from."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self.model_names = dict.fromkeys(op.name for op in ops if op.computes)
        self._parents: dict[int, tuple[Op, ...]] = {}
        self._first_and_last: dict[int, tuple[str, str]] = {}

    def copy(self) -> Provenance:
        """Return a copy, for a compilation that goes on in another way."""
        twin = copy(self)
        vars(twin).update(_parents=dict(self._parents), _first_and_last=dict(self._first_and_last))
        return twin

    def first(self, op: Op) -> str:
        """Return the name of an op's first source op: conv1, for conv1 fused with bn1."""
        return self._first_and_last[op.id][0] if op.id in self._first_and_last else op.name

    def last(self, op: Op) -> str:
        """Return the name of an op's last source op: bn1, for conv1 fused with bn1."""
        return self._first_and_last[op.id][1] if op.id in self._first_and_last else op.name

    def parents(self, op: int) -> tuple[Op, ...]:
        """Return the ops that the op with this id was made from, or made beside."""
        return self._parents.get(op, ())

    def ancestry(self, op: Op) -> Iterator[Op]:
        """Yield an op, and then every op that it was made from, nearest first."""
        seen, queue = {op.id}, [op]
        for each in queue:
            yield each
            fresh = [parent for parent in self._parents.get(each.id, ()) if parent.id not in seen]
            seen.update(parent.id for parent in fresh)
            queue += fresh

    def sources(self, op: Op) -> list[Op]:
        """Return the source model's ops that an op derives from, in the model's order."""
        found = (each for each in self.ancestry(op) if each.id not in self._parents)
        return sorted(found, key=lambda each: (each.rank, each.id))

    def note(self, subjects: list[Op], changes: Sequence[Change]) -> None:
        """Record the parents of each op that a step created.

        They are the subjects that the step removed, or all its subjects if it removed none.
        """
        gone = {op.id for op in removed_ops(changes)}
        parents = tuple([op for op in subjects if op.id in gone] or subjects)
        for op in created_ops(changes) if parents else ():
            if op.computes:
                self._parents[op.id] = parents
                self._first_and_last[op.id] = self.first(parents[0]), self.last(parents[-1])


def subjects_of(about: Iterable[Op], changes: Iterable[Change]) -> list[Op]:
    """Return the computing ops that a step names, or if there are none, those that it edited."""
    edited = (change.before for change in changes if isinstance(change.before, Op))
    return [op for op in about if op.computes] or [op for op in edited if op.computes]


def with_inherited_metadata(changes: Sequence[Change], near: Mapping[int, Op]) -> Iterator[Op]:
    """Yield a copy of each op that a step created, with the metadata of the ops it removed.

    Where those disagree, one of the same name comes first, then one of the same kind, then the
    earliest. If the step removed none, a new op takes the metadata of the op that it was built
    `near`.
    """
    described = [op for op in removed_ops(changes) if op.computes and op.source_metadata]
    described.sort(key=lambda op: op.rank)
    of_all = merge_metadata(op.source_metadata for op in described)
    by_name = {op.name: op.source_metadata for op in described}
    by_kind = {op.kind: op.source_metadata for op in reversed(described)}
    for new in created_ops(changes):
        if new.computes and not new.source_metadata:
            metadata = merge_metadata([by_name.get(new.name) or by_kind.get(new.kind), of_all])
            if metadata is None and (neighbour := near.get(new.id)) and neighbour.computes:
                metadata = neighbour.source_metadata
            if metadata is not None:
                yield replace(new, source_metadata=metadata)
