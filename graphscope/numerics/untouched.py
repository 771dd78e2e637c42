"""The untouched model of a trace, with which the values of later steps are compared."""

from __future__ import annotations

from dataclasses import replace

from graphscope.compiler.pipeline import IO_PASSES
from graphscope.ir.records import Op
from graphscope.trace.model import Trace


def untouched_position(trace: Trace) -> int:
    """Return the position of the untouched model: after only the input and output options."""
    return max((run.end for run in trace.passes if run.name in IO_PASSES), default=0)


def untouched_value(trace: Trace, value: int, position: int) -> int | None:
    """Return the untouched model's value that `value` has replaced by `position`, if any.

    One value replaces another by taking over its readers. A value of that model is its own answer.
    """
    start = untouched_position(trace)
    first = trace.at(start).store.values
    for step in reversed(trace.steps[start:position]):
        if value in first:
            break
        if not any(c.key == value and c.table == "value" and not c.before for c in step.changes):
            continue
        ops = [(c.before, c.after) for c in step.changes if c.table == "op"]
        rewired = (
            was
            for old, new in ops
            if isinstance(old, Op)
            and isinstance(new, Op)
            and replace(old, inputs=new.inputs) == new
            for was, now in zip(old.inputs, new.inputs, strict=False)
            if now == value
        )
        if (older := next(rewired, None)) is None:
            return None
        value = older
    return value if value in first else None
