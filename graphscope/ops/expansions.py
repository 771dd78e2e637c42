"""Our own ops as ONNX functions, written at the model's opset so that any runtime loads them.

A function is made for each combination of attributes and types that is used, because old opsets
cannot turn an attribute into a constant of an operand's type. Importing this imports onnx.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from onnx import FunctionProto, NodeProto, helper

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.names import Namer
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ops.function_body import FunctionBuilder
from graphscope.ops.layers import LAYERS
from graphscope.ops.layers.norms import MVN, NormalizeL2
from graphscope.ops.layers.quantize import FakeQuantize
from graphscope.ops.own import ACTIVATION_PARAMS, FUSED_CONV, MAP, UNMAP
from graphscope.ops.proto import node_to_proto

FUNCTIONS_IR_VERSION = 8


class FunctionLibrary:
    """The ONNX functions that an exported model needs for its `graphscope` ops."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._functions: dict[Hashable, FunctionProto] = {}
        self._names = Namer()
        self._used = False

    def define(self, op: Op) -> str:
        """Define a function for the op unless an equal one exists, and return its name.

        The first variant of a kind takes the kind's name, and later ones are numbered. A layer that
        has no expansion stays a bare node, which only graphscope runs.
        """
        self._used = True
        if op.kind not in _EXPANSIONS:
            return op.kind
        function = FunctionBuilder(self._graph, op).build(_EXPANSIONS[op.kind])
        # The body itself shows which of the operands' types and ranks it depends on.
        given = tuple(value is not None for value in op.inputs)
        dtype = self._graph.value(op.inputs[0]).dtype
        key = (repr(sorted(op.attrs.items())), dtype, given, function.SerializeToString())
        if key not in self._functions:
            function.name = self._names.unique(op.kind)
            self._functions[key] = function
        return self._functions[key].name

    def add_to(self, model: Any) -> None:
        """Add the functions and our domain's opset to a ModelProto, if any op needed them."""
        if not self._used:
            return
        model.functions.extend(self._functions.values())
        model.ir_version = max(model.ir_version, FUNCTIONS_IR_VERSION)
        if all(entry.domain != OWN_DOMAIN for entry in model.opset_import):
            model.opset_import.append(helper.make_opsetid(OWN_DOMAIN, 1))


def _mean_from_axis(f: FunctionBuilder, x: str) -> str:
    """Emit the mean of `x` over the axes from the op's `axis` on."""
    axis = f.op.attr("axis", -1)
    return f.reduce("ReduceMean", x, list(range(axis, 0 if axis < 0 else f.rank())))


def _divide_by_rms(f: FunctionBuilder, x: str) -> str:
    """Emit x / sqrt(mean(x²) + epsilon)."""
    square = f("Add", _mean_from_axis(f, f("Mul", x, x)), f.op.attr("epsilon", 1e-5))
    return f("Div", x, f("Sqrt", square))


def _gelu(f: FunctionBuilder, x: str) -> str:
    """Emit Gelu as standard ops, with Erf or with the tanh approximation."""

    def compute(x: str) -> str:
        if f.op.attr("approximate") == "tanh":
            cubic = f("Add", x, f("Mul", f("Mul", f("Mul", x, x), x), 0.044715))
            gate = f("Tanh", f("Mul", cubic, math.sqrt(2 / math.pi)))
        else:
            gate = f("Erf", f("Div", x, math.sqrt(2)))
        return f("Mul", f("Mul", x, 0.5), f("Add", gate, 1))

    return f.in_float32(x, compute)


def _hard_swish(f: FunctionBuilder, x: str) -> str:
    """Emit HardSwish as x * HardSigmoid(x)."""
    return f("Mul", x, f("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def _layer_norm(f: FunctionBuilder, x: str, scale: str, bias: str = "") -> str:
    """Emit LayerNormalization as standard ops."""
    normal = f.in_float32(x, lambda x: _divide_by_rms(f, f("Sub", x, _mean_from_axis(f, x))))
    scaled = f("Mul", normal, scale)
    return f("Add", scaled, bias) if bias else scaled


def _rms_norm(f: FunctionBuilder, x: str, scale: str) -> str:
    """Emit RMSNormalization as standard ops."""
    return f("Mul", f.in_float32(x, partial(_divide_by_rms, f)), scale)


def _fused_conv(f: FunctionBuilder, *operands: str) -> str:
    """Emit a FusedConv as a Conv followed by its activation."""
    conv = node_to_proto(f.graph, f.op, operands, ["conv"])
    attrs = [each for each in conv.attribute if not each.name.startswith("activation")]
    f.nodes.append(NodeProto(op_type="Conv", input=operands, output=["conv"], attribute=attrs))
    kind = f.op.attrs["activation"]
    params = dict(zip(ACTIVATION_PARAMS[kind], f.op.attr("activation_params", ()), strict=False))
    params = ACTIVATION_PARAMS[kind] | params
    if kind == "HardSwish":
        return _hard_swish(f, "conv")
    if kind == "Clip" and f.opset >= 11:
        return f(kind, "conv", *params.values())
    return f(kind, "conv", **params)


def _expand_layer(expansion: Callable[..., str], f: FunctionBuilder, *operands: str) -> str:
    """Emit a layer's `expansion`, with casts to and from the type that it computes in.

    Like the layer's kernel, it computes in float32 unless the first operand is float64.
    """
    types = [f.graph.value(value).type for value in f.op.inputs if value is not None]
    try:
        layer = LAYERS[f.op.kind].from_attributes(f.op.attrs)
        ((dtype, _),) = layer.infer_types(types, {})
    except ValueError as error:
        raise GraphscopeError(f"{f.op.name}: {error}.") from None
    f.dtype = "float64" if dtype == "float64" else "float32"
    wide = [f.cast(x, t.dtype, f.dtype) for x, t in zip(filter(None, operands), types, strict=True)]
    return f.cast(expansion(f, layer, *wide), f.dtype, str(dtype))


def _normalize_l2(f: FunctionBuilder, layer: NormalizeL2, x: str) -> str:
    """Emit NormalizeL2 as standard ops."""
    total = f.reduce("ReduceSum", f("Mul", x, x), layer.axes)
    if layer.eps_mode == "max":  # Max does not broadcast before opset 8
        total = f("Relu", f("Sub", total, layer.eps))
    return f("Div", x, f("Sqrt", f("Add", total, layer.eps)))


def _mvn(f: FunctionBuilder, layer: MVN, x: str) -> str:
    """Emit mean-variance normalization as standard ops."""
    centred = f("Sub", x, f.reduce("ReduceMean", x, layer.axes))
    if not layer.normalize_variance:
        return centred
    variance = f.reduce("ReduceMean", f("Mul", centred, centred), layer.axes)
    if layer.eps_mode == "inside_sqrt":
        return f("Div", centred, f("Sqrt", f("Add", variance, layer.eps)))
    return f("Div", centred, f("Add", f("Sqrt", variance), layer.eps))


def _fake_quantize(f: FunctionBuilder, layer: FakeQuantize, x: str, *limits: str) -> str:
    """Emit FakeQuantize as standard ops."""
    in_low, in_high, out_low, out_high = limits
    past = f("Greater", x, in_low), f("Greater", x, in_high)
    inside, steps = f("Xor", *past), layer.levels - 1
    span = f.where(inside, f("Sub", in_high, in_low), 1)  # the limits may be equal
    above = f.cast(f("And", *past), "bool", f.dtype)
    share = f("Add", f("Div", f.where(inside, f("Sub", x, in_low), 0), span), above)
    level = f.round(f("Mul", share, steps))
    return f("Add", f("Mul", f("Div", level, steps), f("Sub", out_high, out_low)), out_low)


def has_expansion(kind: str) -> bool:
    """Whether a `graphscope` op of this kind can be exported as a function of standard ops."""
    return kind in _EXPANSIONS


_EXPANSIONS: dict[str, Callable[..., str]] = {
    "Gelu": _gelu,
    "HardSwish": _hard_swish,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "FakeQuantize": partial(_expand_layer, _fake_quantize),
    "MVN": partial(_expand_layer, _mvn),
    "NormalizeL2": partial(_expand_layer, _normalize_l2),
    FUSED_CONV: _fused_conv,
    **dict.fromkeys((MAP, UNMAP), lambda f, x: f("Identity", x)),
}
