"""Converters for Caffe's LSTM and RNN layers."""

from __future__ import annotations

import numpy as np

from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, static_shape

_MAX_STEPS = 4096  # of all the layers of a net together


def convert_recurrent(layer: CaffeLayer, kind: str) -> list[Value]:
    """Unroll an LSTM or RNN into one ONNX op for each time step, with shared weights.

    One op for all steps would not do, since the second bottom can clear the state at any step.
    """
    p, net = layer.params("recurrent_param"), layer.net
    size, exposed = p.integer("num_output"), p.flag("expose_hidden")
    x, cont, *state = layer.inputs(2, None)
    state_count, sizes = 2 if kind == "LSTM" else 1, static_shape(x.shape)
    if sizes is None or len(state) != state_count * exposed:
        raise Opaque("it has a static input, or its length is unknown")
    if net.unrolled_steps + sizes[0] > _MAX_STEPS:
        raise Opaque(f"a net is unrolled to at most {_MAX_STEPS:,} time steps in all")
    net.unrolled_steps += sizes[0]
    width, gates = lower.numel(x, 2), 4 if kind == "LSTM" else 1
    projection = [] if kind == "LSTM" else [(size, size), [size]]
    rows = gates * size
    w, b, r, *out = layer.tensors((rows, width), [rows], (rows, size), *projection)
    order = [0, 2, 1, 3][:gates]  # Caffe's gates are i, f, o, c, and ONNX's i, o, f, c

    def reorder_gates(tensor: Tensor, role: str, copies: int = 1) -> Value:
        """Add weights as a constant in ONNX's gate order; `copies=2` appends as many zeros."""

        def load() -> Array:
            rows = tensor.array().reshape(gates, size, -1)[order]
            return np.concatenate([rows, np.zeros_like(rows)][:copies]).reshape(shape)

        shape = (1, copies * gates * size, *tensor.shape[1:])
        made = Tensor("float32", shape, load, in_source=tensor.in_source)
        return net.cached((tensor, role), lambda: net.constant(made, role))

    weights = reorder_gates(w, "w"), reorder_gates(r, "r"), reorder_gates(b, "b", copies=2)
    net.reserve_table(size)
    state = state or [net.constant(np.zeros((1, 1, size), np.float32), "zeros")] * state_count
    steps = net.ops("Split", sizes[0], net.op("Reshape", x, [0, 0, -1]), num_outputs=sizes[0])
    flags = net.ops("Split", sizes[0], net.op("Reshape", cont, [0, 0, 1]), num_outputs=sizes[0])
    hidden = []
    for step, flag in zip(steps, flags, strict=True):
        kept = [net.op("Mul", each, flag) for each in state]
        _, *state = net.ops(kind, 1 + state_count, step, *weights, None, *kept, hidden_size=size)
        hidden.append(state[0])
    y = net.op("Concat", *hidden, axis=0)
    if out:
        w_out, b_out = (net.constant(tensor, "out") for tensor in out)
        y = net.op("Tanh", lower.fully_connected(net, y, w_out, b_out, axis=2))
    return [y, *state]


CONVERTERS: dict[str, Converter] = {
    "LSTM": lambda layer: convert_recurrent(layer, "LSTM"),
    "RNN": lambda layer: convert_recurrent(layer, "RNN"),
}
