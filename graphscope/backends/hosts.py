"""The backends that compute on this machine, in the order in which they take what is left."""

from __future__ import annotations

from functools import partial

from graphscope.backends.built_in import BuiltIn
from graphscope.backends.numpy import NUMPY
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.ir.graph import Graph
from graphscope.ops.interpret import Runner
from graphscope.plugin import Backend

HOSTS = (ONNXRUNTIME, NUMPY)


def stand_in(name: str, host: str | None) -> Backend:
    """A device that takes every op and is computed by a host."""
    return BuiltIn(
        name=name, check=lambda graph, op: None, build=partial(_build_on, host), runs_on=host
    )


def _build_on(host: str | None, island: Graph) -> Runner:
    """A device may take what ONNX Runtime lacks, such as a float64 Conv. numpy then steps in."""
    if host == NUMPY.name or any(ONNXRUNTIME.check(island, op) for op in island.ops()):
        return NUMPY.build(island)
    return ONNXRUNTIME.build(island)


def serves_any_shape(backend: Backend) -> bool:
    """Whether what it builds is told only ranks, and so survives a reshape."""
    return getattr(backend.build, "func", backend.build) in (_build_on, *(h.build for h in HOSTS))
