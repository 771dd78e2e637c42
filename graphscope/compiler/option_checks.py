"""Checks the options that name things in the model, before any pass runs."""

from __future__ import annotations

from itertools import chain

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.inputs import check_input_names
from graphscope.compiler.options import Options
from graphscope.formats.layered.layer_types import kind_hint
from graphscope.ir.decisions import MERGE_ALL
from graphscope.ir.graph import Graph
from graphscope.ops.dialects import require_model
from graphscope.ops.schema import standard_kinds
from graphscope.passes.ends import find_tensor
from graphscope.rewrite.vetoes import parse_veto


def check_options(graph: Graph, options: Options) -> None:
    """Raise if an option names an input, tensor, op or kind of op that does not exist."""
    require_model(graph)
    by_input = (options.shapes or (), options.mean or (), options.scale or (), options.uint8)
    check_input_names(graph, chain(*by_input))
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
