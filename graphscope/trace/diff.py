"""How two graphs of one trace differ. Ids are never reused, so they say what is the same op."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.records import Island, Op, Value


@dataclass(frozen=True)
class GraphDiff:
    before: Graph
    after: Graph
    removed: list[Op]
    added: list[Op]
    changed: list[tuple[Op, Op]]
    retyped: list[tuple[Value, Value]]
    assigned: list[Op]
    merges: list[Island]

    @property
    def rewrites(self) -> bool:
        return bool(self.removed or self.added or self.changed)


def diff_graphs(before: Graph, after: Graph) -> GraphDiff:
    ops = list(_differences(before, after, "op"))
    values = _differences(before, after, "value")
    facts = _differences(before, after, "fact")
    return GraphDiff(
        before,
        after,
        removed=sorted(
            (old for _, old, new in ops if new is None), key=lambda op: (op.rank, op.id)
        ),
        added=[new for _, old, new in ops if old is None],
        changed=[(old, new) for _, old, new in ops if old and new],
        retyped=[(old, new) for _, old, new in values if old and new and old.type != new.type],
        assigned=[
            after.op(op) for (op, kind), _, new in facts if new and kind == Affinity.__name__
        ],
        merges=[
            new for _, _, new in _differences(before, after, "island") if new and new.parts[1:]
        ],
    )


def _differences(before: Graph, after: Graph, table: str) -> Iterator[tuple[Any, Any, Any]]:
    old, new = before._tables[table], after._tables[table]
    keys = [key for key, record in old.items() if new.get(key) is not record]
    for key in sorted([*keys, *(new.keys() - old.keys())]):
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)
