"""LSTM, GRU and RNN, as cells and as sequences. A cell is a sequence of one step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.formats.openvino.constants import columns, regrouped, reshaped
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import rank, sizes
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape

_GATES = {"LSTM": "iofc", "GRU": "zrh", "RNN": "h"}  # in ONNX's order
_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_DIRECTIONS = "forward reverse backward bidirectional"


def _direction(layer: Layer) -> str:
    return layer.p.choice("direction", _DIRECTIONS, "forward").replace("backward", "reverse")


def _ways(layer: Layer) -> int:
    return 2 if _direction(layer) == "bidirectional" else 1


def _states(kind: str) -> int:
    return 2 if kind == "LSTM" else 1


def _bias_count(layer: Layer, kind: str) -> int:
    """A GRU that is linear before its reset has a bias for that product too."""
    return len(_GATES[kind]) + (kind == "GRU" and layer.p.flag("linear_before_reset"))


def _run(
    layer: Layer,
    kind: str,
    x: Value,
    weights: Sequence[Value | None],
    states: Sequence[Value],
    lengths: Value | None = None,
) -> list[Value]:
    """`x`, the states and the results are laid out as in ONNX; the weights as in OpenVINO."""
    p, net, ways = layer.p, layer.net, _ways(layer)
    w, r, b = (*weights, None)[:3]  # OpenVINO ignores the peepholes of opset 1
    assert w is not None and r is not None
    size, gates = sizes(r.shape)[-1], _GATES[kind]
    order = [("fico" if kind == "LSTM" else gates).index(gate) for gate in gates]

    def arranged(x: Value, shape: list[int], blocks: Sequence[int]) -> Value:
        if lower.size_of(x, 0) != ways * shape[0] * (shape[1:] or [1])[0]:
            raise ValueError(f"weights of shape {format_shape(x.shape)} do not fit {size} cells")
        return regrouped(net, reshaped(net, x, [ways, *shape]), blocks, size)

    w, r = (arranged(each, [len(gates) * size, sizes(each.shape)[-1]], order) for each in (w, r))
    count = _bias_count(layer, kind)
    second = [*[-1] * (2 * len(gates) - count), *range(len(gates), count)]  # ONNX has two biases
    b = b and arranged(b, [count * size], order + second)
    functions = [word.title() for word in p.words("activations")] or _ACTIVATIONS[kind]
    if not {"Relu", "Sigmoid", "Tanh"}.issuperset(functions):
        raise Opaque(f"its activations are {', '.join(functions)}")
    functions = functions[: len(_ACTIVATIONS[kind])]
    return net.ops(
        kind,
        1 + _states(kind),
        *(x, w, r, b, lengths and lower.cast(net, lengths, "int32"), *states),
        hidden_size=size,
        direction=_direction(layer),
        activations=None if functions == _ACTIVATIONS[kind] else functions * ways,
        clip=p.number("clip", 0) or None,
        linear_before_reset=count > len(gates) or None,
    )


def _joined_weights(layer: Layer, kind: str, port: int) -> list[Value | None]:
    """Legacy IR has one blob, in which each row of W is followed by that of R."""
    size, ways = layer.p.whole("hidden_size", sizes(layer.out)[-1]), _ways(layer)
    width = sizes(layer.values[0].shape)[-1]
    both = layer.blob("weights", port, [ways, len(_GATES[kind]) * size, width + size])
    w, r = columns(layer.net, both, 0, width), columns(layer.net, both, width, width + size)
    biases = layer.optional_blob("biases", port + 1, [ways, _bias_count(layer, kind) * size])
    return [w, r, biases]


def cell(layer: Layer, kind: str) -> list[Value]:
    net, count = layer.net, 1 + _states(kind)
    operands = layer.inputs(count, count + 2) if layer.is_legacy else layer.inputs(count + 2, 7)
    weights = _joined_weights(layer, kind, count) if layer.is_legacy else operands[count:]
    x, *states = (net.op("Unsqueeze", each, [0]) for each in operands[:count])
    _, *states = _run(layer, kind, x, weights, states)
    return [net.op("Squeeze", each, [0]) for each in states[: max(1, layer.needed)]]


def sequence(layer: Layer, kind: str) -> list[Value]:
    """OpenVINO puts the batch first. So may ONNX, but ONNX Runtime does not run that."""
    net, count = layer.net, 1 + _states(kind)
    operands = layer.inputs(count + 4, 8)
    x, *states = (net.op("Transpose", each, perm=[1, 0, 2]) for each in operands[:count])
    results = _run(layer, kind, x, operands[count + 1 :], states, operands[count])
    pairs = zip(results[: max(1, layer.needed)], [[2, 1, 0, 3], [1, 0, 2], [1, 0, 2]], strict=False)
    return [net.op("Transpose", y, perm=order) for y, order in pairs]


def legacy_sequence(layer: Layer, kind: str) -> list[Value]:
    """`axis` is that of time. With one direction, nothing has an axis for directions."""
    net, batch_first, count = layer.net, layer.p.whole("axis", 1), _states(kind)
    x, *given = layer.inputs(1, count + 2)
    x = net.op("Transpose", x, perm=[1, 0, 2]) if batch_first else x
    states = [net.op("Unsqueeze", s, [0]) if rank(s) == 2 else s for s in given[:count]]
    weights = _joined_weights(layer, kind, len(layer.values))
    y, *states = _run(layer, kind, x, weights, states, *given[count:])
    y = net.op("Transpose", y, perm=[1, 2, 0, 3] if batch_first else [1, 0, 2, 3])
    pairs = zip([y, *states], layer.node.outputs, strict=False)
    return [net.op("Squeeze", v, [0]) if len(port.shape) < rank(v) else v for v, port in pairs]


def any_sequence(layer: Layer) -> list[Value]:
    """The first `RNN` layer held LSTM cells. The size of its weights tells."""
    size = layer.p.whole("hidden_size", sizes(layer.out)[-1])
    gate = _ways(layer) * size * (sizes(layer.inputs(1, 4)[0].shape)[-1] + size)
    gates = layer.count("weights", len(layer.values)) // gate
    return legacy_sequence(layer, next((k for k in _GATES if len(_GATES[k]) == gates), "LSTM"))


_CELLS: dict[str, Reader] = {f"{kind}Cell": partial(cell, kind=kind) for kind in _GATES}
LEGACY: dict[str, Reader] = {
    **_CELLS,
    **{f"{kind}Sequence": partial(legacy_sequence, kind=kind) for kind in _GATES},
    "RNN": any_sequence,
}
CURRENT: dict[str, Reader] = {
    **_CELLS,
    **{f"{kind}Sequence": partial(sequence, kind=kind) for kind in _GATES},
}
