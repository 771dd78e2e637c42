"""One layer of an IR, as the function that reads its type sees it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.limits import MAX_RANK
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque, counted
from graphscope.formats.openvino.constants import reshaped
from graphscope.formats.openvino.document import Blob, Node
from graphscope.formats.openvino.settings import Settings
from graphscope.formats.openvino.shapes import sizes
from graphscope.formats.openvino.weights import Weights, count_of, dtype_of
from graphscope.ir.records import Value
from graphscope.ir.types import Array, Shape, plural

Guess: TypeAlias = Callable[[], Sequence[int]]


@dataclass
class Layer:
    net: Net
    node: Node
    values: list[Value]  # of its inputs
    weights: Weights
    is_legacy: bool
    precision: str
    consulted: bool = False  # whether its sizes may follow from numbers in the .bin

    @property
    def p(self) -> Settings:
        return self.node.data

    @property
    def opset(self) -> int:
        number = self.node.header.text("version", "").lower().removeprefix("opset")
        return int(number) if number.isdecimal() else 1

    @property
    def x(self) -> Value:
        return self.inputs(1)[0]

    @property
    def out(self) -> Shape:
        """The sizes that its first output port states."""
        return self.node.outputs[0].shape

    @property
    def needed(self) -> int:
        """How many results it must give. In legacy IR, an unread one is an output of the model."""
        ports = enumerate(self.node.outputs, 1)
        return max((n for n, port in ports if port.is_read or self.is_legacy), default=0)

    def inputs(self, least: int, most: int | None = 0) -> list[Value]:
        return counted(self.values, "input", least, most)

    def out_dtype(self, n: int = 0) -> str | None:
        precision = self.node.outputs[n].precision
        return dtype_of(precision or (self.precision if self.is_legacy else ""))

    def dtype(self, attribute: str, default: str | None = None) -> str:
        if (dtype := dtype_of(written := self.p.text(attribute, default))) is None:
            raise Opaque(f"its {attribute} is {written}")
        return dtype

    @cached_property
    def data(self) -> Value:
        """The first input, where the others are settings. Without the .bin, those are guessed."""
        x = self.inputs(1, None)[0]
        return self.tied(x) if self.lacks(*range(1, len(self.values))) else x

    def tied(self, x: Value) -> Value:
        """Made to depend on the absent weights, so that nothing is computed from a guess."""
        if x.id in self.net.lacking:
            return x
        absent = self.net.constant(
            self.weights.file.absent(self.node.name, x.dtype or "float32", ())
        )
        self.net.lacking.add(absent.id)
        return self.net.op("Or" if x.dtype == "bool" else "Add", x, absent)

    def lacks(self, *inputs: int) -> bool:
        """Whether any of these inputs follows from weights that are absent."""
        return any(v.id in self.net.lacking for n in inputs for v in self.values[n : n + 1])

    def setting(self, n: int) -> Value:
        """An input that holds a few numbers for each axis or result, such as sizes or pads."""
        value = self.inputs(n + 1, None)[n]
        if (count := lower.size_of(value, 0) or 0) > max(2 * MAX_RANK, len(self.node.outputs)):
            raise ValueError(
                f"its input {n} has {count:,} numbers, too many for sizes, axes or pads"
            )
        return value

    def array(self, n: int) -> Array | None:
        """An input's data, if it follows from constants and the present shapes."""
        data = self.net.known(self.setting(n))
        self.consulted |= data is not None and self.weights.path is not None
        return data

    def ints(self, n: int, guess: Guess | None = None) -> list[int]:
        """An input that ONNX takes as an attribute. `guess` goes by the ports."""
        if (data := self.array(n)) is not None:
            items = np.nan_to_num(data).ravel().tolist()  # legacy IR keeps sizes as floats
            return [max(-lower.LAST, min(int(item), lower.LAST)) for item in items]
        if guess and self.lacks(n):
            return list(guess())
        raise Opaque(f"its input {n} is not known before the model runs")

    def vector(self, n: int, guess: Guess | None = None) -> list[int] | Value:
        """An input as int64s on one axis. It stays computed if it is, so that sizes may change."""
        value = self.setting(n)
        if guess if self.lacks(n) else self.net.graph.constant(value):
            return self.ints(n, guess)
        self.array(n)
        value = lower.cast(self.net, value, "int64")
        return value if len(value.shape or ()) == 1 else self.net.op("Reshape", value, [-1])

    def number(self, n: int, guess: float) -> float:
        if (data := self.net.known(self.setting(n))) is not None:
            return float(data.item())
        if self.lacks(n):
            return guess
        raise Opaque(f"its input {n} is not known before the model runs")

    def misfit(self, clause: str) -> GraphscopeError:
        who = f"layer {self.node.name!r} ({self.node.type})"
        return self.weights.misfit(f"with the numbers in it, {who} {clause}")

    def stored(self, blob: Blob, shape: tuple[int, ...], role: str, name: str = "") -> Value:
        """The one constant for this range of the .bin, in this shape."""
        blob = blob._replace(precision=blob.precision or self.precision)

        def make() -> Value:
            value = self.net.constant(self.weights.tensor(self.node.name, blob, shape), role, name)
            if self.weights.path is None and 0 not in shape:
                self.net.lacking.add(value.id)
            return value

        return self.net.once((blob, shape), make)

    def count(self, role: str, port: int) -> int:
        """How many numbers `blob` would find."""
        if blob := self.node.blobs.get(role):
            return count_of(blob._replace(precision=blob.precision or self.precision))
        return math.prod(sizes(self.values[port].shape)) if port < len(self.values) else 0

    def blob(self, role: str, port: int, shape: Sequence[int]) -> Value:
        """Legacy weights, which versions 6 and 7 may give as an input."""
        if role in self.node.blobs:
            return self.stored(self.node.blobs[role], tuple(shape), role)
        if port >= len(self.values):
            raise ValueError(f"it has no {role}")
        if (count := self.count(role, port)) != math.prod(shape):
            raise ValueError(f"its {role} have {plural(count, 'number')}, not {math.prod(shape)}")
        return reshaped(self.net, self.values[port], shape)

    def optional_blob(self, role: str, port: int, shape: Sequence[int]) -> Value | None:
        return self.blob(role, port, shape) if self.count(role, port) else None


Reader: TypeAlias = Callable[[Layer], Value | Sequence[Value]]
