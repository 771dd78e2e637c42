"""Building a Graph layer by layer, with shapes inferred on the way, for formats other than ONNX."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from graphscope.base.errors import GraphscopeError, WeightsError, one_line
from graphscope.base.limits import MAX_OPS, MAX_RANK, MAX_TENSOR_BYTES, too_many_ops
from graphscope.formats.builder import GraphBuilder
from graphscope.ir.facts import SourceLayer, plain
from graphscope.ir.graph import Graph, Source
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Body, Model, Op, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Shape, Type, byte_size, format_shape, numpy_dtype, plural
from graphscope.ops.inference.shape_values import is_concrete
from graphscope.ops.inference.symbols import labelled
from graphscope.ops.inference.whole_graph import Walk
from graphscope.ops.own import domain_for

OPSET = 22  # the first whose pools drop a last window that starts in the padding, as Caffe's do
# What senseless numbers in a file lead to.
MISFITS = (ValueError, IndexError, OverflowError, ZeroDivisionError, MemoryError)
_SIZES_ONLY = ("Shape", "PriorBox", "PriorBoxClustered")  # they may be folded without their data
# In all. Otherwise a few bytes of attributes could ask for gigabytes.
_MAX_MADE_NUMBERS = 1 << 26
MAX_NAME = 4096  # in characters: a name is repeated in those of all its parts
T = TypeVar("T")
_Inputs: TypeAlias = Sequence[Value | None]
Given: TypeAlias = Value | float | Sequence[int] | Array | None


class Opaque(Exception):
    """A layer that we know, with a setting that we do not. It is kept as an unknown op."""


class Net(GraphBuilder):
    """Each op is made inside `with net.layer(...)`, and is named after that layer."""

    def __init__(self, source: Source, domain: str, layers: Iterable[str]) -> None:
        """`domain` is that of the opaque ops. No other op will take the name of a layer."""
        super().__init__(source)
        self._domain = domain
        self.graph.store.write("body", ROOT, Body(ROOT, source.name))
        self.graph.store.write("model", ROOT, Model((("", OPSET),), 10))
        self._walk = Walk(self.graph)
        self._unclaimed = set(layers)
        self._names = Namer(self._unclaimed)
        self._inputs: set[str] = set()
        self._once: dict[Hashable, Any] = {}
        self._layer = SourceLayer("", "")
        self._made: list[Op] = []  # for this layer
        self._made_numbers = 0
        self.unrolled_steps = 0
        self.lacking: set[int] = set()  # given absent weights, it gains what follows from them

    @contextmanager
    def layer(self, name: str, type_: str, place: str = "") -> Iterator[None]:
        """A ValueError inside becomes an error that names the file, the `place` and the layer."""
        self._layer, self._made = SourceLayer(name, type_), []
        try:
            if len(name) > MAX_NAME:
                name = one_line(name, 60)
                raise ValueError(f"its name has over {MAX_NAME:,} characters")
            yield
        except MISFITS as error:
            cause = one_line(error)
            if type(error) is not ValueError:
                cause = f"its inputs and attributes do not fit each other ({cause})"
            where = f"{self.where}, {place}" if place else self.where
            end = "" if cause.endswith("?") else "."
            raise GraphscopeError(f"{where}: layer {name!r} ({type_}): {cause}{end}") from None

    def lower(
        self,
        read: Callable[[], Value | Sequence[Value]] | None,
        opaque: Callable[[], Sequence[Value]],
        names: Sequence[str],
        needed: int | None = None,
    ) -> list[Value]:
        """The results of this layer, which take these names: from `read`, if it can. It need not
        give more than `needed`."""
        if len(names) > MAX_OPS:
            raise ValueError(too_many_ops())
        start, problems = len(self._made), len(self._walk.problems)
        try:
            found = read() if read else opaque()
        except Opaque as reason:
            self._discard(self._made[start:])
            del self._made[start:], self._walk.problems[problems:]
            self._layer = replace(self._layer, note=str(reason))
            found = opaque()
        results = [found] if isinstance(found, Value) else list(found)
        names = names[: max(len(results), len(names) if needed is None else needed)]
        if len(results) < len(names):
            raise ValueError(f"it has {len(names)} outputs, but can give only {len(results)}")
        own = {value for op in self._made[start:] for value in op.outputs}
        for n, name in enumerate(names):
            if results[n].id not in own:  # so that every layer can be found by its name
                results[n] = self.op("Identity", results[n])
            own.discard(results[n].id)
            results[n] = self.write_value(replace(self.graph.value(results[n]), name=name))
        self._name_ops(results[: len(names)])
        return results[: len(names)]

    def input(self, name: str, type_: Type) -> Value:
        if name in self._inputs:
            raise ValueError(f"the input {name!r} is declared twice")
        self._inputs.add(name)
        return self._add(INPUT, OWN_DOMAIN, name, (), [type_], {})[0]

    def output(self, name: str, value: Value) -> None:
        self._add(OUTPUT, OWN_DOMAIN, name, [value], (), {})

    def constant(self, data: Tensor | ArrayLike, role: str = "const", name: str = "") -> Value:
        tensor = data if isinstance(data, Tensor) else Tensor.of(np.asarray(data))
        name = name or f"{self._layer.name}/{role}"
        return self._add(CONSTANT, OWN_DOMAIN, name, (), [tensor.type], {"value": tensor})[0]

    def op(self, kind: str, *operands: Given, **attrs: Any) -> Value:
        """A number stands for a constant of the first operand's dtype, a list for int64s, and None
        for an omitted operand or attribute. `kind` is ONNX's, or one of our layers."""
        return self.ops(kind, 1, *operands, **attrs)[0]

    def ops(self, kind: str, results: int, *operands: Given, **attrs: Any) -> list[Value]:
        dtype = next((each.dtype for each in operands if isinstance(each, Value)), None)
        inputs = [self._operand(each, dtype or "float32") for each in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        name, domain = f"{self._layer.name}/{kind.lower()}", domain_for(self.graph, kind)
        return self._add(kind, domain, name, inputs, [Type()] * results, attrs)

    def opaque(
        self, inputs: Sequence[Value], results: Sequence[Type], attrs: Mapping[str, Any]
    ) -> list[Value]:
        """This layer as an unknown op, whose kind is the layer's type."""
        return self._add(self._layer.type, self._domain, self._layer.name, inputs, results, attrs)

    def afford(self, count: int) -> None:
        """Call it before making a constant whose size comes from settings, not from weights."""
        self._made_numbers += max(count, 0)
        if self._made_numbers > _MAX_MADE_NUMBERS:
            raise ValueError(
                f"its attributes call for a table of {count:,} numbers, and the limit for all such "
                f"tables is {_MAX_MADE_NUMBERS:,}"
            )

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what several layers share, such as weights and their rearrangements."""
        if key not in self._once or not self._stands(self._once[key]):
            self._once[key] = make()
        found: T = self._once[key]
        return found

    def known(self, value: Value) -> Array | None:
        """The data of a constant, or of a small value that follows from constants and shapes.
        None too if it is in a weights file that is absent."""
        if (data := self._walk.data.get(value.id)) is not None:
            return data if is_concrete(data) else None
        try:
            tensor = self.graph.constant(value)
            return None if tensor is None else tensor.array()
        except WeightsError:
            return None

    def problem(self) -> str | None:
        """Why the first op that does not accept its operands does not."""
        return self._walk.problems[0][1] if self._walk.problems else None

    def declare(self, value: Value, dtype: str | None, shape: Shape | None) -> Value:
        """Fill in what inference could not tell."""
        if value.shape is not None:
            pairs = zip(value.shape, shape or (), strict=False)
            merged = tuple(known if isinstance(known, int) else told for known, told in pairs)
            shape = merged if shape is not None and len(shape) == len(value.shape) else value.shape
        told = replace(self.graph.value(value), dtype=value.dtype or dtype, shape=shape)
        if told.type != value.type:
            check_type(told.type)
            self.write_value(told)
            self._walk.types.pop(told.id, None)
        return told

    def finish(self) -> Graph:
        if not self.graph.outputs():
            raise self.error("the model has no outputs")
        unread = (op for op in self.graph.members(ROOT) if op.is_a(CONSTANT))
        self._discard([op for op in unread if not self.graph.is_used(op.outputs[0])])
        opsets = {op.domain: 1 for op in self.graph.ops()} | {"": OPSET}
        self.graph.store.write("model", ROOT, Model(tuple(sorted(opsets.items())), 10))
        return self.graph

    def _operand(self, given: Given, dtype: str) -> Value | None:
        if given is None or isinstance(given, Value):
            return given
        if isinstance(given, np.ndarray):
            return self.constant(given)
        is_number = isinstance(given, int | float)
        return self.constant(np.array(given, numpy_dtype(dtype if is_number else "int64")))

    def _add(
        self, kind: str, domain: str, name: str, inputs: _Inputs, types: Sequence[Type], attrs: Any
    ) -> list[Value]:
        if len(self.graph.store.ops) >= MAX_OPS:
            raise ValueError(too_many_ops().replace("it has", "with it, the model has"))
        values = [self.write_new_value(name, check_type(type_)) for type_ in types]
        given = {key: _attribute(value) for key, value in attrs.items() if value is not None}
        operands, results = [None if v is None else v.id for v in inputs], [v.id for v in values]
        op = self.write_op(name, kind, domain, operands, results, given)
        self._made.append(op)
        if kind not in _SIZES_ONLY and not self.lacking.isdisjoint(operands):
            self.lacking.update(results)
        if op.computes:
            self._walk.visit(op)
            inferred = {key: check_type(labelled(self._walk.type_of(key))) for key in results}
            values = [self.write_value(Value(key, name, *t)) for key, t in inferred.items()]
        return values

    def _name_ops(self, results: Sequence[Value]) -> None:
        """The op that gives the layer's first result takes its name. Names are unique."""
        main = self.graph.producer(results[0]).id if results else None
        for op in self._made:
            if op.computes:
                name = self._layer.name if op.id == main else op.name
                if name == self._layer.name and name in self._unclaimed:
                    self._unclaimed.remove(name)
                else:
                    name = self._names.unique(name)
                self.graph.store.write("op", op.id, replace(op, name=name))
                self.write_fact(op, self._layer)

    def _discard(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.graph.store.write("op", op.id, None)
            for value in op.outputs:
                self.graph.store.write("value", value or 0, None)

    def _stands(self, shared: Any) -> bool:
        values = shared if isinstance(shared, list | tuple) else [shared]
        return all(v.id in self.graph.store.values for v in values if isinstance(v, Value))


def check_rank(rank: int) -> int:
    if rank > MAX_RANK:
        raise ValueError(f"a tensor would have {rank:,} axes, and the limit is {MAX_RANK}")
    return rank


def check_type(type_: Type) -> Type:
    """An unknown size counts as 1. So does 0, as numpy limits the other sizes all the same."""
    check_rank(len(type_.shape or ()))
    sizes = [size for size in type_.shape or () if isinstance(size, int) and size]
    if min(sizes, default=1) < 0:
        raise ValueError(f"a tensor would have the negative size {format_shape(type_.shape)}")
    if (byte_size(Type(type_.dtype or "uint8", (math.prod(sizes),))) or 0) > MAX_TENSOR_BYTES:
        raise ValueError(
            f"a tensor of shape {format_shape(type_.shape)} is over the limit of "
            f"{MAX_TENSOR_BYTES >> 30} GiB"
        )
    return type_


def counted(operands: list[Value], noun: str, least: int, most: int | None) -> list[Value]:
    """A layer's operands, if they are as many as it takes. `most` is None for any number,
    and 0 for exactly `least`."""
    count = len(operands)
    if count < least or (most is not None and count > max(least, most)):
        bound = "" if most == 0 else "at least " if count < least else "at most "
        wanted = least if count < least else max(least, most or 0)
        raise ValueError(f"it takes {bound}{plural(wanted, noun)}, not {count}")
    return operands


def guessed_setting(words: Sequence[str]) -> Any:
    """An opaque layer's setting, whose type nothing states. Several words make a tuple."""
    truths = {"true": "1", "false": "0"}
    items: Sequence[Any] = words
    for convert in (float, np.int64):
        with suppress(ValueError, OverflowError):
            items = [convert(truths.get(word.lower(), word)) for word in words]
    return items[0] if len(items) == 1 else tuple(items)


def _attribute(value: Any) -> Any:
    """Floats are rounded as ONNX holds them, so that an export computes the same."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value := plain(value), tuple):
        return tuple(map(_attribute, value))
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return float(np.float32(value))
    return int(value) if isinstance(value, bool) else value
