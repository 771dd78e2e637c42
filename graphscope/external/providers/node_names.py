"""Finds the op of the user's model that ONNX Runtime means by a node's name."""

from __future__ import annotations

import re

from graphscope.external.providers.log_format import LoggedNode
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op

_COPY = re.compile(r"(/duplicated|_token_\d+)+$")
_FUSED = re.compile(r"/\w*Fusion\w*(/.*)?$|_quant$")
_BY_RESULT = re.compile(r"(_bn|_mul)?_nchwc$")
# ONNX Runtime adds nodes of these kinds, under names of its own.
ADDED_KINDS = frozenset(
    "Cast DequantizeLinear MemcpyFromHost MemcpyToHost QuantizeLinear ReorderInput ReorderOutput "
    "Reshape Squeeze Transpose Unsqueeze".split()
)


class NodeNames:
    """Matches logged nodes to the ops of a graph's root body."""

    def __init__(self, graph: Graph) -> None:
        ops = graph.ops(ROOT)
        self._by_name = {op.name: op for op in ops}
        self._by_result = {
            graph.value(v).name: op for op in ops for v in op.outputs if v is not None
        }
        self._in_file_order = sorted(ops, key=lambda op: (op.rank, op.id))

    def find(self, node: LoggedNode) -> Op | None:
        """The op that a node is, or is a copy or a fusion of. A nameless one goes by its index."""
        name = node.name if node.name in self._by_name else _COPY.sub("", node.name)
        if not node.name and node.index_in_graph is not None:
            at = self._in_file_order[node.index_in_graph : node.index_in_graph + 1]
            return next((op for op in at if op.kind == node.kind), None)
        if op := self._by_name.get(name):
            return op if not node.kind or _is_a_form_of(node.kind, op.kind) else None
        if _FUSED.search(name):
            return self._by_name.get(_FUSED.sub("", name))
        return self._by_result.get(_BY_RESULT.sub("", name)) if _BY_RESULT.search(name) else None


def _is_a_form_of(kind: str, own: str) -> bool:
    """Whether a node of this kind may stand for an op of the kind `own`, as a FusedConv does."""
    return kind in (own, f"Fused{own}", f"Nhwc{own}", f"NhwcFused{own}", f"QLinear{own}")
