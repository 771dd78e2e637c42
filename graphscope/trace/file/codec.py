"""Records to and from JSON. docs/formats.md is the specification."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import GenericAlias, MappingProxyType
from typing import Any, TypeVar, get_type_hints

from graphscope.base.limits import MAX_RANK
from graphscope.formats.dot.build import DotNode
from graphscope.ir.facts import (
    Affinity,
    DeviceStage,
    KernelCode,
    PerItem,
    SourceLayer,
    SourceModule,
    fact_fields,
)
from graphscope.ir.records import Body, Island, Key, Model, Op, RawAttr, Record, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import is_tensor, numpy_dtype

FORMAT = "graphscope-trace"
VERSION = 1
_MAX_BITS = 1000  # so that it still converts to a float
_FACTS = {
    kind.__name__: (kind, get_type_hints(kind))
    for kind in (Affinity, DeviceStage, DotNode, KernelCode, PerItem, SourceLayer, SourceModule)
}
# Fingerprints hash the JSON, so the order of these is part of the format.
_STORED_FIELDS = {
    Op: "name kind domain inputs outputs attrs body rank bodies captures".split(),
    Value: ["name", "dtype", "shape"],
    Island: ["number", "parts"],
    Body: ["name"],
    Model: ["opsets", "ir_version", "metadata"],
}

T = TypeVar("T")
dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class RecordEncoder:
    """Converts records to JSON data. `tensor` does that for each tensor."""

    def __init__(self, tensor: Callable[[Tensor], Any]) -> None:
        self._tensor = tensor

    def entry(self, table: str, key: Key, record: Record | None) -> list[Any]:
        """Encode one record as [table, key, fields], with no fields if it was removed."""
        return [table, key, None if record is None else self._record(record)]

    def _record(self, record: Any) -> dict[str, Any]:
        """Encode a record's stored fields, leaving out those of an op that are empty."""
        if (names := _STORED_FIELDS.get(type(record))) is None:
            return self.fields(record)  # a fact
        if not isinstance(record, Op):
            return {name: getattr(record, name) for name in names}
        fields = {name: value for name in names if (value := getattr(record, name))}
        if record.attrs:
            fields["attrs"] = self.fields(record.attrs)
        return fields

    def fields(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Encode a mapping, such as an op's attributes or a step's details."""
        return {name: self._data(value) for name, value in mapping.items()}

    def _data(self, data: Any) -> Any:
        """Encode one attribute or detail, tagged where JSON would lose something.

        1.0 is not 1, and JSON has no Infinity.
        """
        if data is None or isinstance(data, int | str):
            return data
        if isinstance(data, tuple):
            return [self._data(item) for item in data]
        if isinstance(data, float):
            return {"float": repr(data)}
        if isinstance(data, Tensor):
            return {"tensor": self._tensor(data)}
        if isinstance(data, RawAttr):
            return {"raw": base64.b64encode(data.data).decode()}
        return {"map": self.fields(data)}


class RecordDecoder:
    """Converts JSON data to records. `tensor` does that for each tensor.

    Malformed input raises KeyError, TypeError or ValueError.
    """

    def __init__(self, tensor: Callable[[Mapping[str, Any]], Tensor]) -> None:
        self._tensor = tensor

    def entry(self, entry: Any) -> tuple[str, Key, Record | None]:
        """Decode a [table, key, fields] entry, whose record is None if it was removed."""
        table, key, fields = entry
        key = (expect(key[0], int), expect(key[1], str)) if table == "fact" else expect(key, int)
        record = None if fields is None else self._record(table, key, expect(fields, dict))
        return table, key, record

    def _record(self, table: str, key: Any, fields: dict[str, Any]) -> Record:
        """Decode the fields of a record of the named table."""
        name = expect(fields.get("name", ""), str) if table != "fact" else ""
        match table:
            case "op":
                return Op(
                    key,
                    name,
                    expect(fields.get("kind", ""), str),
                    expect(fields.get("domain", ""), str),
                    expect_items(fields.get("inputs", []), int, type(None)),
                    expect_items(fields.get("outputs", []), int, type(None)),
                    self.fields(fields.get("attrs", {})),
                    expect(fields.get("body", 0), int),
                    expect(fields.get("rank", 0), int),
                    _pairs(fields.get("bodies", []), int),
                    expect_items(fields.get("captures", []), int),
                )
            case "value":
                dtype, shape = fields["dtype"], fields["shape"]
                shape = None if shape is None else check_shape(shape, int, str, type(None))
                return Value(key, name, None if dtype is None else check_dtype(dtype), shape)
            case "island":
                return Island(
                    key, expect(fields["number"], int), expect_items(fields["parts"], int)
                )
            case "body":
                return Body(key, name)
            case "model":
                opsets, metadata = _pairs(fields["opsets"], int), _pairs(fields["metadata"], str)
                return Model(opsets, expect(fields["ir_version"], int), metadata)
            case "fact":
                return _check_fact(key[1], self.fields(fields))
        raise ValueError(f"there is no table {table!r}")

    def fields(self, mapping: Any) -> Mapping[str, Any]:
        """Decode a mapping, such as an op's attributes or a step's details."""
        return MappingProxyType({k: self._data(v) for k, v in expect(mapping, dict).items()})

    def _data(self, data: Any) -> Any:
        """Decode one attribute or detail, by its tag if it has one."""
        match data:
            case list():
                return tuple([self._data(item) for item in data])
            case {"float": text}:
                return float(text)
            case {"tensor": fields}:
                return self._tensor(expect(fields, dict))
            case {"raw": text}:
                return RawAttr(base64.b64decode(text))
            case dict():
                return self.fields(data["map"])
            case int() if data.bit_length() > _MAX_BITS:
                raise ValueError("a number is too large")
        return data


def expect(value: Any, kind: type[T]) -> T:
    """Return the value, or raise TypeError if it is not of this type."""
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is not of type {kind.__name__}")
    return value


def expect_items(value: Any, *kinds: type) -> tuple[Any, ...]:
    """Return a JSON list as a tuple, or raise TypeError if an item is of none of these types."""
    if not all(isinstance(item, kinds) for item in expect(value, list)):
        raise TypeError(f"{value!r:.40} holds an item of the wrong type")
    return tuple(value)


def check_shape(value: Any, *kinds: type) -> tuple[Any, ...]:
    """Return a JSON list as a shape with dimensions of these types; raise if it is too large."""
    shape = expect_items(value, *kinds)
    sizes = [abs(dim) for dim in shape if isinstance(dim, int) and dim]
    if len(shape) > MAX_RANK or math.prod(sizes).bit_length() > _MAX_BITS:
        raise ValueError("a shape is too large")
    return shape


@lru_cache(maxsize=256)
def check_dtype(name: str) -> str:
    """Return the name, or raise ValueError if it is no dtype."""
    with suppress(AttributeError, TypeError):
        if not is_tensor(expect(name, str)) or name == "string":
            return name
        if name.isidentifier() and numpy_dtype(name).name == name:
            return name
    raise ValueError(f"{name!r:.40} is not a dtype")


def _check_fact(name: str, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Check the field types of a built-in fact, and return its known fields.

    Fields that a later release may have added are dropped. A plugin's fact is taken as it is.
    """
    if name not in _FACTS:
        return fields
    kind, hints = _FACTS[name]
    if fields.keys() != hints.keys():
        fields = fact_fields(kind(**{key: fields[key] for key in hints if key in fields}))
    if not all(_matches_hint(fields[key], hint) for key, hint in hints.items()):
        raise TypeError(f"a field of {name} has the wrong type")
    return fields


def _matches_hint(value: Any, hint: Any) -> bool:
    """Whether a value has the type in a hint, which is a class or a `tuple[...]`."""
    if not isinstance(hint, GenericAlias):
        return isinstance(value, hint)
    if not isinstance(value, tuple):
        return False
    hints = hint.__args__[:1] * len(value) if ... in hint.__args__ else hint.__args__
    return len(hints) == len(value) and all(map(_matches_hint, value, hints))


def _pairs(value: Any, kind: type[T]) -> tuple[tuple[str, T], ...]:
    """Return a JSON list of [name, item] as tuples, or raise TypeError for a wrong type."""
    return tuple((expect(name, str), expect(item, kind)) for name, item in expect(value, list))
