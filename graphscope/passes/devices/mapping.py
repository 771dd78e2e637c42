"""Inserts Map and Unmap ops around the ops that a device leaves to the host."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.islands import backend_of
from graphscope.ir.records import OWN_DOMAIN, ROOT, Op
from graphscope.ops.own import MAP, UNMAP, standard_kind
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def map_buffers(host_kinds: Mapping[str, Collection[str]]) -> GraphPass:
    """Make the pass that maps buffers, given the kinds that each device leaves to the host."""

    @graph_pass("map-buffers", stage="assign")
    def apply(ed: Editor) -> None:
        """Map the device's buffers that an op on the host reads, and unmap them after it."""
        for op in ed.graph.ops(ROOT):
            backend = backend_of(ed.graph, op)
            for device, kinds in host_kinds.items():
                if standard_kind(op) in kinds and backend not in (device, UNSUPPORTED, None):
                    _map_around(ed, ed.graph.op(op.id), device)

    return apply


def _map_around(ed: Editor, op: Op, device: str) -> None:
    """Insert a Map on each operand that an op gets from the device, and an Unmap on its results."""
    graph = ed.graph
    lent = [v for v in op.inputs if v and backend_of(graph, graph.producer(v)) == device]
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
