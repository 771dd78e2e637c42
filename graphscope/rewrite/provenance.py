"""Which of the model's own ops each op stands for. Users name those, and so do veto ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from graphscope.ir.metadata import merged
from graphscope.ir.records import Change, Op


class Provenance:
    def __init__(self, ops: Iterable[Op]) -> None:
        self.model_names = dict.fromkeys(op.name for op in ops if op.computes)
        self._parents: dict[int, tuple[Op, ...]] = {}
        self._ends: dict[int, tuple[str, str]] = {}

    def first(self, op: Op) -> str:
        """The source op where it begins: conv1, for conv1 fused with bn1."""
        return self._ends[op.id][0] if op.id in self._ends else op.name

    def last(self, op: Op) -> str:
        """The source op whose result it gives."""
        return self._ends[op.id][1] if op.id in self._ends else op.name

    def ancestry(self, op: Op) -> Iterator[Op]:
        """The op, and every op that it was made from."""
        seen, queue = {op.id}, [op]
        for each in queue:
            yield each
            fresh = [parent for parent in self._parents.get(each.id, ()) if parent.id not in seen]
            seen.update(parent.id for parent in fresh)
            queue += fresh

    def sources(self, op: Op) -> list[Op]:
        found = (each for each in self.ancestry(op) if each.id not in self._parents)
        return sorted(found, key=lambda each: (each.rank, each.id))

    def note(self, subjects: list[Op], changes: Iterable[Change]) -> None:
        """An op made in a step descends from the subjects that the step removed, or else all."""
        edits = [change for change in changes if change.table == "op"]
        gone = {change.key for change in edits if change.after is None}
        parents = tuple([op for op in subjects if op.id in gone] or subjects)
        for _, _, before, after in edits if parents else ():
            if before is None and isinstance(after, Op) and after.computes:
                self._parents[after.id] = parents
                self._ends[after.id] = self.first(parents[0]), self.last(parents[-1])


def subjects_of(about: Iterable[Op], changes: Iterable[Change]) -> list[Op]:
    """The computing ops that a step names, or else those that it edited."""
    edited = (change.before for change in changes if isinstance(change.before, Op))
    return [op for op in about if op.computes] or [op for op in edited if op.computes]


def with_inherited_metadata(changes: Sequence[Change], near: Mapping[int, Op]) -> Iterator[Op]:
    """Give each op that a step made the metadata of the ops that it removed.

    Where those disagree, its namesake comes first, then one of its kind, then the earliest. If the
    step removed none, a new op takes after the op that it was built `near`.
    """
    removed = [c.before for c in changes if c.after is None and isinstance(c.before, Op)]
    described = sorted(
        (op for op in removed if op.computes and op.source_metadata), key=lambda op: op.rank
    )
    of_all = merged(op.source_metadata for op in described)
    by_name = {op.name: op.source_metadata for op in described}
    by_kind = {op.kind: op.source_metadata for op in reversed(described)}
    for _, _, before, new in changes:
        if before is None and isinstance(new, Op) and new.computes and not new.source_metadata:
            metadata = merged([by_name.get(new.name) or by_kind.get(new.kind), of_all])
            if metadata is None and (neighbour := near.get(new.id)) and neighbour.computes:
                metadata = neighbour.source_metadata
            if metadata is not None:
                yield replace(new, source_metadata=metadata)
