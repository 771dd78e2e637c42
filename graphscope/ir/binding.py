"""The sizes that a model's dynamic dimensions are taken to have, wherever one is needed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from graphscope.base.wording import printable
from graphscope.ir.graph import Graph
from graphscope.ir.sizes import Formula, parse_size
from graphscope.ir.types import Dim, Shape, Type, byte_size, format_shape, is_tensor

_GENERATED = re.compile(r"^unk_|_dim[0-9]+$")
LARGER_SIZES = (256, 512)  # to try where the usual ones are too small for a stride or a window
Shapes = Mapping[str, Shape]  # by input name


def declared_input_shapes(graph: Graph) -> dict[str, Shape]:
    """The shape of each tensor input whose rank is known."""
    values = ((op.name, graph.value(op.outputs[0])) for op in graph.inputs())
    return {name: v.shape for name, v in values if v.shape is not None and is_tensor(v.dtype)}


def named_dims(name: str, shape: Shape) -> tuple[int | str, ...]:
    """An input's shape with a name for each dynamic dimension.

    One that has no name of its own, or is called `?`, is `INPUT_dimAXIS`.
    """
    return tuple(
        dim if isinstance(dim, int) or (dim and _is_a_name(dim)) else f"{name}_dim{axis}"
        for axis, dim in enumerate(shape)
    )


def _is_a_name(dim: str) -> bool:
    """Whether a dimension's text is more than an exporter's way to say that it is dynamic."""
    return any(map(str.isalpha, dim)) and dim.lower() not in ("none", "dynamic", "unknown")


def dim_names(shapes: Shapes) -> Iterator[tuple[str, int, int]]:
    """Yield each name that the inputs' dynamic dimensions use, with the axis and the rank."""
    for name, shape in shapes.items():
        for axis, dim in enumerate(named_dims(name, shape)):
            if isinstance(dim, str) and isinstance(size := parse_size(dim), Formula):
                yield from ((each, axis, len(shape)) for each in sorted(size.names))


def resolve_shapes(declared: Shapes, given: Shapes) -> dict[str, Shape]:
    """Turn the `shapes` option, which may name dimensions too, into shapes by input.

    Fixing `batch` in one input fixes it in the others, if it is given only one size.
    """
    names = {name for name, _, _ in dim_names(declared)}
    by_name = {k: s[0] for k, s in given.items() if k in names and k not in declared and s}
    whole = {name: shape for name, shape in given.items() if name not in by_name}
    choices: dict[str, set[Dim]] = {}
    for name, shape in whole.items():
        if len(declared.get(name, ())) == len(shape):
            for old, new in zip(declared.get(name, ()), shape, strict=True):
                if isinstance(old, str):
                    choices.setdefault(old, set()).add(new)
    bound = {old: new.pop() for old, new in choices.items() if len(new) == 1} | by_name

    def bind(dim: Dim, name: int | str) -> Dim:
        if dim in bound or name in bound or isinstance(name, int):
            return bound.get(str(name), bound.get(str(dim), dim))
        size = parse_size(name, lambda n: s if type(s := bound.get(n)) is int else Formula.named(n))
        return dim if size == parse_size(name) else size if isinstance(size, int) else str(size)

    implied = {k: tuple(map(bind, shape, named_dims(k, shape))) for k, shape in declared.items()}
    return {name: shape for name, shape in implied.items() if shape != declared[name]} | whole


@dataclass(frozen=True, eq=False)
class SizeBinding:
    """A size for each dynamic dimension of a model's inputs, by the dimension's name.

    A byte count that rests on it must be shown with it.
    """

    sizes: Mapping[str, int] = field(default_factory=dict)
    letters: Mapping[str, str] = field(default_factory=dict)  # a short form of each name

    @classmethod
    def of(cls, declared: Shapes, *known: Shapes, batch: int = 1, other: int = 0) -> SizeBinding:
        """Bind the dynamic dimensions of these inputs, to their sizes in any `known` shapes.

        Otherwise a batch is 1, an image's sides are 64, which is enough for five halvings, and any
        other dimension is 16. `batch` and `other` replace those.
        """
        uses = list(dim_names(declared))
        batches = {name for name, axis, _ in uses if not axis}
        sizes, letters = dict[str, int](), dict[str, str]()
        for name, axis, rank in uses:
            if name not in sizes:
                sizes[name] = batch if name in batches else other or (64 if rank == 4 else 16)
                letters[name] = _unused_letter(name, axis, rank, set(letters.values()))
        for name, shape in (item for shapes in known for item in shapes.items()):
            if len(declared.get(name, ())) == len(shape):
                pairs = zip(named_dims(name, declared.get(name, ())), shape, strict=True)
                sizes |= {str(d): n for d, n in pairs if d in sizes and isinstance(n, int)}
        return cls(sizes, letters)

    @classmethod
    def default(cls, graph: Graph) -> SizeBinding:
        """The binding of a graph's inputs when nothing is known of them."""
        return cls.of(declared_input_shapes(graph))

    def size_of(self, dim: Dim) -> int | None:
        """A dimension's size; None if it is unknown, or depends on the data."""
        return self._forms_of(dim)[0] if isinstance(dim, str) else dim

    def bytes_of(self, type_: Type) -> int | None:
        """The size of a tensor of this type; None if a dimension of it is unknown."""
        return byte_size(Type(type_.dtype, type_.shape and tuple(map(self.size_of, type_.shape))))

    def short_shape(self, shape: Shape | None) -> Shape | None:
        """The shape with the short names that `short_text` explains."""
        return shape and tuple(self._forms_of(d)[1] if isinstance(d, str) else d for d in shape)

    def shape_text(self, shape: Shape | None) -> str:
        """A shape with short names, safe to print: `B×S×384`."""
        return printable(format_shape(self.short_shape(shape)))

    def short_text(self) -> str:
        """The binding in few cells, for a title: `B=1 S=128`. Empty for a static model."""
        return printable(" ".join(f"{self.letters[k]}={size}" for k, size in self.sizes.items()))

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.sizes.items())

    @cached_property
    def _forms(self) -> dict[str, tuple[int | None, str]]:
        return {name: (size, self.letters[name]) for name, size in self.sizes.items()}

    def _forms_of(self, dim: str) -> tuple[int | None, str]:
        """A dimension's size, if it has one, and its short form."""
        if dim not in self._forms:
            size = parse_size(dim, lambda name: self.sizes.get(name, Formula.named(name)))
            short = parse_size(dim, lambda name: Formula.named(self.letters.get(name, name)))
            self._forms[dim] = size if isinstance(size, int) and size >= 0 else None, str(short)
        return self._forms[dim]


def _unused_letter(name: str, axis: int, rank: int, taken: set[str]) -> str:
    """Choose the short form of a dimension's name: its initial or, failing that, its axis's."""
    is_telling = name.replace(" ", "_").isidentifier() and not _GENERATED.search(name)
    if is_telling and len(name) <= 3 and name not in taken:
        return name
    by_axis = "NCHW"[axis] if rank == 4 or not axis else "D"
    letter = name[0].upper() if is_telling and name[0].isalpha() else by_axis
    return next(
        n for n in (letter, *(f"{letter}{k}" for k in range(2, len(taken) + 3))) if n not in taken
    )
