"""Conversion of our types, attributes and ops to and from ONNX's protobuf messages.

Importing this module imports onnx, which takes about a second, so import it where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, RawAttr
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Dim, Shape, Type
from graphscope.ops.schema import schema_of

DTYPE_NAMES = {
    code: "string" if code == TensorProto.STRING else helper.tensor_dtype_to_np_dtype(code).name
    for code in helper.get_all_tensor_dtypes()
}
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}


def decode_string(text: str | bytes) -> str:
    """A protobuf string field as text. protobuf hands over one that is not UTF-8 as bytes."""
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def normalize_domain(domain: str) -> str:
    """A domain as the IR spells it: `ai.onnx` becomes the empty string."""
    return "" if domain == "ai.onnx" else decode_string(domain)


def type_from_proto(proto: TypeProto) -> Type:
    which = proto.WhichOneof("value")
    if which in ("tensor_type", "sparse_tensor_type"):
        tensor = getattr(proto, which)
        dtype = DTYPE_NAMES.get(tensor.elem_type)
        shape = tuple(map(_dim_from_proto, tensor.shape.dim)) if tensor.HasField("shape") else None
        return Type(dtype if which == "tensor_type" else f"sparse({dtype or ''})", shape)
    if which == "map_type":
        inner = type_from_proto(proto.map_type.value_type)
        key = DTYPE_NAMES.get(proto.map_type.key_type)
        return Type(f"map({key or ''},{inner.dtype or ''})", inner.shape)
    if which in ("sequence_type", "optional_type"):
        inner = type_from_proto(getattr(proto, which).elem_type)
        wrapper = "seq" if which == "sequence_type" else "optional"
        return Type(f"{wrapper}({inner.dtype or ''})", inner.shape)
    return Type()


def _dim_from_proto(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None  # some exporters write -1
    return decode_string(dim.dim_param) if dim.dim_param not in ("", "?") else None


def type_to_proto(dtype: str | None, shape: Shape | None) -> TypeProto:
    if not dtype:
        return TypeProto()
    wrapper, _, rest = dtype.partition("(")
    inner = rest[:-1]
    match wrapper:
        case "seq":
            return helper.make_sequence_type_proto(type_to_proto(inner, shape))
        case "optional":
            return helper.make_optional_type_proto(type_to_proto(inner, shape))
        case "sparse":
            return helper.make_sparse_tensor_type_proto(DTYPE_CODES.get(inner, 0), shape)
        case "map":
            key, _, value = inner.partition(",")
            return helper.make_map_type_proto(DTYPE_CODES.get(key, 0), type_to_proto(value, shape))
    return helper.make_tensor_type_proto(DTYPE_CODES[dtype], shape)


def node_to_proto(graph: Graph, op: Op, inputs: Sequence[str], outputs: Sequence[str]) -> NodeProto:
    """Convert an op to a NodeProto, with its attributes but without its bodies."""
    node = NodeProto(op_type=op.kind, name=op.name, input=inputs, output=outputs)
    if op.domain:
        node.domain = op.domain
    if op.attrs:
        schema = schema_of(graph, op)
        declared = schema.attributes if schema else {}
        for name, value in op.attrs.items():
            wanted = int(declared[name].type) if name in declared else None  # type: ignore[call-overload]
            try:
                node.attribute.append(_attr_to_proto(name, value, wanted))
            except (TypeError, ValueError):  # a trace or a plugin can hold what ONNX cannot
                text = f"{op.name} has {name} = {value!r:.60}, which ONNX cannot hold"
                raise GraphscopeError(f"{graph.source.name}: {text}.") from None
    return node


def standalone_node(graph: Graph, op: Op) -> NodeProto:
    """Convert an op to a NodeProto whose inputs are i0, i1, ... and outputs o0, o1, ..."""
    inputs = ["" if value is None else f"i{n}" for n, value in enumerate(op.operands)]
    outputs = ["" if value is None else f"o{n}" for n, value in enumerate(op.outputs)]
    return node_to_proto(graph, op, inputs, outputs)


def opset_protos(graph: Graph) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in graph.model.opsets]


def _attr_to_proto(name: str, value: Any, wanted: int | None) -> AttributeProto:
    """Convert an attribute to an AttributeProto. `wanted` is its type in the schema, if any."""
    if isinstance(value, RawAttr):
        proto: AttributeProto = AttributeProto.FromString(value.data)
        proto.name = name
        return proto
    if isinstance(value, Tensor):
        return helper.make_attribute(name, numpy_helper.from_array(value.array()))
    # A rule may write alpha=1 where the schema wants a float.
    if wanted == AttributeProto.FLOAT and isinstance(value, int):
        value = float(value)
    if wanted == AttributeProto.FLOATS and isinstance(value, tuple):
        value = [float(item) for item in value]
    if isinstance(value, tuple | list) and not value:
        return AttributeProto(name=name, type=wanted or AttributeProto.INTS)  # type: ignore[arg-type]
    return helper.make_attribute(name, value)
