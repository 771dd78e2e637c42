"""Noting which of Inductor's decompositions are used.

Most are in a table. Some are applied earlier, as an op's kernel in torch's Python dispatcher.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from graphscope.external.inductor.child.nodes import origin_in
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.vetoes import op_name

EARLY_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


def run_decomposition(op: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a decomposition of `op`, and note its use if a graph is being traced to ATen."""
    if (log := SESSION.active) is None or log.is_aten or log.stage:
        return function(*args, **kwargs)
    log.depth += 1
    try:
        result = function(*args, **kwargs)
    finally:
        log.depth -= 1
    if result is not NotImplemented and (tracing := torch.fx.traceback.get_current_meta()):
        with SESSION.observing("decompositions"):
            packet, compilation = op.overloadpacket, log.compilation
            parents = tracing.get("from_node")
            node = parents[-1].name if parents else ""
            compilation.decompositions[packet] = max(
                log.depth, compilation.decompositions.get(packet, 0)
            )
            if origin := origin_in(tracing):
                compilation.places.setdefault(packet, {}).setdefault(
                    (origin.file, origin.line), node
                )
            if node and not log.depth and not tracing.get("in_grad_fn"):
                log.decomposed.setdefault(node, op_name(str(op)))
    return result


@functools.cache
def watch_early_decompositions() -> None:
    """Wrap the Python dispatcher's decompositions, once, so that their use is noted."""
    for op in aten_overloads():
        for key in EARLY_KEYS:
            if key in op.py_kernels:
                op.py_kernels[key] = functools.partial(run_decomposition, op, op.py_kernels[key])
                op._dispatch_cache.clear()


def aten_overloads() -> list[Any]:
    """Every overload of every ATen op."""
    return overloads([getattr(torch.ops.aten, name) for name in torch.ops.aten])


def overloads(packets: Sequence[Any]) -> list[Any]:
    """Every overload of these ops."""
    return [getattr(packet, name) for packet in packets for name in list(packet)]
