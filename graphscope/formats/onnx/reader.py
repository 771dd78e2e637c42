"""Reads an ONNX model as a Graph.

Local functions are inlined here. onnx's own inliner drops a function's default attributes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from graphscope.base.errors import InvariantError
from graphscope.base.limits import MAX_NESTING, MAX_OPS, MAX_RANK, op_limit_message
from graphscope.base.wording import plural
from graphscope.formats.builder import GraphBuilder
from graphscope.formats.onnx import limits
from graphscope.formats.onnx.metadata import read_metadata, read_model_record, read_value_metadata
from graphscope.formats.onnx.tensors import TensorReader
from graphscope.formats.onnx.torch_metadata import MalformedMetadata, read_source_module
from graphscope.ir.graph import Graph, Source
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.metadata import Metadata, merge_metadata
from graphscope.ir.names import Namer
from graphscope.ir.records import (
    CONSTANT,
    INPUT,
    OUTPUT,
    OWN_DOMAIN,
    ROOT,
    Body,
    Op,
    RawAttr,
    Value,
)
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type, rank_only
from graphscope.ops.dialects import DOT_DOMAIN
from graphscope.ops.inference.single_op import InferenceError, check_shape
from graphscope.ops.proto import decode_string, normalize_domain, type_from_proto
from graphscope.ops.signatures import find_signature_error

_Attributes = Mapping[str, AttributeProto]
_Ids = list[int | None]

OLDEST_OPSET = 7
_MAX_DOMAINS = 1000
_NEWEST_VERSION = 2**31 - 1  # onnx looks versions up as 32-bit numbers
_PREFIX_LENGTH = 500  # each op of a function repeats its caller's name
_LITERAL_DTYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}
_LITERAL_ITEMS: dict[type, Any] = {np.float32: int | float, np.int64: int, object: str}


def graph_from_model(model: ModelProto, source: Source, weights: Path | None = None) -> Graph:
    """Convert a parsed model to a Graph. `weights` is a file or folder of external data."""
    return _OnnxReader(model, source, weights).read()


@dataclass
class _Scope:
    """The value names that nodes can see: those of one graph, or of one call of a function."""

    body: int
    outer: _Scope | None = None
    captured: dict[int, None] = field(default_factory=dict)  # shared by the bodies of one op
    arguments: _Attributes = field(default_factory=dict)
    prefix: str = ""
    depth: int = 0
    names: dict[str, int | None] = field(default_factory=dict)
    declared: dict[str, Type] = field(default_factory=dict)
    value_metadata: dict[str, Metadata] = field(default_factory=dict)  # values, by name
    call_metadata: Metadata | None = None  # of the node that calls the function

    def for_body(self, body: int, captured: dict[int, None]) -> _Scope:
        """Return the scope of a nested body, which can see this scope's names."""
        return _Scope(body, self, captured, self.arguments, self.prefix, self.depth + 1)

    def for_call(
        self, function: FunctionProto, name: str, arguments: _Attributes, metadata: Metadata | None
    ) -> _Scope:
        """Return the scope of the function call named `name`, which sees no outer names."""
        bound = {decode_string(each.name): each for each in function.attribute_proto} | dict(
            arguments
        )
        prefix = f"{name[-_PREFIX_LENGTH:]}/"
        return _Scope(self.body, None, {}, bound, prefix, self.depth + 1, call_metadata=metadata)


class _OnnxReader(GraphBuilder):
    """Converts one ModelProto to a Graph, inlining its functions and checking its limits."""

    def __init__(self, model: ModelProto, source: Source, weights: Path | None) -> None:
        super().__init__(source)
        self.model = model
        self.tensors = TensorReader(self.where, source.files[0] if source.files else None, weights)
        self.opsets: dict[str, int] = {}
        for entry in model.opset_import:
            self.set_opset(normalize_domain(entry.domain), entry.version)
        self.functions = {limits.function_key(function): function for function in model.functions}
        try:
            limits.check_size(model.graph, self.functions)
        except ValueError as error:
            raise self.error(str(error)) from None
        # What is passed as a function's attribute can only be counted as it is used.
        self.op_count = self.argument_bytes = 0
        # Derived names must not take one that the model uses further on.
        self.unclaimed = {decode_string(n.name) for n in limits.all_nodes(model.graph.node)} - {""}
        self.namer = Namer(self.unclaimed)
        self.malformed: list[str] = []  # the metadata that could not be read

    def read(self) -> Graph:
        """Convert the model, refuse bad signatures and cycles, and return the graph."""
        if not self.opsets:
            raise self.error("the model names no opset, so it is truncated or very old")
        self.read_graph(self.model.graph, _Scope(ROOT))
        if not self.model.graph.output:
            raise self.error("the model has no outputs")
        self.graph.store.write("model", ROOT, read_model_record(self.model, self.opsets))
        source = self.graph.source
        self.graph.source = replace(source, files=(*source.files, *self.tensors.data_files.paths()))
        for op in self.graph.store.ops.values():
            if op.computes and (fault := find_signature_error(self.graph, op)):
                raise self.error(f"{op.name} ({op.kind}) {fault}")
        try:
            check_acyclic(self.graph)
        except InvariantError as error:
            raise self.error(str(error)) from None
        if self.malformed:
            count = plural(len(self.malformed), "node")
            self.warn(f"ignored malformed or huge metadata on {count}, such as {self.malformed[0]}")
        return self.graph

    def read_graph(self, proto: GraphProto, scope: _Scope) -> None:
        """Convert the main graph or a body: its inputs, initializers, nodes and outputs."""
        body = Body(scope.body, decode_string(proto.name), read_metadata(proto))
        self.graph.store.write("body", scope.body, body)
        for info in (*proto.value_info, *proto.output, *proto.input):
            type_ = scope.declared[decode_string(info.name)] = type_from_proto(info.type)
            if (rank := len(type_.shape or ())) > MAX_RANK:
                raise self.error(f"{info.name!r} has rank {rank:,}, and the limit is {MAX_RANK}")
            try:
                check_shape(type_.shape)
            except InferenceError:  # some exporters write the largest integer for "unknown"
                scope.declared[decode_string(info.name)] = rank_only(type_)
        weights = {}
        for dense in proto.initializer:
            name = decode_string(dense.name)
            weights[name] = self.tensors.read_dense(dense, name)
        for sparse in proto.sparse_initializer:
            name = decode_string(sparse.values.name)
            weights[name] = self.tensors.read_sparse(sparse, name)
        scope.value_metadata = read_value_metadata(proto, weights)
        for name, info in ((decode_string(info.name), info) for info in proto.input):
            # Before IR version 4 every initializer had to be listed as an input.
            if name in weights and self.model.ir_version < 4:
                continue
            attrs = {"default": weights.pop(name)} if name in weights else {}
            if attrs and scope.declared[name].dtype is None:
                scope.declared[name] = attrs["default"].type
            if not name:
                raise self.error("a graph input has no name")
            new_value = self.define(scope, name)
            self.add_own_op(scope, name, INPUT, new_value, attrs, read_metadata(info))
        for name, tensor in weights.items():
            self.add_constant(scope, self.define(scope, name), tensor)
        self.read_nodes(proto.node, scope)
        for name, info in ((decode_string(info.name), info) for info in proto.output):
            value = self.resolve(scope, name, "a graph output")
            if value is None:
                raise self.error("a graph output has no name")
            declared = {k: v for k, v in scope.declared[name]._asdict().items() if v is not None}
            self.add_own_op(scope, name, OUTPUT, value, declared, read_metadata(info))

    def read_nodes(
        self, nodes: Sequence[NodeProto], scope: _Scope, given: Mapping[str, int] | None = None
    ) -> None:
        """Convert the nodes of a graph or function, in whatever order they are listed.

        `given` holds values that exist already: a function's results, made by its caller.
        """
        if scope.depth > MAX_NESTING:
            raise self.error(limits.TOO_DEEP)
        # Every result is defined first, since not every exporter sorts its nodes.
        names = (map(decode_string, node.output) for node in nodes)
        results = [[self.define(scope, n, given) if n else None for n in each] for each in names]
        for node, outputs in zip(nodes, results, strict=True):
            self.read_node(node, scope, outputs)

    def read_node(self, node: NodeProto, scope: _Scope, outputs: _Ids) -> None:
        """Convert one node to a constant, an inlined function, or an op with its bodies."""
        kind, domain = decode_string(node.op_type), normalize_domain(node.domain)
        protos = dict(self.bound_attributes(node, scope))
        metadata = merge_metadata([read_metadata(node), scope.call_metadata])
        if (kind, domain) == (CONSTANT, "") and len(outputs) == 1 and outputs[0] is not None:
            tensor = self.read_literal(protos, decode_string(node.output[0]))
            return self.add_constant(scope, outputs[0], tensor, metadata)
        name = self.choose_name(node, scope)
        inputs = [self.resolve(scope, decode_string(operand), name) for operand in node.input]
        if self.functions and (function := self.functions.get(limits.function_key(node))):
            self.count_op()
            inner = scope.for_call(function, name, protos, metadata)
            return self.inline(function, name, inner, inputs, outputs)
        self.require_opset(domain, kind)
        if domain == DOT_DOMAIN or (domain == OWN_DOMAIN and kind in (INPUT, OUTPUT, CONSTANT)):
            raise self.error(f"{name} has the kind {domain}::{kind}, which is reserved")
        attrs, bodies = {}, []
        captured: dict[int, None] = {}
        for key, proto in sorted(protos.items()):
            if proto.type not in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                attrs[key] = self.read_attribute(proto, name)
                continue
            graphs = {f"{key}[{n}]": g for n, g in enumerate(proto.graphs)} or {key: proto.g}
            for label, body in graphs.items():
                inner = scope.for_body(next(self.ids), captured)
                self.read_graph(body, inner)
                bodies.append((label, inner.body))
        self.count_op()
        fields: dict[str, Any] = {"bodies": tuple(bodies), "captures": tuple(captured)}
        inputs += captured
        fields |= {"body": scope.body, "source_metadata": metadata}
        self.note_module(self.write_op(name, kind, domain, inputs, outputs, attrs, **fields))

    def note_module(self, op: Op) -> None:
        """Give an op the module and line that its metadata has, ignoring what is malformed."""
        try:
            found = read_source_module(op.source_metadata)
        except MalformedMetadata as error:
            found = error.rest
            self.malformed.append(f"{error} of {op.name[:60]!r}")
        if found:
            self.write_fact(op, found)

    def inline(
        self, function: FunctionProto, name: str, scope: _Scope, inputs: _Ids, outputs: _Ids
    ) -> None:
        """Add a function's nodes in place of the call `name`, wired to its inputs and outputs."""
        for entry in function.opset_import:
            if normalize_domain(entry.domain) not in self.opsets:
                self.set_opset(normalize_domain(entry.domain), entry.version)
        actuals = itertools.chain(inputs, itertools.repeat(None))
        scope.names = dict(zip(map(decode_string, function.input), actuals, strict=False))
        if len(outputs) > len(function.output) or len(inputs) > len(function.input):
            raise self.error(f"{name} has more operands or results than function {function.name}")
        formals = map(decode_string, function.output)
        wanted = [(f, v) for f, v in zip(formals, outputs, strict=False) if v is not None]
        given = {formal: value for formal, value in wanted if formal not in scope.names}
        self.read_nodes(function.node, scope, given)
        for formal, value in wanted:
            source = self.resolve(scope, formal, name)
            if source != value:  # an operand handed straight back, or one result returned twice
                self.require_opset("", "Identity")
                self.count_op()
                copy = self.namer.unique(f"{name}/out")
                self.write_op(copy, "Identity", "", [source], [value], {}, body=scope.body)

    def define(self, scope: _Scope, name: str, given: Mapping[str, int] | None = None) -> int:
        """Bind a name in a scope to a new value, or to the one in `given`, and return its id."""
        if name in scope.names:
            raise self.error(f"the value {name!r} is written twice")
        key = given[name] if given and name in given else next(self.ids)
        if key not in self.graph.store.values:
            type_ = scope.declared.get(name, Type())
            metadata = scope.value_metadata.get(name)
            self.write_value(Value(key, scope.prefix + name, *type_, metadata))
        scope.names[name] = key
        return key

    def resolve(self, scope: _Scope, name: str, consumer: str) -> int | None:
        """Return the id of the value with this name, capturing it if it is in an outer scope.

        An empty name is an omitted operand, and gives None. `consumer` is named in errors.
        """
        if not name:
            return None
        if name in scope.names:
            return scope.names[name]
        if scope.outer is None:
            raise self.error(f"{consumer} reads {name!r}, which nothing writes")
        outer = self.resolve(scope.outer, name, consumer)
        if outer is None:
            return None
        scope.captured[outer] = None
        scope.declared[name] = self.graph.value(outer).type
        self.add_own_op(scope, name, INPUT, self.define(scope, name), {"capture": outer}, None)
        return scope.names[name]

    def set_opset(self, domain: str, version: int) -> None:
        """Record a domain's opset version, checking it and the number of domains."""
        if not 0 <= version <= _NEWEST_VERSION:
            raise self.error(f"{version} is no valid opset for {domain or 'ONNX'}")
        self.opsets[domain] = version
        if len(self.opsets) > _MAX_DOMAINS:
            raise self.error(f"it uses more than {_MAX_DOMAINS:,} domains, which is the limit")

    def require_opset(self, domain: str, kind: str) -> None:
        """Make sure that an op's domain has an opset, and that ONNX's own is new enough."""
        if domain:
            self.set_opset(domain, self.opsets.get(domain, 1))
        elif "" not in self.opsets:
            raise self.error(f"the model uses {kind} but names no ONNX opset")
        elif self.opsets[""] < OLDEST_OPSET:
            raise self.error(
                f"opset {self.opsets['']} is older than {OLDEST_OPSET}, the oldest that graphscope "
                "reads; upgrade the model with onnx.version_converter"
            )

    def choose_name(self, node: NodeProto, scope: _Scope) -> str:
        """Return a unique op name: the node's own if possible, or else a derived one."""
        name = decode_string(node.name)
        if not scope.prefix and name in self.unclaimed:
            self.unclaimed.remove(name)
            return name
        if not name and not scope.prefix:
            return self.namer.for_kind(decode_string(node.op_type))
        return self.namer.unique(scope.prefix + (name or decode_string(node.op_type).lower()))

    def bound_attributes(
        self, node: NodeProto, scope: _Scope
    ) -> Iterator[tuple[str, AttributeProto]]:
        """Yield a node's attributes, with references replaced by the calling node's arguments."""
        for proto in node.attribute:
            if not proto.ref_attr_name:
                yield decode_string(proto.name), proto
            elif argument := scope.arguments.get(decode_string(proto.ref_attr_name)):
                self.argument_bytes += argument.ByteSize()
                if self.argument_bytes > limits.MAX_EXPANSION_BYTES:
                    raise self.error(limits.TOO_MUCH_INLINED)
                yield decode_string(proto.name), argument

    def read_attribute(self, proto: AttributeProto, op: str) -> Any:
        """Convert an attribute of the op named `op` to a Python value, or else to raw bytes."""
        match proto.type:
            case AttributeProto.TENSOR:
                return self.tensors.read_dense(proto.t, f"{op}.{decode_string(proto.name)}")
            case AttributeProto.INT | AttributeProto.FLOAT:
                return helper.get_attribute_value(proto)
            case AttributeProto.INTS:
                return tuple(proto.ints)
            case AttributeProto.FLOATS if proto.floats:
                return tuple(proto.floats)
            case AttributeProto.STRING if _is_utf8([proto.s]):
                return proto.s.decode()
            case AttributeProto.STRINGS if proto.strings and _is_utf8(proto.strings):
                return tuple(item.decode() for item in proto.strings)
        if _may_hold_external_data(proto):
            raise self.error(f"the attribute {proto.name!r} of {op} may not hold external data")
        return RawAttr(proto.SerializeToString())

    def read_literal(self, protos: _Attributes, name: str) -> Tensor:
        """Return the tensor that a Constant node's attributes hold."""
        for key, proto in protos.items():
            if key == "value":
                return self.tensors.read_dense(proto.t, name)
            if key == "sparse_value":
                return self.tensors.read_sparse(proto.sparse_tensor, name)
            if dtype := _LITERAL_DTYPES.get(key.removesuffix("s")):
                value = self.read_attribute(proto, name)
                if isinstance(value, RawAttr) and not (proto.s or proto.strings):
                    value = ()
                items = value if isinstance(value, tuple) else (value,)
                if not all(isinstance(item, _LITERAL_ITEMS[dtype]) for item in items):
                    raise self.error(f"the {key} of the constant {name!r} is of the wrong type")
                return Tensor.of(np.array(value, dtype))
        raise self.error(f"the constant {name!r} has no value")

    def add_constant(
        self, scope: _Scope, value: int, tensor: Tensor, metadata: Metadata | None = None
    ) -> None:
        """Add the Constant op that produces `value`, and give that value the tensor's type."""
        declared = self.graph.value(value)
        self.write_value(declared.with_type(*tensor.type))
        self.add_own_op(scope, declared.name, CONSTANT, value, {"value": tensor}, metadata)

    def count_op(self) -> None:
        """Count one more op, and raise once the limit is passed."""
        self.op_count += 1
        if self.op_count > MAX_OPS:
            raise self.error(op_limit_message())

    def add_own_op(
        self, scope: _Scope, name: str, kind: str, value: int, attrs: Any, metadata: Metadata | None
    ) -> None:
        """Add an Input or Constant op that produces `value`, or an Output op that consumes it."""
        self.count_op()
        inputs, outputs = ([value], []) if kind == OUTPUT else ([], [value])
        fields = {"body": scope.body, "source_metadata": metadata}
        self.write_op(name, kind, OWN_DOMAIN, inputs, outputs, attrs, **fields)


def _may_hold_external_data(proto: AttributeProto) -> bool:
    """Whether a runtime that is handed the attribute as it is might open a file for it."""
    sparse = [proto.sparse_tensor, *proto.sparse_tensors]
    tensors = [proto.t, *proto.tensors, *(t for s in sparse for t in (s.values, s.indices))]
    return proto.HasField("g") or bool(proto.graphs) or any(t.external_data for t in tensors)


def _is_utf8(items: Iterable[bytes]) -> bool:
    return all(item.decode(errors="ignore").encode() == item for item in items)
