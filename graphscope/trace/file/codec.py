"""Records to and from JSON. docs/trace-format.md is the specification."""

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
from graphscope.ir.facts import Affinity, DeviceStage, PerItem, SourceLayer, fact_fields
from graphscope.ir.records import Body, Island, Key, Model, Op, RawAttr, Record, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import is_tensor, numpy_dtype

FORMAT = "graphscope-trace"
VERSION = 1
_MAX_BITS = 1000  # so that it still converts to a float
_FACTS = {
    kind.__name__: (kind, get_type_hints(kind))
    for kind in (Affinity, DeviceStage, DotNode, PerItem, SourceLayer)
}

T = TypeVar("T")
dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Encoder:
    def __init__(self, tensor: Callable[[Tensor], Any]) -> None:
        self._tensor = tensor

    def entry(self, table: str, key: Key, record: Record | None) -> list[Any]:
        return [table, key, None if record is None else self._record(record)]

    def _record(self, record: Record) -> dict[str, Any]:
        match record:
            case Op():
                fields = {
                    "name": record.name,
                    "kind": record.kind,
                    "domain": record.domain,
                    "inputs": record.inputs,
                    "outputs": record.outputs,
                    "attrs": self.fields(record.attrs),
                    "body": record.body,
                    "rank": record.rank,
                    "bodies": record.bodies,
                    "captures": record.captures,
                }
                return {name: value for name, value in fields.items() if value}
            case Value():
                return {"name": record.name, "dtype": record.dtype, "shape": record.shape}
            case Island():
                return {"number": record.number, "parts": record.parts}
            case Body():
                return {"name": record.name}
            case Model():
                return {
                    "opsets": record.opsets,
                    "ir_version": record.ir_version,
                    "metadata": record.metadata,
                }
        return self.fields(record)

    def fields(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._data(value) for name, value in mapping.items()}

    def _data(self, data: Any) -> Any:
        """Tagged where JSON would lose something: 1.0 is not 1, and JSON has no Infinity."""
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


class Decoder:
    """Malformed input raises KeyError, TypeError or ValueError."""

    def __init__(self, tensor: Callable[[Mapping[str, Any]], Tensor]) -> None:
        self._tensor = tensor

    def entry(self, entry: Any) -> tuple[str, Key, Record | None]:
        table, key, fields = entry
        key = (typed(key[0], int), typed(key[1], str)) if table == "fact" else typed(key, int)
        return table, key, None if fields is None else self._record(table, key, typed(fields, dict))

    def _record(self, table: str, key: Any, fields: dict[str, Any]) -> Record:
        name = typed(fields.get("name", ""), str) if table != "fact" else ""
        match table:
            case "op":
                return Op(
                    key,
                    name,
                    typed(fields.get("kind", ""), str),
                    typed(fields.get("domain", ""), str),
                    items(fields.get("inputs", []), int, type(None)),
                    items(fields.get("outputs", []), int, type(None)),
                    self.fields(fields.get("attrs", {})),
                    typed(fields.get("body", 0), int),
                    typed(fields.get("rank", 0), int),
                    _pairs(fields.get("bodies", []), int),
                    items(fields.get("captures", []), int),
                )
            case "value":
                dtype, shape = fields["dtype"], fields["shape"]
                shape = None if shape is None else checked_shape(shape, int, str, type(None))
                return Value(key, name, None if dtype is None else checked_dtype(dtype), shape)
            case "island":
                return Island(key, typed(fields["number"], int), items(fields["parts"], int))
            case "body":
                return Body(key, name)
            case "model":
                version = typed(fields["ir_version"], int)
                return Model(
                    _pairs(fields["opsets"], int), version, _pairs(fields["metadata"], str)
                )
            case "fact":
                return _checked_fact(key[1], self.fields(fields))
        raise ValueError(f"there is no table {table!r}")

    def fields(self, mapping: Any) -> Mapping[str, Any]:
        return MappingProxyType({k: self._data(v) for k, v in typed(mapping, dict).items()})

    def _data(self, data: Any) -> Any:
        match data:
            case list():
                return tuple([self._data(item) for item in data])
            case {"float": text}:
                return float(text)
            case {"tensor": fields}:
                return self._tensor(typed(fields, dict))
            case {"raw": text}:
                return RawAttr(base64.b64decode(text))
            case dict():
                return self.fields(data["map"])
            case int() if data.bit_length() > _MAX_BITS:
                raise ValueError("a number is too large")
        return data


def typed(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is not of type {kind.__name__}")
    return value


def items(value: Any, *kinds: type) -> tuple[Any, ...]:
    if not all(isinstance(item, kinds) for item in typed(value, list)):
        raise TypeError(f"{value!r:.40} holds an item of the wrong type")
    return tuple(value)


def checked_shape(value: Any, *kinds: type) -> tuple[Any, ...]:
    shape = items(value, *kinds)
    sizes = [abs(dim) for dim in shape if isinstance(dim, int) and dim]
    if len(shape) > MAX_RANK or math.prod(sizes).bit_length() > _MAX_BITS:
        raise ValueError("a shape is too large")
    return shape


@lru_cache(maxsize=256)
def checked_dtype(name: str) -> str:
    with suppress(AttributeError, TypeError):
        if not is_tensor(typed(name, str)) or name == "string":
            return name
        if name.isidentifier() and numpy_dtype(name).name == name:
            return name
    raise ValueError(f"{name!r:.40} is not a dtype")


def _checked_fact(name: str, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """A plugin's is taken as it is. Ours loses the fields that a later release may have added."""
    if name not in _FACTS:
        return fields
    kind, hints = _FACTS[name]
    if fields.keys() != hints.keys():
        fields = fact_fields(kind(**{key: fields[key] for key in hints if key in fields}))
    if not all(_fits(fields[key], hint) for key, hint in hints.items()):
        raise TypeError(f"a field of {name} has the wrong type")
    return fields


def _fits(value: Any, hint: Any) -> bool:
    if not isinstance(hint, GenericAlias):
        return isinstance(value, hint)
    if not isinstance(value, tuple):
        return False
    hints = hint.__args__[:1] * len(value) if ... in hint.__args__ else hint.__args__
    return len(hints) == len(value) and all(map(_fits, value, hints))


def _pairs(value: Any, kind: type[T]) -> tuple[tuple[str, T], ...]:
    return tuple((typed(name, str), typed(item, kind)) for name, item in typed(value, list))
