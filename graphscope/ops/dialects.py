"""A dialect for each op domain: how its ops are checked, inferred, run and shown."""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ops.layers import LAYERS
from graphscope.ops.layers.base import ATTRIBUTE_TYPES, LayerOp
from graphscope.ops.own import standard_counterpart

if TYPE_CHECKING:
    from onnx.defs import OpSchema

DOT_DOMAIN, FX_DOMAIN = "dot", "torch.fx"
# Attributes of the ops that are read from DOT.
EDGE_LABELS = "edge_labels"  # one for each operand
LOOPS_TO = "loops_to"  # on the op that a cut edge leaves: the kinds of the ops that it goes to


class Dialect:
    """How the ops of one domain are checked, inferred, run and shown.

    This base class serves any domain that has no subclass: a vendor's, or Caffe's or OpenVINO's
    layers. Such an op has a schema only if onnx registers one. Without it, the op is opaque.
    """

    is_standard = False  # its kinds are those of the ONNX specification
    is_drawing = False  # its ops mean nothing, so they can be viewed but not compiled
    view_only_origin = ""  # where its ops come from, if that is why they cannot be run
    shows_domain = True  # beside an op's kind
    names_ops_by_kind = False  # as in `add_3`, so that a box need not show both
    uses_numpy_kernels = False  # `ops.kernels` holds its kernels, by kind
    hidden_attributes: tuple[str, ...] = ()  # which are shown in some other way

    def schema(self, graph: Graph, op: Op) -> OpSchema | None:
        """The ONNX schema that the op must follow, or None for an opaque op."""
        version = graph.opset(op.domain)
        return None if version is None else find_schema(op.domain, op.kind, version)

    def layer_class(self, op: Op) -> type[LayerOp] | None:
        """The class that infers and runs the op, if ONNX has nothing like it."""
        return None

    def for_inference(self, op: Op, schema: OpSchema) -> Op:
        """The op as onnx's shape inference must see it."""
        return op

    def edge_labels(self, op: Op) -> tuple[str, ...]:
        """A label for each operand, or none at all."""
        return ()

    def names_results(self, op: Op) -> bool:
        """Whether the op's results are shown under their own names, and not the op's."""
        return False


class _OnnxDialect(Dialect):
    """The standard ONNX ops."""

    is_standard, shows_domain, uses_numpy_kernels = True, False, True


class _GraphscopeDialect(Dialect):
    """Our own ops: layers that ONNX lacks, and ops that are modelled on a standard one."""

    uses_numpy_kernels = True

    def schema(self, graph: Graph, op: Op) -> OpSchema | None:
        if standard := standard_counterpart(op):
            return find_schema("", *standard)
        return layer_schema(op.kind) if op.kind in LAYERS else None

    def layer_class(self, op: Op) -> type[LayerOp] | None:
        return LAYERS.get(op.kind)

    def for_inference(self, op: Op, schema: OpSchema) -> Op:
        attrs = {name: value for name, value in op.attrs.items() if name in schema.attributes}
        return dataclasses.replace(op, kind=schema.name, domain="", attrs=attrs)


class _DotDialect(Dialect):
    """The nodes of a DOT file."""

    is_drawing, shows_domain, hidden_attributes = True, False, (EDGE_LABELS, LOOPS_TO)
    view_only_origin = "DOT, which is only a drawing"

    def edge_labels(self, op: Op) -> tuple[str, ...]:
        labels: tuple[str, ...] = op.attr(EDGE_LABELS, ())
        return labels

    def names_results(self, op: Op) -> bool:
        return len(op.outputs) > 1 or "kernel" in op.attrs  # G-API's ops have the latter


class _FxDialect(Dialect):
    """The nodes of PyTorch's graphs, whose kinds are names such as `aten.add.Tensor`."""

    shows_domain, view_only_origin = False, "PyTorch, whose ops are only shown here"
    names_ops_by_kind = True


_DIALECTS = {
    "": _OnnxDialect(),
    OWN_DOMAIN: _GraphscopeDialect(),
    DOT_DOMAIN: _DotDialect(),
    FX_DOMAIN: _FxDialect(),
}
_OTHER = Dialect()


def dialect_of(op: Op) -> Dialect:
    return _DIALECTS.get(op.domain, _OTHER)


def is_drawing(graph: Graph) -> bool:
    """Whether the graph was read from DOT, and so is no model."""
    return graph.opset(DOT_DOMAIN) is not None


def require_model(graph: Graph) -> None:
    """Raise GraphscopeError if the graph has ops from DOT or PyTorch, which cannot be run."""
    origins = (dialect_of(op).view_only_origin for op in graph.store.ops.values())
    if origin := next(filter(None, origins), None):
        text = f"this graph comes from {origin}, so it cannot be compiled, run or saved as ONNX"
        raise GraphscopeError(f"{graph.source.name}: {text}.")


@cache
def find_schema(domain: str, kind: str, version: int) -> OpSchema | None:
    """onnx's schema for an op at an opset version, or None if it has none."""
    import onnx.defs

    try:
        return onnx.defs.get_schema(kind, version, domain)
    except onnx.defs.SchemaError:
        return None


@cache
def layer_schema(kind: str) -> OpSchema:
    """Build an ONNX schema for a layer, of its attributes only: it checks its own operands."""
    from onnx import AttributeProto, helper
    from onnx.defs import OpSchema

    attributes = []
    for field in dataclasses.fields(LAYERS[kind]):
        type_ = ATTRIBUTE_TYPES[str(field.type)][0]
        if field.default is dataclasses.MISSING:
            attributes.append(OpSchema.Attribute(field.name, getattr(OpSchema.AttrType, type_)))
        else:
            value = float(field.default) if type_ == "FLOAT" else field.default
            default = helper.make_attribute(field.name, value, None, getattr(AttributeProto, type_))
            attributes.append(OpSchema.Attribute(field.name, default))
    return OpSchema(kind, OWN_DOMAIN, 1, attributes=attributes)
