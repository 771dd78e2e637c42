"""Checks how large an ONNX model would be once its functions are inlined, without inlining them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from graphscope.base.limits import MAX_NESTING, MAX_OPS, op_limit_message
from graphscope.base.wording import format_bytes
from graphscope.ops.proto import decode_string, normalize_domain

MAX_EXPANSION_BYTES = 256 << 20  # that a file stands for without holding them
TOO_DEEP = f"functions or bodies are recursive, or over {MAX_NESTING} deep"
_EXPANSION_LIMIT = format_bytes(MAX_EXPANSION_BYTES)
TOO_MUCH_INLINED = f"its functions come to over {_EXPANSION_LIMIT} once inlined, which is the limit"

FunctionKey: TypeAlias = tuple[str, str, str]


class _Size(NamedTuple):
    """The number of ops after inlining, and the bytes of function bodies that it copies."""

    ops: int
    inlined_bytes: int


def function_key(proto: FunctionProto | NodeProto) -> FunctionKey:
    """Return the domain, name and overload that identify a function, or the one a node calls."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return normalize_domain(proto.domain), decode_string(name), decode_string(proto.overload)


def all_nodes(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    """Yield these nodes, and those of their bodies at any depth."""
    lists = [nodes]
    for each in lists:
        for node in each:
            yield node
            for proto in node.attribute:
                bodies = [proto.g] if proto.type == AttributeProto.GRAPH else proto.graphs
                lists += [body.node for body in bodies]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """Yield the bodies of a node."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def all_graphs(root: GraphProto) -> Iterator[GraphProto]:
    """Yield a graph, and its bodies at any depth."""
    graphs = [root]
    for graph in graphs:
        yield graph
        graphs += [body for node in graph.node for body in subgraphs(node)]


def check_size(graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """Raise ValueError if inlining would recurse, or pass the limit on ops, depth or bytes."""
    sizes: dict[FunctionKey, _Size] = {}

    def size_of(nodes: Sequence[NodeProto], own: _Size, callers: tuple[FunctionKey, ...]) -> _Size:
        ops, inlined_bytes = own
        for node in all_nodes(nodes):
            ops += 1
            if functions and (key := function_key(node)) in functions:
                if key in callers:
                    raise ValueError(f"function {key[1]} is recursive")
                if len(callers) >= MAX_NESTING:
                    raise ValueError(TOO_DEEP)
                if key not in sizes:
                    body = functions[key]
                    sizes[key] = size_of(body.node, _Size(0, body.ByteSize()), (*callers, key))
                ops += sizes[key].ops
                inlined_bytes += sizes[key].inlined_bytes
            if ops > MAX_OPS:
                raise ValueError(op_limit_message())
        return _Size(ops, inlined_bytes)

    declared = (graph.input, graph.output, graph.initializer, graph.sparse_initializer)
    if (boundary := sum(map(len, declared))) + len(graph.node) > MAX_OPS:
        raise ValueError(op_limit_message())
    if size_of(graph.node, _Size(boundary, 0), ()).inlined_bytes > MAX_EXPANSION_BYTES:
        raise ValueError(TOO_MUCH_INLINED)
