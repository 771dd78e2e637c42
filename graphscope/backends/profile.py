"""Device profiles: a TOML file says which ops a device takes, and a host computes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.backends.device import Device, host_op_refusal
from graphscope.backends.hosts import HOSTS, modelled_device
from graphscope.backends.profile_file import read_profile_table
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.own import MAP, standard_kind
from graphscope.ops.schema import effective_attribute
from graphscope.plugin import Backend


@dataclass(frozen=True)
class ProfileCheck:
    """A device profile's limits on ops, callable as a backend's `check`."""

    name: str
    dtypes: tuple[str, ...] | None
    ops: Mapping[str, Mapping[str, Any]]
    host_kinds: tuple[str, ...] = ()

    def __call__(self, graph: Graph, op: Op) -> Refusal | None:
        """Return why the profile rules an op out, or None if it allows it."""
        if standard_kind(op) in self.host_kinds:
            return host_op_refusal(self.name, op)
        limits = self.ops.get(op.qualified_kind, self.ops.get(standard_kind(op)))
        if limits is None:
            return Refusal("unsupported-op", f"{self.name} has no {standard_kind(op)} kernel")
        # Constant integer operands act as attributes (axes, shapes), not data on the device.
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
            elif (actual := effective_attribute(graph, op, key)) is not None:
                if wanted := _unmet_limit(limit, actual):
                    shown = list(actual) if isinstance(actual, tuple) else actual
                    text = f"{self.name} takes {op.kind} with {key} {wanted}, not {shown}"
                    return Refusal("unsupported-attribute", text, attribute=key)
        return None


def _unmet_limit(limit: Any, actual: Any) -> str | None:
    """Describe what a profile's limit allows, if an attribute's value does not meet it."""
    items = actual if isinstance(actual, tuple) else (actual,)
    if isinstance(limit, list):
        # An omitted per-axis attribute arrives as its one default for every axis.
        whole = (
            list(items) * (1 if actual is items else len(c)) == c
            for c in limit
            if isinstance(c, list)
        )
        fits = any(whole) or all(_is_among(item, limit) for item in items)
        return None if fits else " or ".join(map(str, limit))
    numbers = [item for item in items if isinstance(item, int | float)]
    if any(item > limit.get("max", item) for item in numbers):
        return f"at most {limit['max']}"
    if any(item < limit.get("min", item) for item in numbers):
        return f"at least {limit['min']}"
    return None


def _is_among(item: Any, choices: list[Any]) -> bool:
    """Whether an item is one of the choices, comparing floats to float32's precision."""
    if isinstance(item, float):  # ONNX holds float32, and TOML float64
        return any(isinstance(c, int | float) and abs(c - item) <= 1e-6 * abs(c) for c in choices)
    return item in choices


def parse_profile(data: bytes, where: str) -> Backend:
    """Make a backend from the bytes of a profile file, which `where` names in errors."""
    table = read_profile_table(data, where)
    dtypes = tuple(table["dtypes"]) if "dtypes" in table else None
    name, host = table["name"], table.get("runs_on", HOSTS[0].name)
    host_kinds, hardware = tuple(table.get("host_ops", ())), table.get("hardware")
    return Device(
        name=name,
        description=table.get("description", "A device profile."),
        check=ProfileCheck(name, dtypes, table["ops"], host_kinds),
        build=modelled_device(name, host, rounds="precision" in table).build,
        runs_on=host,
        max_island_ops=table.get("max_island_ops"),
        list_kinds=lambda: {*table["ops"], *host_kinds} - {MAP},
        host_kinds=host_kinds,
        precision=table.get("precision"),
        per_item=table.get("per_item", False),
        hardware=None if hardware is None else ProfileCheck("its hardware", None, hardware),
    )
