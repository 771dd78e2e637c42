"""Device profiles: a TOML file says which ops a device takes, and a host computes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.backends.device import Device, left_to_the_host
from graphscope.backends.hosts import HOSTS, stand_in
from graphscope.backends.profile_file import read_table
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.own import standard_kind
from graphscope.ops.schema import effective_attribute
from graphscope.plugin import Backend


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
    table = read_table(data, where)
    dtypes = tuple(table["dtypes"]) if "dtypes" in table else None
    name, host = table["name"], table.get("runs_on", HOSTS[0].name)
    host_kinds, hardware = tuple(table.get("host_ops", ())), table.get("hardware")
    return Device(
        name=name,
        description=table.get("description", "A device profile."),
        check=Profile(name, dtypes, table["ops"], host_kinds),
        build=stand_in(name, host, rounds="precision" in table).build,
        runs_on=host,
        max_island_ops=table.get("max_island_ops"),
        kinds=tuple(table["ops"]),
        host_kinds=host_kinds,
        precision=table.get("precision"),
        per_item=table.get("per_item", False),
        hardware=None if hardware is None else Profile("its hardware", None, hardware),
    )
