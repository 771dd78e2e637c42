"""The Python that turns off an op's decomposition or lowering, and running it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from graphscope.external.inductor.child.decompositions import EARLY_KEYS, aten_overloads, overloads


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
    for each in overloads([op]):
        if keys := [key for key in EARLY_KEYS if key in each.py_kernels]:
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

    ops = [op for op in aten_overloads() if op.py_kernels]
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
