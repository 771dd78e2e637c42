"""A provider's answer about one graph: which of its ops it takes, and why not the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphscope.external.providers.log_format import ON_PURPOSE, LoggedNode, NodeVerdict
from graphscope.external.providers.node_names import NodeNames
from graphscope.external.providers.reasons import ReasonWriter
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.schema import schema_of


@dataclass
class ProviderAnswer:
    """Where a graph's ops went, by op id. ONNX Runtime folded or fused those that it omits."""

    taken: dict[int, int | None] = field(default_factory=dict)  # with the partition, if known
    refused: dict[int, Refusal] = field(default_factory=dict)
    size_ops: set[int] = field(default_factory=set)  # on the CPU on purpose, and so no cut
    partitions: int | None = None  # as the provider counts them
    failure: str = ""  # why the model did not load, though its nodes were judged

    def mentions(self, op: Op) -> bool:
        """Whether the op reached the provider."""
        return op.id in self.taken or op.id in self.refused


def answer_from(
    graph: Graph,
    provider: str,
    taken: Iterable[tuple[LoggedNode, int | None]],
    refused: Iterable[LoggedNode],
    verdicts: Sequence[NodeVerdict],
) -> ProviderAnswer:
    """Match the nodes that a provider took and left to a graph's ops, with the log's reasons.

    ONNX Runtime copies a DequantizeLinear for each reader. It is refused if any copy is, unless
    another lies inside one partition, which would then seem to wait for itself.
    """
    names, answer, writer = NodeNames(graph), ProviderAnswer(), ReasonWriter(graph, provider)
    said = {op.id: v for v in verdicts if not v.is_taken and (op := names.find(v.node))}
    has_nameless = False
    for node, partition in taken:
        has_nameless |= not node.name
        if op := names.find(node):
            answer.taken.setdefault(op.id, partition)
    for node in refused:
        if (op := names.find(node)) is None:
            continue
        verdict = said.get(op.id, NodeVerdict(node, False))
        if verdict.reason == ON_PURPOSE:
            answer.size_ops.add(op.id)
            continue
        partition = answer.taken.get(op.id)
        if partition is not None and [answer.taken.get(p.id) for p in graph.producers(op)[:1]] == [
            partition
        ]:
            continue
        leader = verdict.leader and names.find(verdict.leader)
        answer.refused[op.id] = reason = writer.refusal(op, verdict.reason, leader, node.kind)
        answer.taken.pop(op.id, None)
        if op.kind == "MatMul" and node.kind == "Gemm":  # and the Add that was fused into it
            answer.refused |= {reader.id: reason for reader in graph.consumers(op)}
    for op in map(graph.op, said) if has_nameless else ():
        if not answer.mentions(op) and may_be_inlined(graph, op):  # and so it still made a cut
            answer.refused[op.id] = writer.refusal(op, said[op.id].reason)
    return answer


def may_be_inlined(graph: Graph, op: Op) -> bool:
    """Whether ONNX defines the op by other ops.

    If a provider refuses such an op and the CPU has no kernel for it, ONNX Runtime puts those in
    its place, with no names. The provider may then take them, but as a partition of their own.
    """
    schema: Any = schema_of(graph, op)  # whose stubs lack these two
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)
