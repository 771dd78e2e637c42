"""RNN, GRU and LSTM. onnx's reference ignores lengths, activations and clipping."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast

_Activation: TypeAlias = Callable[[Array], Array]
_State: TypeAlias = list[Array]  # the hidden state, then an LSTM's cell: each [batch, hidden]

# Each function, with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "affine": (lambda x, a, b: a * x + b, (1, 0)),
    "leakyrelu": (lambda x, a: np.where(x < 0, a * x, x), (0.01,)),
    "thresholdedrelu": (lambda x, a: np.where(x > a, x, 0), (1,)),
    "scaledtanh": (lambda x, a, b: a * np.tanh(b * x), (1, 1)),
    "hardsigmoid": (lambda x, a, b: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, a: np.where(x < 0, a * np.expm1(x), x), (1,)),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
}


@dataclass(frozen=True)
class _RecurrentCell:
    """The recurrent weights, bias and activations of one direction of a layer."""

    index: int
    recurrence: Array  # [hidden, gates * hidden]
    bias: Array  # of the recurrence
    activations: list[_Activation]
    limit: float | None

    def gate(self, activation: int, x: Array) -> Array:
        """Apply the activation with this index to x, once clipped to the cell's limit."""
        clipped = x if self.limit is None else np.clip(x, -self.limit, self.limit)
        return self.activations[activation](clipped)


def _bind_activation(name: str, given: Sequence[Iterator[float]]) -> _Activation:
    """The named activation, with the next alpha and beta from `given` if it takes them."""
    function, defaults = _ACTIVATIONS[name.lower()]
    parameters = [next(values, default) for values, default in zip(given, defaults, strict=False)]
    return lambda x: function(x, *parameters)


def _unroll(
    step: Callable[[_RecurrentCell, Array, _State], _State],
    default_activations: Sequence[str],
    operands: tuple[Array, Array, Array, Array | None, Array | None],
    initial: Sequence[Array | None],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Array, ...]:
    """Run `step` over a sequence in each direction; return every hidden state, then the last state.

    Steps past a sequence's length give zeros. `step` receives its input already multiplied by W and
    biased.
    """
    x, w, r, b, lengths = operands
    data = upcast(x.swapaxes(0, 1) if layout else x)
    (steps, batch, _), (directions, width, hidden) = data.shape, r.shape
    biases = np.zeros((directions, 2 * width), data.dtype) if b is None else upcast(b)
    lengths = (np.full(batch, steps) if lengths is None else lengths)[:, None]
    parameters = [iter(activation_alpha), iter(activation_beta)]
    names = activations or [*default_activations] * directions
    functions = [_bind_activation(name, parameters) for name in names]
    y = np.zeros((steps, directions, batch, hidden), data.dtype)
    states = np.zeros((len(initial), directions, batch, hidden), data.dtype)
    for n, given in enumerate(initial):
        if given is not None:
            states[n] = given.swapaxes(0, 1) if layout else given
    for d in range(directions):
        own = functions[d * len(default_activations) :]
        cell = _RecurrentCell(d, upcast(r[d]).T, biases[d, width:], own, clip)
        projected = data @ upcast(w[d]).T + biases[d, :width]
        state = states[:, d]
        for time in range(steps)[:: -1 if d or direction == "reverse" else 1]:
            np.copyto(state, step(cell, projected[time], list(state)), where=time < lengths)
            np.copyto(y[time, d], state[0], where=time < lengths)
    states = np.where(lengths > 0, states, 0)
    if layout:
        y, states = y.transpose(2, 0, 1, 3), states.swapaxes(1, 2)
    return tuple(result.astype(x.dtype) for result in (y, *states))


@kernel("RNN", since=7)
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    **attributes: Any,
) -> tuple[Array, ...]:
    """A simple recurrent layer: every hidden state, and the last."""

    def step(cell: _RecurrentCell, projected: Array, state: _State) -> _State:
        return [cell.gate(0, projected + state[0] @ cell.recurrence + cell.bias)]

    return _unroll(step, ["Tanh"], (x, w, r, b, lengths), [initial_h], **attributes)


@kernel("GRU", since=7)
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Array, ...]:
    """A gated recurrent layer: every hidden state, and the last."""
    cut = 2 * r.shape[2]  # the update and reset gates come before it

    def step(cell: _RecurrentCell, projected: Array, state: _State) -> _State:
        h, weights, bias = state[0], cell.recurrence[:, cut:], cell.bias[cut:]
        gates = projected[:, :cut] + h @ cell.recurrence[:, :cut] + cell.bias[:cut]
        update, reset = np.split(cell.gate(0, gates), 2, 1)
        past = reset * (h @ weights + bias) if linear_before_reset else (reset * h) @ weights + bias
        return [(1 - update) * cell.gate(1, projected[:, cut:] + past) + update * h]

    return _unroll(step, ["Sigmoid", "Tanh"], (x, w, r, b, lengths), [initial_h], **attributes)


@kernel("LSTM", since=7)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    p: Array | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Array, ...]:
    """An LSTM layer with peepholes `p`: every hidden state, the last, and the last cell state."""

    def step(cell: _RecurrentCell, projected: Array, state: _State) -> _State:
        def gate(index: int, c: Array) -> Array:
            peep = 0 if p is None else upcast(p[cell.index]).reshape(3, -1)[index] * c
            return cell.gate(0, gates[index] + peep)

        h, c = state
        gates = np.split(projected + h @ cell.recurrence + cell.bias, 4, 1)  # in, out, forget, cell
        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * cell.gate(1, gates[3])
        return [gate(1, c) * cell.activations[2](c), c]

    defaults, initial = ["Sigmoid", "Tanh", "Tanh"], [initial_h, initial_c]
    return _unroll(step, defaults, (x, w, r, b, lengths), initial, **attributes)
