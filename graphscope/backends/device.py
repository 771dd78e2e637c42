"""The Device backend, for which the pipeline adds the passes of a device's front end."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from graphscope.backends.built_in import BuiltInBackend
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal


@dataclass(frozen=True, kw_only=True)
class Device(BuiltInBackend):
    """A backend with a real device's traits: its own precision, batching and host fallbacks."""

    host_kinds: Collection[str] = ()  # ops that it leaves to the host, through mapped buffers
    precision: str | None = None  # the dtype in which it holds float32 values
    per_item: bool = False  # it is compiled for one item of a batch
    hardware: Callable[[Graph, Op], Refusal | None] | None = None  # its hardware unit's check


def host_op_refusal(device: str, op: Op) -> Refusal:
    """Make the refusal for an op that a device runs on the host, through mapped buffers."""
    text = f"{device} runs {op.kind} on the host, through mapped buffers"
    return Refusal("runs-on-host", text)
