"""The frozen records that a graph is made of. They refer to each other by integer id."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from graphscope.ir.metadata import Metadata
from graphscope.ir.types import Shape, Type

OWN_DOMAIN = "graphscope"
INPUT, OUTPUT, CONSTANT = "Input", "Output", "Constant"
ROOT = 0  # the id of the outermost body, and of the Model record
NO_ATTRS: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class RawAttr:
    """An attribute that no pass reads, such as a type, kept as its serialised ONNX form."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Value:
    """One result of one op. Its dtype and shape are None while unknown."""

    id: int
    name: str
    dtype: str | None = None
    shape: Shape | None = None
    source_metadata: Metadata | None = field(default=None, compare=False, repr=False)

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    def with_type(self, dtype: str | None, shape: Shape | None) -> Value:
        return Value(self.id, self.name, dtype, shape, self.source_metadata)


@dataclass(frozen=True, slots=True)
class Op:
    """One operation. `inputs` and `outputs` are value ids, with None for an omitted one.

    Graph inputs, outputs and constants are ops too, in the `graphscope` domain:
    - Input, with `default` if it is an overridable initializer. In a body, `capture` marks one
      that stands for an outer value.
    - Output, which holds the name that the outside world knows.
    - Constant, with `value`.
    """

    id: int
    name: str
    kind: str
    domain: str = ""
    inputs: tuple[int | None, ...] = ()
    outputs: tuple[int | None, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=lambda: NO_ATTRS)
    body: int = ROOT  # the body that it stands in
    rank: int = 0  # breaks ties in the topological order
    bodies: tuple[tuple[str, int], ...] = ()  # (attribute name, body id) of If, Loop and Scan
    captures: tuple[int, ...] = ()  # the `capture` keys of its last len(captures) inputs
    source_metadata: Metadata | None = field(default=None, compare=False, repr=False)

    def attr(self, name: str, default: Any = None) -> Any:
        return self.attrs.get(name, default)

    @property
    def computes(self) -> bool:
        """Whether the op computes something: false for inputs, outputs and constants."""
        return self.domain != OWN_DOMAIN or self.kind not in (INPUT, OUTPUT, CONSTANT)

    @property
    def operands(self) -> tuple[int | None, ...]:
        """The inputs that ONNX lists: all but the values that its bodies capture."""
        return self.inputs[: -len(self.captures)] if self.captures else self.inputs

    @property
    def captured(self) -> dict[int, int | None]:
        """The outer values that its bodies read, by capture key."""
        return dict(zip(self.captures, self.inputs[len(self.operands) :], strict=True))

    @property
    def qualified_kind(self) -> str:
        """The kind with its domain, as `domain::Kind`, or the bare kind for a standard op."""
        return f"{self.domain}::{self.kind}" if self.domain else self.kind

    def is_a(self, own_kind: str) -> bool:
        """Whether this is the op of that kind in the `graphscope` domain, such as INPUT."""
        return self.kind == own_kind and self.domain == OWN_DOMAIN


@dataclass(frozen=True, slots=True)
class Body:
    """The root graph, or a subgraph of If, Loop or Scan."""

    id: int
    name: str
    source_metadata: Metadata | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Island:
    """The record of one merge of islands. Each part is an op or an earlier island."""

    id: int
    number: int  # what people call it: I13. A merge keeps the number of its larger part.
    parts: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Model:
    """The model-wide settings: opsets, IR version and properties."""

    opsets: tuple[tuple[str, int], ...]
    ir_version: int
    metadata: tuple[tuple[str, str], ...] = ()
    source_metadata: Metadata | None = field(default=None, compare=False, repr=False)


FactKey: TypeAlias = tuple[int, str]  # the op, and the name of the fact's class
Key: TypeAlias = int | FactKey
Record: TypeAlias = Op | Value | Body | Island | Model | Mapping[str, Any]
TABLES = ("model", "body", "value", "op", "island", "fact")


class Change(NamedTuple):
    """One write to one table. None stands for an absent record."""

    table: str
    key: Key
    before: Record | None
    after: Record | None


def created_ops(changes: Iterable[Change]) -> list[Op]:
    """The ops that the changes add to a graph."""
    return [c.after for c in changes if c.before is None and isinstance(c.after, Op)]


def removed_ops(changes: Iterable[Change]) -> list[Op]:
    """The ops that the changes remove from a graph."""
    return [c.before for c in changes if c.after is None and isinstance(c.before, Op)]
