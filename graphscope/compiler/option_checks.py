"""Checks the options that name things in the model, before any pass runs."""

from __future__ import annotations

from itertools import chain

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.compiler.inputs import check_input_names
from graphscope.compiler.options import Options
from graphscope.formats.layered.layer_types import kind_hint
from graphscope.ir.binding import declared_input_shapes, dim_names
from graphscope.ir.decisions import MERGE_ALL
from graphscope.ir.graph import Graph
from graphscope.ops.dialects import require_model
from graphscope.ops.schema import standard_kinds
from graphscope.passes.ends import find_tensor
from graphscope.rewrite.vetoes import parse_veto


def check_options(graph: Graph, options: Options) -> None:
    """Raise if an option names an input, tensor, op or kind of op that does not exist."""
    require_model(graph)
    _check_shape_names(graph, options)
    check_input_names(graph, chain(options.mean or (), options.scale or (), options.uint8))
    for name in options.outputs:
        find_tensor(graph, name)
    names = {op.name for op in graph.ops()} if options.veto else set()
    for veto in options.veto:
        if veto != MERGE_ALL and parse_veto(str(veto), names) is None:
            raise GraphscopeError(
                f"{graph.source.name}: --veto {veto!r} does not name a step and ops of this "
                "model; `graphscope log` prints the id of each decision."
            )
    for kinds in options.added_kinds().values():
        known = standard_kinds() | {k for op in graph.ops() for k in (op.kind, op.qualified_kind)}
        for kind in kinds:
            if kind not in known and "::" not in kind:
                hint = kind_hint(kind, known)
                raise GraphscopeError(f"--support names {kind!r}, which is no kind of op; {hint}")


def _check_shape_names(graph: Graph, options: Options) -> None:
    """Raise unless each of the shapes is for an input, or is one size for a dynamic dimension."""
    where, inputs = graph.source.name, {op.name: None for op in graph.inputs()}
    dims = {name: None for name, _, _ in dim_names(declared_input_shapes(graph))}
    for name, shape in options.input_shapes().items():
        if name in inputs:
            continue
        if name not in dims:
            what = "input or dynamic dimension" if dims and len(shape) == 1 else "input"
            hint = did_you_mean(str(name), inputs | dims if len(shape) == 1 else inputs)
            raise GraphscopeError(f"{where} has no {what} named {name!r}; {hint}")
        if len(shape) != 1:
            raise GraphscopeError(
                f"{where}: {name!r} is a dimension, so give it one size, as in --shape {name}=128."
            )
