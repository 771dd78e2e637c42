"""Our own ops as ONNX functions, written at the model's opset so that any runtime loads them.

A function is made for each combination of attributes and types that is used, because old opsets
cannot turn an attribute into a constant of an operand's type. Importing this imports onnx.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, TensorProto, helper, numpy_helper

from graphscope.ir.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.names import Namer
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ir.types import numpy_dtype
from graphscope.ops.own import ACTIVATION_PARAMS, FUSED_CONV, MAP, UNMAP
from graphscope.ops.proto import DTYPE_CODES, node_to_proto

FUNCTIONS_IR_VERSION = 8


class Functions:
    """Collects the functions that a model's own-domain ops call."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._made: dict[Hashable, FunctionProto] = {}
        self._names = Namer()
        self._used = False

    def name_for(self, op: Op) -> str:
        """The first variant of a kind takes its name, and later ones are numbered. A layer that
        has no expansion stays a bare node, which only graphscope runs."""
        self._used = True
        if op.kind not in _EXPANSIONS:
            return op.kind
        x = self._graph.value(op.inputs[0])
        rank = None if x.shape is None or "axis" not in op.attrs else len(x.shape)
        given = tuple(value is not None for value in op.inputs)
        key = (op.kind, repr(sorted(op.attrs.items())), x.dtype, rank, given)
        if key not in self._made:
            self._made[key] = _Body(self._graph, op).function(self._names.unique(op.kind))
        return self._made[key].name

    def add_to(self, model: Any) -> None:
        if not self._used:
            return
        model.functions.extend(self._made.values())
        model.ir_version = max(model.ir_version, FUNCTIONS_IR_VERSION)
        if all(entry.domain != OWN_DOMAIN for entry in model.opset_import):
            model.opset_import.append(helper.make_opsetid(OWN_DOMAIN, 1))


class _Body:
    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph, self.op = graph, op
        self.opset = graph.opset() or 0
        self.x = graph.value(op.inputs[0])
        self.dtype = self.x.dtype or "float32"
        self.operands = ["" if value is None else f"x{n}" for n, value in enumerate(op.inputs)]
        self.nodes: list[NodeProto] = []

    def function(self, name: str) -> FunctionProto:
        if len(self.op.outputs) != 1 or self.x.dtype is None:
            raise GraphscopeError(f"{self.op.name} needs one result and an operand of known type.")
        result = _EXPANSIONS[self.op.kind](self, *self.operands)
        formals = [f"x{n}" for n in range(len(self.operands))]
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_function(
            OWN_DOMAIN, name, formals, [result], self.nodes, opsets, list(self.op.attrs)
        )

    def __call__(self, kind: str, *operands: str | float, **attrs: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in operands]
        result = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [result], **attrs))
        return result

    def constant(self, data: Any, dtype: str) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(data, numpy_dtype(dtype))))

    def widened(self, x: str, compute: Callable[[str], str]) -> str:
        """Compute narrow floats in float32, as the fused op does."""
        narrow = self.dtype
        if narrow not in ("float16", "bfloat16"):
            return compute(x)
        self.dtype = "float32"
        y = compute(self("Cast", x, to=TensorProto.FLOAT))
        self.dtype = narrow
        return self("Cast", y, to=DTYPE_CODES[narrow])

    def mean(self, x: str) -> str:
        """Over the axes from `axis` on. Before opset 11 they may not be negative."""
        axis, shape = self.op.attr("axis", -1), self.x.shape
        if axis < 0 and self.opset >= 11:
            axes = list(range(axis, 0))
        elif shape is not None:
            axes = list(range(len(shape))[axis:])
        else:
            raise GraphscopeError(f"{self.op.name} needs an operand of known rank.")
        if self.opset < 18:
            return self("ReduceMean", x, axes=axes)
        return self("ReduceMean", x, self.constant(axes, "int64"))

    def over_root_mean_square(self, x: str) -> str:
        square = self("Add", self.mean(self("Mul", x, x)), self.op.attr("epsilon", 1e-5))
        return self("Div", x, self("Sqrt", square))


def _gelu(f: _Body, x: str) -> str:
    def compute(x: str) -> str:
        if f.op.attr("approximate") == "tanh":
            cubic = f("Add", x, f("Mul", f("Mul", f("Mul", x, x), x), 0.044715))
            gate = f("Tanh", f("Mul", cubic, math.sqrt(2 / math.pi)))
        else:
            gate = f("Erf", f("Div", x, math.sqrt(2)))
        return f("Mul", f("Mul", x, 0.5), f("Add", gate, 1))

    return f.widened(x, compute)


def _hard_swish(f: _Body, x: str) -> str:
    return f("Mul", x, f("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def _layer_norm(f: _Body, x: str, scale: str, bias: str = "") -> str:
    normal = f.widened(x, lambda x: f.over_root_mean_square(f("Sub", x, f.mean(x))))
    scaled = f("Mul", normal, scale)
    return f("Add", scaled, bias) if bias else scaled


def _rms_norm(f: _Body, x: str, scale: str) -> str:
    return f("Mul", f.widened(x, f.over_root_mean_square), scale)


def _fused_conv(f: _Body, *operands: str) -> str:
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


def has_expansion(kind: str) -> bool:
    return kind in _EXPANSIONS


_EXPANSIONS: dict[str, Callable[..., str]] = {
    "Gelu": _gelu,
    "HardSwish": _hard_swish,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    FUSED_CONV: _fused_conv,
    **dict.fromkeys((MAP, UNMAP), lambda f, x: f("Identity", x)),
}
