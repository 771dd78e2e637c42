"""One layer of a prototxt, as the function that reads its type sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.caffe.weights import Sizes, Weights
from graphscope.formats.layered.net import Net, counted
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor


@dataclass
class Layer:
    net: Net
    message: Message
    name: str
    bottoms: list[Value]
    tops: list[str]
    weights: Weights

    @property
    def x(self) -> Value:
        return self.inputs(1)[0]

    def inputs(self, least: int, most: int | None = 0) -> list[Value]:
        return counted(self.bottoms, "bottom", least, most)

    def settings(self, *blocks: str) -> Message:
        """Forks spell some blocks differently: the first of these that is there."""
        return self.message.child(next((b for b in blocks if b in self.message), blocks[0]))

    def tensors(self, *shapes: Sizes) -> list[Tensor]:
        """Its blobs. A named `param` is shared with the first layer that has that name."""
        params = self.message.fields.get("param", ())
        names = [each if isinstance(each, str) else each.text("name", "") for each in params]
        own = partial(self.net.once, object(), lambda: self.weights.of(self.name, shapes))
        return [
            self.net.once(("param", names[n], tuple(shape)), partial(lambda n: own()[n], n))
            if n < len(names) and names[n]
            else own()[n]
            for n, shape in enumerate(shapes)
        ]

    def blobs(self, **shapes: Sizes) -> list[Value]:
        pairs = zip(shapes, self.tensors(*shapes.values()), strict=True)
        return [self.net.once(t, partial(self.net.constant, t, role)) for role, t in pairs]


Reader: TypeAlias = Callable[[Layer], Value | Sequence[Value]]
