"""Inductor's decompositions: noting which are used, and the Python that turns one off.

Most are in a table. Some are applied earlier, as an op's kernel in torch's Python dispatcher.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from graphscope.external.inductor.child.nodes import origin_in
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.vetoes import op_name

_EARLY_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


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
    for op in _overloads([getattr(torch.ops.aten, name) for name in torch.ops.aten]):
        for key in _EARLY_KEYS:
            if key in op.py_kernels:
                op.py_kernels[key] = functools.partial(run_decomposition, op, op.py_kernels[key])
                op._dispatch_cache.clear()


def _overloads(packets: Sequence[Any]) -> list[Any]:
    return [getattr(packet, name) for packet in packets for name in list(packet)]


def find_op(name: str) -> Any:
    """The op that a veto names, or None."""
    space, _, name = name.rpartition(".")
    spaces = (getattr(torch.ops, each) for each in ([space] if space else ["aten", "prims"]))
    found = (getattr(each, name, None) for each in spaces)
    return next((op for op in found if isinstance(op, torch._ops.OpOverloadPacket)), None)


def fallback_statement(op: Any) -> str:
    """Python that has Inductor call eager's kernel for an op, in place of lowering it."""
    return (
        "from torch._inductor.lowering import make_fallback; "
        f"make_fallback(torch.ops.{op}, warn=False, override_decomp=True)"
    )


def statements_to_keep(op: Any) -> tuple[str, ...]:
    """Python that keeps an op whole: it is neither decomposed nor lowered."""
    statements = [
        "from torch._inductor.decomposition import decompositions; "
        f"torch._decomp.remove_decompositions(decompositions, [torch.ops.{op}])"
    ]
    for each in _overloads([op]):
        if keys := [key for key in _EARLY_KEYS if key in each.py_kernels]:
            kernels = (f"op.py_kernels[torch._C.DispatchKey.{key.name}]" for key in keys)
            statements.append(
                f"op = torch.ops.{each}; del {', '.join(kernels)}; op._dispatch_cache.clear()"
            )
    return (*statements, fallback_statement(op))


def execute(statements: Sequence[str]) -> None:
    """Run statements that this module wrote, as if they stood before the script's compilation."""
    for statement in statements:
        exec(statement, {"torch": torch})
    if statements:
        torch._inductor.decomposition.fast_random_decomps.cache_clear()  # a copy of the table


@contextmanager
def temporarily(statements: Sequence[str]) -> Iterator[None]:
    """`execute` statements, and afterwards put back every table that they can change."""
    if not statements:
        yield
        return
    from torch._inductor import decomposition, lowering

    ops = [
        op
        for op in _overloads([getattr(torch.ops.aten, name) for name in torch.ops.aten])
        if op.py_kernels
    ]
    tables = [
        decomposition.decompositions,
        lowering.lowerings,
        lowering.needs_realized_inputs,
        lowering.fallbacks,
    ]
    saved = [(table, table.copy()) for table in (*tables, *(op.py_kernels for op in ops))]
    try:
        execute(statements)
        yield
    finally:
        for table, contents in saved:
            table.clear()
            table.update(contents)
        for op in ops:
            op._dispatch_cache.clear()
        decomposition.fast_random_decomps.cache_clear()
