"""The backends that compute on this machine, in the order in which they take what is left."""

from __future__ import annotations

from graphscope.backends.numpy import NUMPY
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.ir.graph import Graph
from graphscope.ops.interpret import Runner

HOSTS = (ONNXRUNTIME, NUMPY)


def build_on_host(island: Graph, host: str | None = None) -> Runner:
    """Build on the named host, or else on the first that takes the whole island."""
    for backend in HOSTS:
        if backend.name == host or (
            host is None and not any(backend.check(island, op) for op in island.ops())
        ):
            return backend.build(island)
    return NUMPY.build(island)  # whose error names the op that nobody can run
