"""Caffe's LSTM and RNN."""

from __future__ import annotations

import numpy as np

from graphscope.formats.caffe.layer import Layer, Reader
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, static_shape

_MAX_STEPS = 4096  # of all the layers of a net together


def recurrent(layer: Layer, kind: str) -> list[Value]:
    """Unrolled, since the second bottom can clear the state at any step. Weights are shared."""
    p, net = layer.settings("recurrent_param"), layer.net
    size, exposed = p.whole("num_output"), p.flag("expose_hidden")
    x, going, *state = layer.inputs(2, None)
    carried, sizes = 2 if kind == "LSTM" else 1, static_shape(x.shape)
    if sizes is None or len(state) != carried * exposed:
        raise Opaque("it has a static input, or its length is unknown")
    if net.unrolled_steps + sizes[0] > _MAX_STEPS:
        raise Opaque(f"a net is unrolled to at most {_MAX_STEPS:,} time steps in all")
    net.unrolled_steps += sizes[0]
    width, gates = lower.size_of(x, 2), 4 if kind == "LSTM" else 1
    projection = [] if kind == "LSTM" else [(size, size), [size]]
    w, b, r, *out = layer.tensors(
        (gates * size, width), [gates * size], (gates * size, size), *projection
    )
    order = [0, 2, 1, 3][:gates]  # Caffe's gates are i, f, o, c, and ONNX's i, o, f, c

    def arranged(tensor: Tensor, role: str, copies: int = 1) -> Value:
        def load() -> Array:
            rows = tensor.array().reshape(gates, size, -1)[order]
            return np.concatenate([rows, np.zeros_like(rows)][:copies]).reshape(shape)

        shape = (1, copies * gates * size, *tensor.shape[1:])
        made = Tensor("float32", shape, load, in_source=tensor.in_source)
        return net.once((tensor, role), lambda: net.constant(made, role))

    weights = arranged(w, "w"), arranged(r, "r"), arranged(b, "b", copies=2)
    net.afford(size)
    state = state or [net.constant(np.zeros((1, 1, size), np.float32), "zeros")] * carried
    steps = net.ops("Split", sizes[0], net.op("Reshape", x, [0, 0, -1]), num_outputs=sizes[0])
    flags = net.ops("Split", sizes[0], net.op("Reshape", going, [0, 0, 1]), num_outputs=sizes[0])
    hidden = []
    for step, flag in zip(steps, flags, strict=True):
        kept = [net.op("Mul", each, flag) for each in state]
        _, *state = net.ops(kind, 1 + carried, step, *weights, None, *kept, hidden_size=size)
        hidden.append(state[0])
    y = net.op("Concat", *hidden, axis=0)
    if out:
        w_out, b_out = (net.constant(tensor, "out") for tensor in out)
        y = net.op("Tanh", lower.fully_connected(net, y, w_out, b_out, axis=2))
    return [y, *state]


READERS: dict[str, Reader] = {
    "LSTM": lambda layer: recurrent(layer, "LSTM"),
    "RNN": lambda layer: recurrent(layer, "RNN"),
}
