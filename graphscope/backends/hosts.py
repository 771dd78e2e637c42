"""The host backends, which take the ops that no other does, and compute for modelled devices."""

from __future__ import annotations

from functools import partial

from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.numpy import NUMPY
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.backends.onnxruntime.single_ops import bind_single_op
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ops.runtime.interpret import BoundOp, Runner, has_kernel, interpret_with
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
    return interpret_with(island, _bind_on_runtime)


def _bind_on_runtime(island: Graph, op: Op) -> BoundOp | None:
    """Bind one op on ONNX Runtime, unless that refuses it, or numpy can run its bodies."""
    if has_kernel(island, op) if op.bodies else ONNXRUNTIME.check(island, op):
        return None
    return bind_single_op(island, op)


def serves_any_shape(backend: Backend) -> bool:
    """Whether a backend's builds depend only on ranks, and so can be reused after a reshape."""
    builders = (_build_on, _build_rounding_on, *(host.build for host in HOSTS))
    return getattr(backend.build, "func", backend.build) in builders
