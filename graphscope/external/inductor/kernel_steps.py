"""The steps of lowering a graph to kernels, fusing them and writing their code.

A kernel is an island. Inductor computes a cheap op again in each kernel that needs it, and an op
can be in only one island, so it is shown in the first to run. Then no wire runs backwards.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.external.decision_steps import DecisionApplier
from graphscope.external.events import MergeEvent, RefusalEvent
from graphscope.external.inductor.events import LIBRARY, Emitted, Fusion, Node, Store
from graphscope.external.inductor.fx_editor import FxEditor
from graphscope.external.inductor.vetoes import fusion_name, op_name
from graphscope.ir.decisions import EMIT, STORE, StoredResult, as_merge
from graphscope.ir.facts import Affinity, KernelCode, SourceModule, to_plain_data
from graphscope.ir.islands import island_label
from graphscope.ir.records import ROOT, Island, Op
from graphscope.ir.steps import Step


class KernelSteps:
    """Makes the steps, which are yet to be numbered. `order` is that in which the stores run."""

    def __init__(self, editor: FxEditor, stores: Sequence[Store], order: Sequence[str]) -> None:
        self._editor, self._stores = editor, {store.name: store for store in stores}
        self._order = [
            name for name in dict.fromkeys([*order, *self._stores]) if name in self._stores
        ]
        self._places = self._place_ops()
        self._ops: dict[str, list[Op]] = {name: [] for name in self._stores}
        for op in editor.graph.ops(ROOT):
            if op.id in self._places:
                self._ops[self._order[self._places[op.id]]].append(op)
        self._applier: DecisionApplier | None = None

    def _place_ops(self) -> dict[int, int]:
        """For each op, the place in the order of the store that it is shown in."""
        graph, first = self._editor.graph, dict[int, int]()
        for place, name in enumerate(self._order):
            for key in self._editor.ids_of(self._stores[name].nodes):
                first.setdefault(key, place)
        places: dict[int, int] = {}
        for op in graph.ops(ROOT):  # a view goes with its producer, or else with its first reader
            earliest = [places[each.id] for each in graph.producers(op) if each.id in places]
            if op.id in first or earliest:
                places[op.id] = max([first.get(op.id, 0), *earliest])
        for op in reversed(graph.ops(ROOT)):
            readers = [places[each.id] for each in graph.consumers(op) if each.id in places]
            if op.id not in places and readers:
                places[op.id] = min(readers)
        return places

    def lower(self) -> Iterator[Step]:
        """A step for each store, which makes an island of its ops."""
        editor = self._editor
        for name, store in self._stores.items():
            root = editor.op(store.root) if store.root in editor.names else None
            ops = self._ops[name] = self._ops[name] or [self._add_store_op(store, root)]
            for op in ops:
                editor.write_fact(op, Affinity(store.backend))
            island = Island(next(editor.ids), _number(name), tuple(op.id for op in ops))
            editor.write("island", island.id, island)
            stored = StoredResult(
                island.number,
                store.backend,
                root.name if root else ops[-1].name,
                store.cause,
                store.detail,
            )
            can_fall_back = root and store.backend != LIBRARY and root.kind.count(".") == 2
            veto = f"lowering:{op_name(root.kind)}" if root and can_fall_back else None
            details = to_plain_data(stored._asdict())
            yield Step(
                0, STORE, "applied", island.parts, editor.take_changes(), details=details, veto=veto
            )

    def _add_store_op(self, store: Store, root: Op | None) -> Op:
        """Add an op for a store whose own ops are all shown in earlier kernels."""
        place = self._order.index(store.name)
        is_earlier = root is not None and self._places.get(root.id, place + 1) <= place
        types = self._editor.graph.types(root.outputs[:1]) if root else []
        node = Node(f"buf{_number(store.name)}", "store", [(store.root, 0)] * is_earlier, {}, types)
        op = self._editor.put(node, root.rank if root else None)
        if root and (source := self._editor.graph.fact(root, SourceModule)):
            self._editor.write_fact(op, source)
        return op

    def fuse(self, fusion: Fusion) -> Step | None:
        """The step of a merge or of a refusal."""
        if not self._ops.keys() >= {fusion.left[0], fusion.right[0]}:
            return None
        self._applier = self._applier or DecisionApplier(self._editor.graph, self._editor.ids)
        ops = [self._ops[side[0]][-1].name for side in (fusion.left, fusion.right)]
        veto: str | None = f"fusion:{fusion_name(fusion.left, fusion.right)}"
        label = " + ".join(island_label(self._applier.island_number(name)) for name in ops)
        if fusion.refusal is None:
            step = self._applier.apply(MergeEvent("", ops), 0)
        else:
            code, text = fusion.refusal
            veto, text = (text, f"--veto {text} forbids it") if code == "vetoed" else (None, text)
            step = self._applier.apply(RefusalEvent("", ops, code, text), 0)
        if step and not as_merge(step):  # no wire joins them, but they read the same data
            step = replace(step, name=label)
        return step and replace(step, veto=veto)

    def emit(self, event: Emitted) -> Step | None:
        """The step of a call of a generated function, which gives each of its kernels its code."""
        about = list[int]()
        for names, code in event.nests:
            if ops := [op for name in names for op in self._ops.get(name, ())]:
                self._editor.write_fact(ops[0], KernelCode(event.function, code))
                about += (op.id for op in ops)
        changes, details = self._editor.take_changes(), to_plain_data({"function": event.function})
        return Step(0, EMIT, "applied", tuple(about), changes, details=details) if about else None


def _number(store: str) -> int:
    """The number in a name such as `op3`, which its island takes."""
    return int(re.sub(r"\D", "", store) or 0)
