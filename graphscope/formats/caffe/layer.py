"""The view of one Caffe layer that its converter receives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.caffe.weights import BlobShape, CaffeWeights
from graphscope.formats.layered.net import NetBuilder, check_count
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor


@dataclass
class CaffeLayer:
    """A layer's prototxt block, input values and weights, and the builder to add its ops to."""

    net: NetBuilder
    message: Message
    name: str
    bottoms: list[Value]
    tops: list[str]
    weights: CaffeWeights

    @property
    def x(self) -> Value:
        """The layer's only input."""
        return self.inputs(1)[0]

    def inputs(self, least: int, most: int | None = 0) -> list[Value]:
        """Return the layer's inputs, after checking their number as `check_count` does."""
        return check_count(self.bottoms, "bottom", least, most)

    def params(self, *blocks: str) -> Message:
        """Return the first of these parameter blocks that the layer has, or an empty block.

        Forks of Caffe spell some blocks differently.
        """
        return self.message.child(next((b for b in blocks if b in self.message), blocks[0]))

    def tensors(self, *shapes: BlobShape) -> list[Tensor]:
        """Return the layer's weight blobs, which must have these shapes.

        A named `param` is shared with the first layer that has that name.
        """
        params = self.message.fields.get("param", ())
        names = [each if isinstance(each, str) else each.text("name", "") for each in params]
        own = partial(self.net.cached, object(), lambda: self.weights.get_blobs(self.name, shapes))
        return [
            self.net.cached(("param", names[n], tuple(shape)), partial(lambda n: own()[n], n))
            if n < len(names) and names[n]
            else own()[n]
            for n, shape in enumerate(shapes)
        ]

    def blobs(self, **shapes: BlobShape) -> list[Value]:
        """Add the layer's weight blobs as constants, each named after its keyword."""
        pairs = zip(shapes, self.tensors(*shapes.values()), strict=True)
        return [self.net.cached(t, partial(self.net.constant, t, role)) for role, t in pairs]


Converter: TypeAlias = Callable[[CaffeLayer], Value | Sequence[Value]]
