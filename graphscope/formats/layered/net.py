"""Builds a Graph layer by layer, inferring shapes as it goes, for Caffe and OpenVINO models."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.base.limits import MAX_OPS, MAX_RANK, MAX_TENSOR_BYTES, op_limit_message
from graphscope.base.wording import plural
from graphscope.formats.builder import GraphBuilder
from graphscope.ir.facts import SourceLayer, to_plain_data
from graphscope.ir.graph import Graph, Source
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Model, Op, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Shape, Type, byte_size, format_shape, numpy_dtype
from graphscope.ops.inference.shape_values import is_concrete
from graphscope.ops.inference.symbols import with_labels
from graphscope.ops.inference.whole_graph import TypeInference
from graphscope.ops.own import domain_for

OPSET = 22  # the first whose pools drop a last window that starts in the padding, as Caffe's do
# What senseless numbers in a file lead to.
BAD_LAYER_ERRORS = (ValueError, IndexError, OverflowError, ZeroDivisionError, MemoryError)
# These may be folded without the data of their inputs.
_SHAPE_ONLY_KINDS = ("Shape", "PriorBox", "PriorBoxClustered")
# In all. Otherwise a few bytes of attributes could ask for gigabytes.
_MAX_TABLE_ELEMENTS = 1 << 26
MAX_NAME = 4096  # in characters: a name is repeated in those of all its parts
T = TypeVar("T")
_Inputs: TypeAlias = Sequence[Value | None]
Operand: TypeAlias = Value | float | Sequence[int] | Array | None


class Opaque(Exception):
    """Raised by a converter that cannot express a layer in ONNX ops, with the reason.

    The layer is then kept as one opaque op, which can be viewed but not run.
    """


class NetBuilder(GraphBuilder):
    """Adds the ONNX ops that each source layer is lowered to, and infers their types.

    Each op is made inside `with net.in_layer(...)`, and is named after that layer.
    """

    def __init__(self, source: Source, domain: str, layers: Iterable[str]) -> None:
        """Start an empty graph whose opaque ops will be in `domain`.

        The names in `layers` are reserved, each for the main op of that layer.
        """
        super().__init__(source)
        self._domain = domain
        self.graph.store.write("model", ROOT, Model((("", OPSET),), 10))
        self._walk = TypeInference(self.graph)
        self._unclaimed = set(layers)
        self._names = Namer(self._unclaimed)
        self._inputs: set[str] = set()
        self._cache: dict[Hashable, Any] = {}
        self._layer = SourceLayer("", "")
        self._layer_ops: list[Op] = []  # for this layer
        self._table_elements = 0
        self.unrolled_steps = 0
        self.unavailable: set[int] = set()  # given absent weights, it gains what follows from them

    @contextmanager
    def in_layer(self, name: str, type_: str, place: str = "") -> Iterator[None]:
        """Attribute the ops and errors made inside the `with` block to this source layer.

        A ValueError inside becomes an error that names the file, the `place` and the layer.
        """
        self._layer, self._layer_ops = SourceLayer(name, type_), []
        try:
            if len(name) > MAX_NAME:
                name = brief_error(name, 60)
                raise ValueError(f"its name has over {MAX_NAME:,} characters")
            yield
        except BAD_LAYER_ERRORS as error:
            cause = brief_error(error)
            if type(error) is not ValueError:
                cause = f"its inputs and attributes do not fit each other ({cause})"
            where = f"{self.where}, {place}" if place else self.where
            end = "" if cause.endswith("?") else "."
            raise GraphscopeError(f"{where}: layer {name!r} ({type_}): {cause}{end}") from None

    def lower_layer(
        self,
        convert: Callable[[], Value | Sequence[Value]] | None,
        opaque: Callable[[], Sequence[Value]],
        names: Sequence[str],
        needed: int | None = None,
    ) -> list[Value]:
        """Add the current layer's ops, and return its results renamed to `names`.

        It calls `convert`, and falls back to `opaque` if there is no converter or it raises Opaque.
        Results after the first `needed` may be left out.
        """
        if len(names) > MAX_OPS:
            raise ValueError(op_limit_message())
        start, problems = len(self._layer_ops), len(self._walk.problems)
        try:
            found = convert() if convert else opaque()
        except Opaque as reason:
            self._discard(self._layer_ops[start:])
            del self._layer_ops[start:], self._walk.problems[problems:]
            self._layer = replace(self._layer, note=str(reason))
            found = opaque()
        results = [found] if isinstance(found, Value) else list(found)
        names = names[: max(len(results), len(names) if needed is None else needed)]
        if len(results) < len(names):
            raise ValueError(f"it has {len(names)} outputs, but can give only {len(results)}")
        own = {value for op in self._layer_ops[start:] for value in op.outputs}
        for n, name in enumerate(names):
            if results[n].id not in own:  # so that every layer can be found by its name
                results[n] = self.op("Identity", results[n])
            own.discard(results[n].id)
            results[n] = self.write_value(replace(self.graph.value(results[n]), name=name))
        self._name_ops(results[: len(names)])
        return results[: len(names)]

    def input(self, name: str, type_: Type) -> Value:
        """Add a graph input, and return its value."""
        if name in self._inputs:
            raise ValueError(f"the input {name!r} is declared twice")
        self._inputs.add(name)
        return self._add(INPUT, OWN_DOMAIN, name, (), [type_], {})[0]

    def output(self, name: str, value: Value) -> None:
        """Add a graph output for `value`."""
        self._add(OUTPUT, OWN_DOMAIN, name, [value], (), {})

    def constant(self, data: Tensor | ArrayLike, role: str = "const", name: str = "") -> Value:
        """Add a constant, named `name` or else `<layer>/<role>`, and return its value."""
        tensor = data if isinstance(data, Tensor) else Tensor.of(np.asarray(data))
        name = name or f"{self._layer.name}/{role}"
        return self._add(CONSTANT, OWN_DOMAIN, name, (), [tensor.type], {"value": tensor})[0]

    def op(self, kind: str, *operands: Operand, **attrs: Any) -> Value:
        """Add an op with one result, and return that result.

        A number stands for a constant of the first operand's dtype, a list for int64s, and None for
        an omitted operand or attribute. `kind` is ONNX's, or one of our layers.
        """
        return self.ops(kind, 1, *operands, **attrs)[0]

    def ops(self, kind: str, results: int, *operands: Operand, **attrs: Any) -> list[Value]:
        """Add an op with `results` results, and return them. Operands are as for `op`."""
        dtype = next((each.dtype for each in operands if isinstance(each, Value)), None)
        inputs = [self._as_value(each, dtype or "float32") for each in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        name, domain = f"{self._layer.name}/{kind.lower()}", domain_for(self.graph, kind)
        return self._add(kind, domain, name, inputs, [Type()] * results, attrs)

    def opaque_op(
        self, inputs: Sequence[Value], results: Sequence[Type], attrs: Mapping[str, Any]
    ) -> list[Value]:
        """Add the current layer as one opaque op, whose kind is the layer's type."""
        return self._add(self._layer.type, self._domain, self._layer.name, inputs, results, attrs)

    def reserve_table(self, count: int) -> None:
        """Count `count` elements against the limit on generated constants, or raise ValueError.

        Call it before making a constant whose size comes from attributes, not from weights.
        """
        self._table_elements += max(count, 0)
        if self._table_elements > _MAX_TABLE_ELEMENTS:
            raise ValueError(
                f"its attributes call for a table of {count:,} numbers, and the limit for all such "
                f"tables is {_MAX_TABLE_ELEMENTS:,}"
            )

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` gave for this key, calling it again only if its values were discarded.

        It serves what several layers share, such as weights and their rearrangements.
        """
        if key not in self._cache or not self._is_in_graph(self._cache[key]):
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def known_data(self, value: Value) -> Array | None:
        """Return the data of a constant, or of a small value computed from constants and shapes.

        Returns None for any other value, and for data in a missing weights file.
        """
        if (data := self._walk.data.get(value.id)) is not None:
            return data if is_concrete(data) else None
        try:
            tensor = self.graph.constant(value)
            return None if tensor is None else tensor.array()
        except WeightsError:
            return None

    def first_error(self) -> str | None:
        """Return the first error that shape inference has reported, if any."""
        return self._walk.problems[0][1] if self._walk.problems else None

    def refine_type(self, value: Value, dtype: str | None, shape: Shape | None) -> Value:
        """Fill the gaps in a value's inferred type from a declared one, and return the value."""
        if value.shape is not None:
            pairs = zip(value.shape, shape or (), strict=False)
            merged = tuple(dim if isinstance(dim, int) else stated for dim, stated in pairs)
            shape = merged if shape is not None and len(shape) == len(value.shape) else value.shape
        declared = replace(self.graph.value(value), dtype=value.dtype or dtype, shape=shape)
        if declared.type != value.type:
            check_type(declared.type)
            self.write_value(declared)
            self._walk.types.pop(declared.id, None)
        return declared

    def finish(self) -> Graph:
        """Drop unused constants, record the opsets, and return the graph."""
        if not self.graph.outputs():
            raise self.error("the model has no outputs")
        constants = (op for op in self.graph.members(ROOT) if op.is_a(CONSTANT))
        self._discard([op for op in constants if not self.graph.is_used(op.outputs[0])])
        opsets = {op.domain: 1 for op in self.graph.ops()} | {"": OPSET}
        self.graph.store.write("model", ROOT, Model(tuple(sorted(opsets.items())), 10))
        return self.graph

    def _as_value(self, given: Operand, dtype: str) -> Value | None:
        """Return the value for an operand, adding a constant if it is a number, list or array."""
        if given is None or isinstance(given, Value):
            return given
        if isinstance(given, np.ndarray):
            return self.constant(given)
        is_number = isinstance(given, int | float)
        return self.constant(np.array(given, numpy_dtype(dtype if is_number else "int64")))

    def _add(
        self, kind: str, domain: str, name: str, inputs: _Inputs, types: Sequence[Type], attrs: Any
    ) -> list[Value]:
        """Add an op with results of these types, run inference on it, and return its results."""
        if len(self.graph.store.ops) >= MAX_OPS:
            raise ValueError(op_limit_message().replace("it has", "with it, the model has"))
        values = [self.write_new_value(name, check_type(type_)) for type_ in types]
        given = {key: _normalize_attribute(v) for key, v in attrs.items() if v is not None}
        operands, results = [None if v is None else v.id for v in inputs], [v.id for v in values]
        op = self.write_op(name, kind, domain, operands, results, given)
        self._layer_ops.append(op)
        if kind not in _SHAPE_ONLY_KINDS and not self.unavailable.isdisjoint(operands):
            self.unavailable.update(results)
        if op.computes:
            self._walk.visit(op)
            inferred = {key: check_type(with_labels(self._walk.type_of(key))) for key in results}
            values = [self.write_value(Value(key, name, *t)) for key, t in inferred.items()]
        return values

    def _name_ops(self, results: Sequence[Value]) -> None:
        """Give the current layer's ops unique names and a SourceLayer fact.

        The producer of the layer's first result takes the layer's own name.
        """
        main = self.graph.producer(results[0]).id if results else None
        for op in self._layer_ops:
            if op.computes:
                name = self._layer.name if op.id == main else op.name
                if name == self._layer.name and name in self._unclaimed:
                    self._unclaimed.remove(name)
                else:
                    name = self._names.unique(name)
                self.graph.store.write("op", op.id, replace(op, name=name))
                self.write_fact(op, self._layer)

    def _discard(self, ops: Sequence[Op]) -> None:
        """Remove these ops and their results from the graph."""
        for op in ops:
            self.graph.store.write("op", op.id, None)
            for value in op.outputs:
                self.graph.store.write("value", value or 0, None)

    def _is_in_graph(self, shared: Any) -> bool:
        """Whether every value in a cached item, or list of items, is still in the graph."""
        values = shared if isinstance(shared, list | tuple) else [shared]
        return all(v.id in self.graph.store.values for v in values if isinstance(v, Value))


def check_rank(rank: int) -> int:
    """Return the rank, or raise ValueError if it is over the limit."""
    if rank > MAX_RANK:
        raise ValueError(f"a tensor would have {rank:,} axes, and the limit is {MAX_RANK}")
    return rank


def check_type(type_: Type) -> Type:
    """Return the type, or raise ValueError if no tensor within the limits could have it.

    A dynamic dimension counts as 1. So does 0, as numpy limits the other sizes all the same.
    """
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


def check_count(operands: list[Value], noun: str, least: int, most: int | None) -> list[Value]:
    """Return the operands, or raise ValueError if the layer has too few or too many.

    `most` is None for any number, and 0 for exactly `least`.
    """
    count = len(operands)
    if count < least or (most is not None and count > max(least, most)):
        bound = "" if most == 0 else "at least " if count < least else "at most "
        wanted = least if count < least else max(least, most or 0)
        raise ValueError(f"it takes {bound}{plural(wanted, noun)}, not {count}")
    return operands


def guess_attribute(words: Sequence[str]) -> Any:
    """Parse an untyped attribute of an opaque layer as integers, floats or else strings.

    One word gives a scalar, and several give a tuple.
    """
    truths = {"true": "1", "false": "0"}
    items: Sequence[Any] = words
    for convert in (float, np.int64):
        with suppress(ValueError, OverflowError):
            items = [convert(truths.get(word.lower(), word)) for word in words]
    return items[0] if len(items) == 1 else tuple(items)


def _normalize_attribute(value: Any) -> Any:
    """Convert an attribute to the plain ints, floats and tuples that an op stores.

    Floats are rounded as ONNX holds them, so that an export computes the same.
    """
    if isinstance(value, Tensor):
        return value
    if isinstance(value := to_plain_data(value), tuple):
        return tuple(map(_normalize_attribute, value))
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return float(np.float32(value))
    return int(value) if isinstance(value, bool) else value
