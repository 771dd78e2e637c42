"""Chooses the extra passes that device backends need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphscope.backends.device import Device
from graphscope.passes.devices.batch import split_batch
from graphscope.passes.devices.mapping import map_buffers
from graphscope.passes.devices.precision import convert_precision
from graphscope.passes.devices.stages import choose_stages
from graphscope.plugin import Backend
from graphscope.rewrite.passes import GraphPass

DEVICE_PASSES = ("split-batch", "map-buffers", "convert-precision", "choose-stages")


def device_passes(backends: Sequence[Backend]) -> Iterator[GraphPass]:
    """Yield the passes that the devices among these backends need."""
    devices = [each for each in backends if isinstance(each, Device)]
    if any(each.per_item for each in devices):
        yield split_batch
    if host_kinds := {each.name: each.host_kinds for each in devices if each.host_kinds}:
        yield map_buffers(host_kinds)
    if narrow := [each.name for each in devices if each.precision]:
        yield convert_precision(narrow)
    if hardware := {each.name: each.hardware for each in devices if each.hardware}:
        yield choose_stages(hardware)


def has_own_precision(backend: Backend) -> bool:
    """Whether a backend computes in its own precision, and so converts its islands' inputs."""
    return isinstance(backend, Device) and backend.precision is not None
