"""What the ONNX specification says about an op."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ops.dialects import dialect_of, layer_schema
from graphscope.ops.layers import LAYERS

if TYPE_CHECKING:
    from onnx.defs import OpSchema

COMMUTATIVE = frozenset(
    {"Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul"}
    | {"Or", "Sum", "Xor"}
)
_RANDOM = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
    | {"RandomUniformLike"}
)
_IMPLIED_DEFAULTS = {"dilations": 1, "output_padding": 0, "pads": 0, "strides": 1}  # on every axis


def schema_of(graph: Graph, op: Op) -> OpSchema | None:
    """The op's ONNX schema, or None for an unknown op.

    An unknown op is kept, drawn and partitioned, but never rewritten.
    """
    return dialect_of(op).schema(graph, op)


def is_random(graph: Graph, op: Op) -> bool:
    """Whether two runs of the op on the same inputs may differ."""
    if op.qualified_kind == "Dropout" and len(op.inputs) > 2 and op.inputs[2] is not None:
        training = graph.constant(op.inputs[2])
        return training is None or bool(training.array().any())
    return op.qualified_kind in _RANDOM


@cache
def _schemas_by_kind() -> dict[str, list[OpSchema]]:
    """Every version of every schema that onnx has. It is slow to ask, since it copies them all."""
    import onnx.defs

    found: dict[str, list[OpSchema]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        found.setdefault(schema.name, []).append(schema)
    return found


@cache
def standard_kinds() -> frozenset[str]:
    """The op kinds that are written without a domain: ONNX's, and our layers."""
    history = (schema for versions in _schemas_by_kind().values() for schema in versions)
    return frozenset([*(schema.name for schema in history if not schema.domain), *LAYERS])


@cache
def attribute_names(kind: str) -> dict[str, bool]:
    """The attribute names of a kind in any of its versions, each with whether it holds text."""
    versions = [layer_schema(kind)] if kind in LAYERS else _schemas_by_kind().get(kind, [])
    attributes = (each for schema in versions for each in schema.attributes.values())
    return {each.name: "STRING" in str(each.type) for each in attributes}


def effective_attribute(graph: Graph, op: Op, name: str) -> Any:
    """The attribute as written, or else as the specification implies it. None if unknown."""
    from onnx import helper

    if name in op.attrs:
        return op.attrs[name]
    schema = schema_of(graph, op)
    if schema is None or name not in schema.attributes:
        return None
    if name == "kernel_shape" and len(op.inputs) > 1:  # a convolution takes it from its weights
        shape = graph.value(op.inputs[3 if op.kind == "QLinearConv" else 1]).shape
        return shape and shape[2:]
    if name in _IMPLIED_DEFAULTS:
        return _IMPLIED_DEFAULTS[name]
    default = schema.attributes[name].default_value
    value = helper.get_attribute_value(default) if default.type else None
    if isinstance(value, list):
        return tuple(item.decode() if isinstance(item, bytes) else item for item in value)
    return value.decode() if isinstance(value, bytes) else value
