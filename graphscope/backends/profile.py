"""Device profiles: a TOML file says which ops a device takes, and a host computes them."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.backends.device import Device, left_to_the_host
from graphscope.backends.hosts import HOSTS, stand_in
from graphscope.formats.layer_types import kind_hint
from graphscope.ir.errors import GraphscopeError, one_line, suggestion
from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.files import decode_text
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import numpy_dtype
from graphscope.ops.own import standard_kind
from graphscope.ops.schema import attribute_names, effective_attribute, standard_kinds
from graphscope.plugin import Backend

_KEYS = {
    "name": (str, "a string"),
    "description": (str, "a string"),
    "runs_on": (str, "a string"),
    "dtypes": (list, "a list of names"),
    "max_island_ops": (int, "a whole number"),
    "precision": (str, "a string"),
    "per_item": (bool, "true or false"),
    "host_ops": (list, "a list of kinds"),
    "hardware": (dict, "a table"),
    "ops": (dict, "a table"),
}


@dataclass(frozen=True)
class Profile:
    name: str
    dtypes: tuple[str, ...] | None
    ops: Mapping[str, Mapping[str, Any]]
    host_kinds: tuple[str, ...] = ()

    def __call__(self, graph: Graph, op: Op) -> Refusal | None:
        if standard_kind(op) in self.host_kinds:
            return left_to_the_host(self.name, op)
        limits = self.ops.get(op.qualified_kind, self.ops.get(standard_kind(op)))
        if limits is None:
            return Refusal("unsupported-op", f"{self.name} has no {standard_kind(op)} kernel")
        # Constant integer operands are settings (axes, shapes), not data on the device.
        values = [graph.value(v) for v in (*op.inputs, *op.outputs) if v is not None]
        data = [v for v in values if not (v.dtype == "int64" and graph.constant(v))]
        for value in data:
            if self.dtypes is not None and value.dtype not in (*self.dtypes, None):
                text = f"{self.name} does not compute in {value.dtype}"
                return Refusal("unsupported-dtype", text, dtype=value.dtype)
        for key, limit in limits.items():
            if key == "max_rank":
                rank = max((len(value.shape or ()) for value in data), default=0)
                if rank > limit:
                    text = f"{self.name} takes {op.kind} up to rank {limit}, not {rank}"
                    return Refusal("unsupported-rank", text, rank=rank)
            elif (setting := effective_attribute(graph, op, key)) is not None:
                if wanted := _violated(limit, setting):
                    shown = list(setting) if isinstance(setting, tuple) else setting
                    text = f"{self.name} takes {op.kind} with {key} {wanted}, not {shown}"
                    return Refusal("unsupported-attribute", text, attribute=key)
        return None


def _violated(limit: Any, setting: Any) -> str | None:
    """What the limit asks for, if the setting does not meet it."""
    items = setting if isinstance(setting, tuple) else (setting,)
    if isinstance(limit, list):
        # An omitted per-axis attribute arrives as its one default for every axis.
        whole = (
            list(items) * (1 if setting is items else len(c)) == c
            for c in limit
            if isinstance(c, list)
        )
        fits = any(whole) or all(_among(item, limit) for item in items)
        return None if fits else " or ".join(map(str, limit))
    numbers = [item for item in items if isinstance(item, int | float)]
    if any(item > limit.get("max", item) for item in numbers):
        return f"at most {limit['max']}"
    if any(item < limit.get("min", item) for item in numbers):
        return f"at least {limit['min']}"
    return None


def _among(item: Any, choices: list[Any]) -> bool:
    if isinstance(item, float):  # ONNX holds float32, and TOML float64
        return any(isinstance(c, int | float) and abs(c - item) <= 1e-6 * abs(c) for c in choices)
    return item in choices


def parse_profile(data: bytes, where: str) -> Backend:
    try:
        table = tomllib.loads(decode_text(data))
        _validate(table)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GraphscopeError(f"{where}: this is not valid TOML ({one_line(error)}).") from None
    except ValueError as error:
        raise GraphscopeError(f"{where}: {error}") from None
    dtypes = tuple(table["dtypes"]) if "dtypes" in table else None
    name, host = table["name"], table.get("runs_on", HOSTS[0].name)
    host_kinds, hardware = tuple(table.get("host_ops", ())), table.get("hardware")
    return Device(
        name=name,
        description=table.get("description", "A device profile."),
        check=Profile(name, dtypes, table["ops"], host_kinds),
        build=stand_in(name, host).build,
        runs_on=host,
        max_island_ops=table.get("max_island_ops"),
        kinds=tuple(table["ops"]),
        host_kinds=host_kinds,
        precision=table.get("precision"),
        per_item=table.get("per_item", False),
        hardware=None if hardware is None else Profile("its hardware", None, hardware),
    )


def _validate(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _KEYS:
            raise ValueError(f"{key!r} is not a profile key; {suggestion(key, _KEYS)}")
        if type(value) is not _KEYS[key][0]:
            raise ValueError(f"{key} must be {_KEYS[key][1]}.")
    if not table.get("name") or "ops" not in table:
        raise ValueError("a profile needs a name and an [ops] table.")
    hosts = [host.name for host in HOSTS]
    if table["name"] in (*hosts, UNSUPPORTED):
        raise ValueError(f"the name {table['name']!r} is taken, so choose another.")
    if (host := table.get("runs_on", hosts[0])) not in hosts:
        raise ValueError(f"runs_on cannot be {host!r}; {suggestion(host, hosts)}")
    if table.get("max_island_ops", 1) < 1:
        raise ValueError("max_island_ops must be at least 1.")
    for dtype in table.get("dtypes", ()):
        if not _is_dtype(dtype):
            raise ValueError(f"{dtype!r} is not a dtype; write float32, int8 and the like.")
    if table.get("precision", "float16") != "float16":
        raise ValueError('precision can only be "float16"; leave it out for float32.')
    for kind, limits in (*table["ops"].items(), *table.get("hardware", {}).items()):
        _validate_op(kind, limits)
    for kind in table.get("host_ops", ()):
        _validate_op(str(kind), {})
        if kind in table["ops"]:
            raise ValueError(f"{kind} cannot be both in host_ops and under [ops].")
    for kind in (kind for kind in table.get("hardware", ()) if kind not in table["ops"]):
        raise ValueError(f"{kind} is under [hardware], so it must be under [ops] too.")


def _is_dtype(name: Any) -> bool:
    try:
        return bool(name == "string" or numpy_dtype(name).name == name)
    except (TypeError, AttributeError, ValueError):
        return False


def _validate_op(kind: str, limits: Any) -> None:
    if not isinstance(limits, dict):
        raise ValueError(f"write `{kind} = {{}}`, with any limits between the braces.")
    if kind.startswith(("ai.onnx::", "::")):
        raise ValueError(f"write {kind!r} as {kind.partition('::')[2]}, with no domain.")
    standard = "::" not in kind
    if standard and kind not in standard_kinds():
        raise ValueError(
            f'{kind!r} is not an op that we know (write another domain\'s as "domain::{kind}"); '
            f"{kind_hint(kind, standard_kinds())}"
        )
    for key, limit in limits.items():
        if key == "max_rank":
            if type(limit) is not int:
                raise ValueError(f"{kind}.max_rank must be a whole number.")
            continue
        if standard and key not in attribute_names(kind):
            hint = suggestion(key, [*sorted(attribute_names(kind)), "max_rank"])
            raise ValueError(f"{kind} has no attribute {key!r}; {hint}")
        is_range = isinstance(limit, dict) and all(
            bound in ("min", "max") and type(number) in (int, float)
            for bound, number in limit.items()
        )
        if not (is_range or isinstance(limit, list)):
            raise ValueError(f"{kind}.{key} must be a list of values or {{ min = …, max = … }}.")
        if is_range and limit.get("min", -math.inf) > limit.get("max", math.inf):
            raise ValueError(f"{kind}.{key} has a min that is above its max.")
        if standard:
            _validate_values(f"{kind}.{key}", limit, attribute_names(kind)[key])


def _validate_values(what: str, limit: list[Any] | dict[str, Any], holds_text: bool) -> None:
    choices = limit.values() if isinstance(limit, dict) else limit
    for item in (each for c in choices for each in (c if isinstance(c, list) else [c])):
        if not isinstance(item, str if holds_text else int | float):
            wanted = "a list of strings" if holds_text else "numbers"
            raise ValueError(f"{what} takes {wanted}, so {item!r} would never match.")
