"""The view of one OpenVINO layer that its converter receives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.limits import MAX_RANK
from graphscope.base.wording import plural
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque, check_count
from graphscope.formats.openvino.attributes import XmlAttributes
from graphscope.formats.openvino.document import BinRange, XmlLayer
from graphscope.formats.openvino.rearrange import reshape_lazily
from graphscope.formats.openvino.shapes import known_dims
from graphscope.formats.openvino.weights import BinWeights, dtype_of, element_count
from graphscope.ir.records import Value
from graphscope.ir.types import Array, Shape

Guess: TypeAlias = Callable[[], Sequence[int]]


@dataclass
class OvLayer:
    """A layer's XML, input values and weights, and the builder to add its ops to.

    Without the .bin, inputs such as axes and pads have no data. Converters then guess them from the
    shapes of the ports, so that the model can still be viewed.
    """

    net: NetBuilder
    node: XmlLayer
    values: list[Value]  # of its inputs
    weights: BinWeights
    is_legacy: bool
    precision: str
    used_bin_data: bool = False  # whether its sizes may follow from numbers in the .bin

    @property
    def attrs(self) -> XmlAttributes:
        """The attributes of the layer's <data> element."""
        return self.node.data

    @property
    def opset(self) -> int:
        """The number of the OpenVINO opset that the layer's type is from."""
        number = self.node.header.text("version", "").lower().removeprefix("opset")
        return int(number) if number.isdecimal() else 1

    @property
    def x(self) -> Value:
        """The layer's only input."""
        return self.inputs(1)[0]

    @property
    def out_shape(self) -> Shape:
        """The shape that the layer's first output port declares."""
        return self.node.outputs[0].shape

    @property
    def used_outputs(self) -> int:
        """How many results the converter must give: up to the last that is consumed.

        In legacy IR all count, since an unconsumed one is an output of the model.
        """
        ports = enumerate(self.node.outputs, 1)
        return max((n for n, port in ports if port.is_used or self.is_legacy), default=0)

    def inputs(self, least: int, most: int | None = 0) -> list[Value]:
        """Return the layer's inputs, after checking their number as `check_count` does."""
        return check_count(self.values, "input", least, most)

    def out_dtype(self, n: int = 0) -> str | None:
        """Return the dtype that output port `n` declares, if any."""
        precision = self.node.outputs[n].precision
        return dtype_of(precision or (self.precision if self.is_legacy else ""))

    def dtype_attr(self, attribute: str, default: str | None = None) -> str:
        """Return the dtype that an attribute names, or raise Opaque if it is unknown."""
        if (dtype := dtype_of(written := self.attrs.text(attribute, default))) is None:
            raise Opaque(f"its {attribute} is {written}")
        return dtype

    @cached_property
    def data_input(self) -> Value:
        """The first input of a layer whose other inputs are parameters, such as axes or pads.

        If those have to be guessed, it is tied to the missing weights.
        """
        x = self.inputs(1, None)[0]
        return self.tie_to_missing_weights(x) if self.lacks_data(*range(1, len(self.values))) else x

    def tie_to_missing_weights(self, x: Value) -> Value:
        """Return `x`, made to depend on the missing .bin so that no run computes from a guess."""
        if x.id in self.net.unavailable:
            return x
        tensor = self.weights.file.missing_tensor(self.node.name, x.dtype or "float32", ())
        absent = self.net.constant(tensor)
        self.net.unavailable.add(absent.id)
        return self.net.op("Or" if x.dtype == "bool" else "Add", x, absent)

    def lacks_data(self, *inputs: int) -> bool:
        """Whether any of the inputs at these positions depends on the missing .bin."""
        return any(v.id in self.net.unavailable for n in inputs for v in self.values[n : n + 1])

    def small_input(self, n: int) -> Value:
        """Return input `n`, after checking that it is small enough to be sizes, axes or pads."""
        value = self.inputs(n + 1, None)[n]
        if (count := lower.numel(value, 0) or 0) > max(2 * MAX_RANK, len(self.node.outputs)):
            raise ValueError(f"its input {n} has {count:,} numbers, too many for sizes or axes")
        return value

    def input_array(self, n: int) -> Array | None:
        """Return the data of input `n`, if it follows from constants and the present shapes."""
        data = self.net.known_data(self.small_input(n))
        self.used_bin_data |= data is not None and self.weights.path is not None
        return data

    def input_ints(self, n: int, guess: Guess | None = None) -> list[int]:
        """Return the data of input `n` as integers, for what ONNX takes as an attribute.

        Without the .bin it calls `guess`. It raises Opaque if the data is computed at run time.
        """
        if (data := self.input_array(n)) is not None:
            items = np.nan_to_num(data).ravel().tolist()  # legacy IR keeps sizes as floats
            return [max(-lower.INT64_MAX, min(int(item), lower.INT64_MAX)) for item in items]
        if guess and self.lacks_data(n):
            return list(guess())
        raise Opaque(f"its input {n} is not known before the model runs")

    def input_vector(self, n: int, guess: Guess | None = None) -> list[int] | Value:
        """Return input `n` as a list of integers if it is constant, or else as a 1-D int64 value.

        A computed input stays computed, so that the model's input sizes may change.
        """
        value = self.small_input(n)
        if guess if self.lacks_data(n) else self.net.graph.constant(value):
            return self.input_ints(n, guess)
        self.input_array(n)
        value = lower.cast(self.net, value, "int64")
        return value if len(value.shape or ()) == 1 else self.net.op("Reshape", value, [-1])

    def input_number(self, n: int, guess: float) -> float:
        """Return the data of the scalar input `n`, or `guess` without the .bin."""
        if (data := self.net.known_data(self.small_input(n))) is not None:
            return float(data.item())
        if self.lacks_data(n):
            return guess
        raise Opaque(f"its input {n} is not known before the model runs")

    def wrong_bin_error(self, clause: str) -> GraphscopeError:
        """Return an error that blames the .bin for what `clause` says of this layer."""
        who = f"layer {self.node.name!r} ({self.node.type})"
        return self.weights.wrong_bin_error(f"with the numbers in it, {who} {clause}")

    def bin_constant(
        self, blob: BinRange, shape: tuple[int, ...], role: str, name: str = ""
    ) -> Value:
        """Return the constant for a range of the .bin in this shape, adding it only once."""
        blob = blob._replace(precision=blob.precision or self.precision)

        def make() -> Value:
            value = self.net.constant(self.weights.tensor(self.node.name, blob, shape), role, name)
            if self.weights.path is None and 0 not in shape:
                self.net.unavailable.add(value.id)
            return value

        return self.net.cached((blob, shape), make)

    def blob_size(self, role: str, port: int) -> int:
        """Return the number of elements in the legacy weights that `blob` would find, or 0."""
        if blob := self.node.blobs.get(role):
            return element_count(blob._replace(precision=blob.precision or self.precision))
        return math.prod(known_dims(self.values[port].shape)) if port < len(self.values) else 0

    def blob(self, role: str, port: int, shape: Sequence[int]) -> Value:
        """Return legacy weights in this shape, from the blob `role` or else from input `port`.

        Versions 6 and 7 may give weights as an input.
        """
        if role in self.node.blobs:
            return self.bin_constant(self.node.blobs[role], tuple(shape), role)
        if port >= len(self.values):
            raise ValueError(f"it has no {role}")
        if (count := self.blob_size(role, port)) != math.prod(shape):
            raise ValueError(f"its {role} have {plural(count, 'number')}, not {math.prod(shape)}")
        return reshape_lazily(self.net, self.values[port], shape)

    def optional_blob(self, role: str, port: int, shape: Sequence[int]) -> Value | None:
        """Return legacy weights as `blob` does, or None if the layer has none in this role."""
        return self.blob(role, port, shape) if self.blob_size(role, port) else None


Converter: TypeAlias = Callable[[OvLayer], Value | Sequence[Value]]
