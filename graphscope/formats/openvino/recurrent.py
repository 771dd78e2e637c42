"""Converters for OpenVINO's LSTM, GRU and RNN cells and sequences."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.rearrange import gather_blocks, reshape_lazily, slice_last_axis
from graphscope.formats.openvino.shapes import known_dims, rank
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape

_GATES = {"LSTM": "iofc", "GRU": "zrh", "RNN": "h"}  # in ONNX's order
_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_DIRECTIONS = "forward reverse backward bidirectional"


def _direction(layer: OvLayer) -> str:
    """Return the layer's direction as ONNX spells it."""
    return layer.attrs.choice("direction", _DIRECTIONS, "forward").replace("backward", "reverse")


def _direction_count(layer: OvLayer) -> int:
    return 2 if _direction(layer) == "bidirectional" else 1


def _hidden_size(layer: OvLayer) -> int:
    return layer.attrs.integer("hidden_size", known_dims(layer.out_shape)[-1])


def _state_count(kind: str) -> int:
    """Return the number of state tensors: hidden and cell for an LSTM, or else only hidden."""
    return 2 if kind == "LSTM" else 1


def _bias_count(layer: OvLayer, kind: str) -> int:
    """Return the number of bias vectors that the layer has for each direction.

    A GRU that is linear before its reset has a bias for that product too.
    """
    return len(_GATES[kind]) + (kind == "GRU" and layer.attrs.flag("linear_before_reset"))


def _add_recurrent_op(
    layer: OvLayer,
    kind: str,
    x: Value,
    weights: Sequence[Value | None],
    states: Sequence[Value],
    lengths: Value | None = None,
) -> list[Value]:
    """Add the ONNX LSTM, GRU or RNN op, and return its output sequence and final states.

    `x`, the states and the results are laid out as in ONNX; the weights as in OpenVINO.
    """
    p, net, dirs = layer.attrs, layer.net, _direction_count(layer)
    w, r, b = (*weights, None)[:3]  # OpenVINO ignores the peepholes of opset 1
    assert w is not None and r is not None
    size, gates = known_dims(r.shape)[-1], _GATES[kind]
    order = [("fico" if kind == "LSTM" else gates).index(gate) for gate in gates]

    def reorder_gates(x: Value, shape: list[int], blocks: Sequence[int]) -> Value:
        if lower.numel(x, 0) != dirs * shape[0] * (shape[1:] or [1])[0]:
            raise ValueError(f"weights of shape {format_shape(x.shape)} do not fit {size} cells")
        return gather_blocks(net, reshape_lazily(net, x, [dirs, *shape]), blocks, size)

    rows = len(gates) * size
    w, r = (reorder_gates(each, [rows, known_dims(each.shape)[-1]], order) for each in (w, r))
    count = _bias_count(layer, kind)
    second = [*[-1] * (2 * len(gates) - count), *range(len(gates), count)]  # ONNX has two biases
    b = b and reorder_gates(b, [count * size], order + second)
    functions = [word.title() for word in p.words("activations")] or _ACTIVATIONS[kind]
    if not {"Relu", "Sigmoid", "Tanh"}.issuperset(functions):
        raise Opaque(f"its activations are {', '.join(functions)}")
    functions = functions[: len(_ACTIVATIONS[kind])]
    return net.ops(
        kind,
        1 + _state_count(kind),
        *(x, w, r, b, lengths and lower.cast(net, lengths, "int32"), *states),
        hidden_size=size,
        direction=_direction(layer),
        activations=None if functions == _ACTIVATIONS[kind] else functions * dirs,
        clip=p.number("clip", 0) or None,
        linear_before_reset=count > len(gates) or None,
    )


def _split_legacy_weights(layer: OvLayer, kind: str, port: int) -> list[Value | None]:
    """Return W, R and the biases of a legacy recurrent layer.

    Legacy IR has one blob, in which each row of W is followed by that of R.
    """
    size, dirs = _hidden_size(layer), _direction_count(layer)
    width = known_dims(layer.values[0].shape)[-1]
    both = layer.blob("weights", port, [dirs, len(_GATES[kind]) * size, width + size])
    w = slice_last_axis(layer.net, both, 0, width)
    r = slice_last_axis(layer.net, both, width, width + size)
    biases = layer.optional_blob("biases", port + 1, [dirs, _bias_count(layer, kind) * size])
    return [w, r, biases]


def convert_cell(layer: OvLayer, kind: str) -> list[Value]:
    """Convert a recurrent cell, as a sequence of one step."""
    net, count = layer.net, 1 + _state_count(kind)
    operands = layer.inputs(count, count + 2) if layer.is_legacy else layer.inputs(count + 2, 7)
    weights = _split_legacy_weights(layer, kind, count) if layer.is_legacy else operands[count:]
    x, *states = (net.op("Unsqueeze", each, [0]) for each in operands[:count])
    _, *states = _add_recurrent_op(layer, kind, x, weights, states)
    return [net.op("Squeeze", each, [0]) for each in states[: max(1, layer.used_outputs)]]


def convert_sequence(layer: OvLayer, kind: str) -> list[Value]:
    """Convert a recurrent sequence, transposing to put time first and back again.

    OpenVINO puts the batch first. So may ONNX, but ONNX Runtime does not run that.
    """
    net, count = layer.net, 1 + _state_count(kind)
    operands = layer.inputs(count + 4, 8)
    x, *states = (net.op("Transpose", each, perm=[1, 0, 2]) for each in operands[:count])
    results = _add_recurrent_op(layer, kind, x, operands[count + 1 :], states, operands[count])
    orders = [[2, 1, 0, 3], [1, 0, 2], [1, 0, 2]]
    pairs = zip(results[: max(1, layer.used_outputs)], orders, strict=False)
    return [net.op("Transpose", y, perm=order) for y, order in pairs]


def convert_legacy_sequence(layer: OvLayer, kind: str) -> list[Value]:
    """Convert a legacy recurrent sequence.

    `axis` is that of time. With one direction, nothing has an axis for directions.
    """
    net, batch_first, count = layer.net, layer.attrs.integer("axis", 1), _state_count(kind)
    x, *given = layer.inputs(1, count + 2)
    x = net.op("Transpose", x, perm=[1, 0, 2]) if batch_first else x
    states = [net.op("Unsqueeze", s, [0]) if rank(s) == 2 else s for s in given[:count]]
    weights = _split_legacy_weights(layer, kind, len(layer.values))
    y, *states = _add_recurrent_op(layer, kind, x, weights, states, *given[count:])
    y = net.op("Transpose", y, perm=[1, 2, 0, 3] if batch_first else [1, 0, 2, 3])
    pairs = zip([y, *states], layer.node.outputs, strict=False)
    return [net.op("Squeeze", v, [0]) if len(port.shape) < rank(v) else v for v, port in pairs]


def convert_legacy_rnn(layer: OvLayer) -> list[Value]:
    """Convert the legacy `RNN` layer, telling its kind of cell from the size of its weights.

    In the first versions it held LSTM cells.
    """
    size = _hidden_size(layer)
    gate = _direction_count(layer) * size * (known_dims(layer.inputs(1, 4)[0].shape)[-1] + size)
    gates = layer.blob_size("weights", len(layer.values)) // gate
    kind = next((each for each in _GATES if len(_GATES[each]) == gates), "LSTM")
    return convert_legacy_sequence(layer, kind)


_CELLS: dict[str, Converter] = {f"{kind}Cell": partial(convert_cell, kind=kind) for kind in _GATES}
LEGACY: dict[str, Converter] = {
    **_CELLS,
    **{f"{kind}Sequence": partial(convert_legacy_sequence, kind=kind) for kind in _GATES},
    "RNN": convert_legacy_rnn,
}
CURRENT: dict[str, Converter] = {
    **_CELLS,
    **{f"{kind}Sequence": partial(convert_sequence, kind=kind) for kind in _GATES},
}
