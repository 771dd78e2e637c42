"""Facts: typed metadata on ops, as frozen dataclasses that are looked up by their class."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

UNSUPPORTED = "unsupported"  # the backend of an op that nobody takes


@dataclass(frozen=True)
class Affinity:
    """Where an op runs, and why each backend that was asked before said no."""

    backend: str
    tag: str | None = None  # a user island; only ops with the same tag merge
    declined: tuple[tuple[str, str, str], ...] = ()  # backend, code, sentence


@dataclass(frozen=True)
class SourceLayer:
    """The layer of a Caffe or OpenVINO model that an op was read from."""

    name: str
    type: str
    note: str = ""  # why a layer that we know is opaque all the same


@dataclass(frozen=True)
class SourceModule:
    """The PyTorch module, and the line of Python, that an op was exported from.

    `scopes` holds the name and class of each enclosing module, from the model itself inwards, and
    is empty if they are unknown. Traces store this, so `file` is never an absolute path.
    """

    scopes: tuple[tuple[str, str], ...] = ()
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class KernelCode:
    """The code that another compiler generated for an island. One of its ops holds it."""

    function: str  # that the code is part of
    code: str


@dataclass(frozen=True)
class DeviceStage:
    """Whether a device runs an op in `hardware` or in `software`."""

    unit: str
    reason: str = ""  # why not in hardware, for a kind that could be


@dataclass(frozen=True)
class PerItem:
    """Marks an input or output of a graph that runs once for each item of a batch."""

    batch: int
    detections: bool = False  # its rows are packed together, and not stacked


def fact_fields(fact: Any) -> Mapping[str, Any]:
    """A fact as the graph stores it, which a trace can hold without the fact's class."""
    fields = dataclasses.fields(fact)
    return MappingProxyType(
        {field.name: to_plain_data(getattr(fact, field.name)) for field in fields}
    )


def to_plain_data(data: Any) -> Any:
    """Convert `data` to immutable built-in types, which read back from a trace unchanged."""
    if data is None or type(data) in (str, int, bool, float):
        return data
    if isinstance(data, tuple | list):
        return tuple([to_plain_data(item) for item in data])
    if isinstance(data, np.generic | np.ndarray):
        return to_plain_data(data.tolist())
    if isinstance(data, Mapping):
        return MappingProxyType({str(key): to_plain_data(item) for key, item in data.items()})
    if isinstance(data, set | frozenset):
        return tuple(sorted((to_plain_data(item) for item in data), key=repr))
    return str(data)
