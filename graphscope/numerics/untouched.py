"""The untouched model of a trace, with which the values of later steps are compared."""

from __future__ import annotations

import glob
from collections.abc import Collection, Sequence
from dataclasses import replace

from graphscope.backends.numpy import NUMPY
from graphscope.compiler.driver import compile
from graphscope.compiler.pipeline import IO_PASSES
from graphscope.compiler.program import Program
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.plugin import Plugin
from graphscope.trace.model import Trace


def compile_unoptimised(
    graph: Graph, plugins: Sequence[Plugin], distrusted: Collection[str] = ()
) -> Program:
    """Compile `graph` for the hosts with no rewrites, using only the kernels of plugins.

    Ops of the `distrusted` kinds are kept off ONNX Runtime.
    """
    kernels = [Plugin(api=1, kernels=each.kernels) for each in plugins]
    place = {name: NUMPY.name for name in globs_of_kinds(graph, distrusted)}
    return compile(graph, plugins=kernels, disable=["simplify", "lower"], place=place)


def globs_of_kinds(graph: Graph, kinds: Collection[str]) -> list[str]:
    """Globs for the top-level ops that are of these kinds, or hold such ops."""
    ops = (op for op in graph.ops() if op.qualified_kind in kinds) if kinds else ()
    return [glob.escape(graph.outermost(op).name) for op in ops]


def untouched_position(trace: Trace) -> int:
    """Return the position of the untouched model: after only the input and output options."""
    return max((run.end for run in trace.passes if run.name in IO_PASSES), default=0)


def untouched_values(trace: Trace, position: int) -> dict[int, int]:
    """Map each value up to `position` to the untouched model's value that it replaces, if any.

    One value replaces another by taking over its readers. A value of that model is its own answer.
    """
    start = untouched_position(trace)
    originals = {value: value for value in trace.at(start).store.values}
    for step in trace.steps[start:position]:
        made = {c.key for c in step.changes if c.table == "value" and not c.before}
        for old, new in ((c.before, c.after) for c in step.changes if made and c.table == "op"):
            if (
                isinstance(old, Op)
                and isinstance(new, Op)
                and replace(old, inputs=new.inputs) == new
            ):
                for was, now in zip(old.inputs, new.inputs, strict=False):
                    if now in made and was in originals:
                        originals.setdefault(now, originals[was])
    return originals
