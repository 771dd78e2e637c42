"""Checks that an op matches its schema, which passes and kernels take for granted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, RawAttr
from graphscope.ir.tensor import Tensor
from graphscope.ops.dialects import dialect_of
from graphscope.ops.own import ACTIVATION_PARAMS, FUSED_CONV
from graphscope.ops.schema import schema_of

if TYPE_CHECKING:
    from onnx.defs import OpSchema

_ELEMENT_TYPES: dict[str, Any] = {"INT": int, "FLOAT": int | float, "STRING": str, "TENSOR": Tensor}
_FUSED_ATTRIBUTES = {"activation": "STRING", "activation_params": "FLOATS"}


class _Arity(NamedTuple):
    """How many operands or results an op takes, and which of them are required."""

    min_count: int
    max_count: int
    names: list[str | None]  # None if it may be omitted; the last stands for any after it


class _SchemaSignature(NamedTuple):
    """The parts of an ONNX schema that an op is checked against."""

    operands: _Arity
    results: _Arity
    attribute_types: dict[str, str]
    required: list[str]


# A layer checks its own operands and attributes, with better messages.
_AT_LEAST_ONE = _Arity(1, 64, ["data", None])
_LAYER_SIGNATURE = _SchemaSignature(_AT_LEAST_ONE, _AT_LEAST_ONE, {}, [])


def find_signature_error(graph: Graph, op: Op) -> str | None:
    """How the op violates its schema, as a clause to follow its name, or None.

    An attribute that the schema lacks is allowed, since runtimes add their own.
    """
    schema = schema_of(graph, op)
    if schema is None:
        return None
    signature = _LAYER_SIGNATURE if dialect_of(op).layer_class(op) else _signature_of(schema)
    for what, arity, values in (
        ("operand", signature.operands, op.operands),
        ("result", signature.results, op.outputs),
    ):
        if error := _find_arity_error(what, arity, values):
            return error
    bodies = dict(op.bodies)
    for name in signature.required:
        if name not in op.attrs and name not in bodies:
            return f"lacks the attribute {name}"
    for name in bodies:
        if signature.attribute_types.get(name) != "GRAPH":
            return f"takes no body as {name}"
    extra_types = _FUSED_ATTRIBUTES if op.is_a(FUSED_CONV) else {}
    for name, value in op.attrs.items():
        wanted = signature.attribute_types.get(name, extra_types.get(name))
        if wanted and not _is_of_type(value, wanted):
            return f"needs its attribute {name} to be of type {wanted}"
    if op.is_a(FUSED_CONV) and op.attr("activation") not in ACTIVATION_PARAMS:
        return f"needs one of these as its activation: {', '.join(ACTIVATION_PARAMS)}"
    return None


def _find_arity_error(what: str, arity: _Arity, values: Sequence[int | None]) -> str | None:
    """Say if there are too few or too many `values`, or a required one is omitted."""
    if len(values) < arity.min_count:
        return f"has too few {what}s: {len(values)}, not {arity.min_count}"
    if len(values) > arity.max_count:
        return f"has too many {what}s: {len(values):,}, not {arity.max_count}"
    for n, value in enumerate(values):
        if value is None and (name := arity.names[min(n, len(arity.names) - 1)]):
            return f"omits its {what} {name}"
    return None


def _is_of_type(value: Any, wanted: str) -> bool:
    """Whether an attribute's value has the ONNX attribute type `wanted`, such as INTS."""
    if isinstance(value, RawAttr):
        from onnx import AttributeProto

        given = AttributeProto.AttributeType.Name(AttributeProto.FromString(value.data).type)
        return given == wanted and wanted != "STRING"  # a raw one is not UTF-8
    item = _ELEMENT_TYPES.get(wanted.removesuffix("S"), ())
    if wanted.endswith("S"):
        return isinstance(value, tuple) and all(isinstance(each, item) for each in value)
    return isinstance(value, item)


@cache
def _signature_of(schema: OpSchema) -> _SchemaSignature:
    def names(formals: Sequence[OpSchema.FormalParameter]) -> list[str | None]:
        return [None if each.option == each.option.Optional else each.name for each in formals]

    # Any result of several may go unnamed, if nobody reads it.
    results: list[str | None] = names(schema.outputs) if schema.max_output == 1 else [None]
    return _SchemaSignature(
        _Arity(schema.min_input, schema.max_input, names(schema.inputs)),
        _Arity(schema.min_output, schema.max_output, results),
        {name: str(each.type).rpartition(".")[2] for name, each in schema.attributes.items()},
        [name for name, each in schema.attributes.items() if each.required],
    )
