"""A backend with the ways of a real device, for which the pipeline adds passes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from graphscope.backends.built_in import BuiltIn
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal


@dataclass(frozen=True, kw_only=True)
class Device(BuiltIn):
    kinds: Collection[str]  # that `check` may take, for listing
    host_kinds: Collection[str] = ()  # that it leaves to the host, through mapped buffers
    precision: str | None = None  # in which it holds what is float32 outside
    per_item: bool = False  # it is compiled for one item of a batch
    hardware: Callable[[Graph, Op], Refusal | None] | None = None  # why not a hardware stage


def left_to_the_host(device: str, op: Op) -> Refusal:
    text = f"{device} runs {op.kind} on the host, through mapped buffers"
    return Refusal("runs-on-host", text)
