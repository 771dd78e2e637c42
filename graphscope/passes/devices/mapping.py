"""Handing a device's buffers to the host for one op, and taking them back."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.records import OWN_DOMAIN, ROOT, Op
from graphscope.ops.own import MAP, UNMAP, standard_kind
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def map_buffers(host_kinds: Mapping[str, Collection[str]]) -> GraphPass:
    """`host_kinds` are by device."""

    @graph_pass("map-buffers", stage="assign")
    def apply(ed: Editor) -> None:
        """Map the device's buffers that an op on the host reads, and unmap them after it."""
        for op in ed.graph.ops(ROOT):
            for device, kinds in host_kinds.items():
                if standard_kind(op) in kinds and _home(ed, op) not in (device, UNSUPPORTED, None):
                    _lend(ed, ed.graph.op(op.id), device)

    return apply


def _lend(ed: Editor, op: Op, device: str) -> None:
    graph = ed.graph
    lent = [v for v in op.inputs if v is not None and _home(ed, graph.producer(v)) == device]
    if not lent:
        return
    with ed.step("map", op, device=device):
        mapped: dict[int | None, int] = {}
        for value in dict.fromkeys(lent):
            b = ed.builder(graph.producer(value))
            mapped[value] = b.op(f"{OWN_DOMAIN}::{MAP}", value).id
        ed.mutator.update(op, inputs=tuple(mapped.get(value, value) for value in op.inputs))
    with ed.step("unmap", op, device=device):
        for result in filter(graph.is_used, op.outputs):
            ed.mutator.replace_uses(result, ed.builder(op).op(f"{OWN_DOMAIN}::{UNMAP}", result))


def _home(ed: Editor, op: Op) -> str | None:
    affinity = ed.graph.fact(op, Affinity)
    return affinity.backend if affinity else None
