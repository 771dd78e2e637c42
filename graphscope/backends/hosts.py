"""The host backends, which take the ops that no other does, and compute for modelled devices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.numpy import NUMPY
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.backends.onnxruntime.threads import thread_pool
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract_subgraph, slot_name
from graphscope.ir.records import Op
from graphscope.ops.runtime.interpret import BoundOp, Runner, interpret_with
from graphscope.plugin import Backend

HOSTS = (ONNXRUNTIME, NUMPY)


def modelled_device(name: str, host: str | None, *, rounds: bool = False) -> Backend:
    """Make a modelled device: a backend that takes every op, and computes on `host`.

    With `rounds`, each float16 result is really rounded to float16.
    """
    build = partial(_build_rounding_on if rounds else _build_on, host)
    return BuiltInBackend(name=name, check=lambda graph, op: None, build=build, runs_on=host)


def _build_on(host: str | None, island: Graph) -> Runner:
    """Build an island on `host`, or on numpy if ONNX Runtime lacks one of its ops.

    A device may take such an op: a float64 Conv, for example.
    """
    if host == NUMPY.name or any(ONNXRUNTIME.check(island, op) for op in island.ops()):
        return NUMPY.build(island)
    return ONNXRUNTIME.build(island)


def _build_rounding_on(host: str | None, island: Graph) -> Runner:
    """Build an island op by op, so that each float16 result is really rounded.

    Within one session, ONNX Runtime hands float32 from one float16 op to the next.
    """
    dtypes = {value.dtype for value in island.store.values.values()}
    if host == NUMPY.name or "float16" not in dtypes:
        return _build_on(host, island)
    with thread_pool(False):
        return interpret_with(island, partial(_bind_alone, host))


def _bind_alone(host: str | None, island: Graph, op: Op) -> BoundOp | None:
    """Build one op as an island of its own. One with bodies is left to numpy, if that can."""
    inside = [each for each in island.nested_nodes(op) if each.computes]
    if inside and not any(NUMPY.check(island, each) for each in (op, *inside)):
        return None
    reads = [v for v in dict.fromkeys(op.inputs) if v is not None and not island.constant(v)]
    writes = [v for v in op.outputs if v is not None]
    run = _build_on(host, extract_subgraph(island, [op], reads, writes))

    def call(operands: Sequence[Any]) -> list[Any]:
        given = dict(zip(op.inputs, operands, strict=True))
        results = run({slot_name(value): given[value] for value in reads})
        return [None if value is None else results[slot_name(value)] for value in op.outputs]

    return call


def serves_any_shape(backend: Backend) -> bool:
    """Whether a backend's builds depend only on ranks, and so can be reused after a reshape."""
    builders = (_build_on, _build_rounding_on, *(host.build for host in HOSTS))
    return getattr(backend.build, "func", backend.build) in builders
