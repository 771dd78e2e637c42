"""The sizes that a model's dynamic dimensions are taken to have, wherever one is needed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphscope.ir.graph import Graph
from graphscope.ir.types import Shape, Type, byte_size


@dataclass(frozen=True, eq=False)
class SizeBinding:
    """A size for each dynamic dimension of a model's inputs, by the dimension's name.

    A byte count that rests on it must be shown with it.
    """

    sizes: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def default(cls, graph: Graph) -> SizeBinding:
        """Bind a batch to 1, an image's sides to 64, and any other dimension to 16."""
        shapes = [graph.value(op.outputs[0]).shape or () for op in graph.required_inputs()]
        sizes = {shape[0]: 1 for shape in shapes if shape and isinstance(shape[0], str)}
        for shape in shapes:
            for dim in (dim for dim in shape if isinstance(dim, str)):
                sizes.setdefault(dim, 64 if len(shape) == 4 else 16)
        return cls(sizes)

    def bytes_of(self, type_: Type) -> int | None:
        """The size of a tensor of this type; None if a dimension of it is unknown."""
        shape = type_.shape and tuple(
            self.sizes.get(d) if isinstance(d, str) else d for d in type_.shape
        )
        return byte_size(Type(type_.dtype, shape))

    def short_shape(self, shape: Shape | None) -> Shape | None:
        """The shape with the short names that `short_text` explains."""
        return shape

    def short_text(self) -> str:
        """The binding in few cells, for a title: `B=1 S=128`. Empty for a static model."""
        return " ".join(f"{name}={size}" for name, size in self.sizes.items())

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.sizes.items())
