"""`record`: our compilation or another compiler's, as a trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphscope.backends import BackendSpec
from graphscope.compiler.options import Options, PerInput, Shapes
from graphscope.compiler.pipeline import plan
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.external.tracing import trace_compiler
from graphscope.ir.graph import Graph, require_graph
from graphscope.request.sources import with_own_files
from graphscope.trace.model import Trace
from graphscope.trace.recorder import record_pipeline


def record(
    graph: Graph,
    *,
    backends: Sequence[BackendSpec] = (),
    plugins: Sequence[PluginSpec] = (),
    disable: Sequence[str] = (),
    veto: Sequence[str] = (),
    support: Sequence[str] = (),
    outputs: Sequence[str] = (),
    place: Mapping[str, str] | None = None,
    islands: Mapping[str, str] | None = None,
    shapes: Shapes | None = None,
    mean: PerInput | None = None,
    scale: PerInput | None = None,
    fusion: str = "onepass",
    freeze: bool = False,
    rewrites: Sequence[str] = (),
    compiler: str | None = None,
) -> Trace:
    """Compile a graph as `compile` does, and return the trace.

    A pass that fails does not raise here: the trace ends at the failed step, with `status ==
    "failed"`. With `compiler`, it is that compiler's run instead, inferred from snapshots.
    """
    keywords = dict(locals())  # the parameters: but for two, they are fields of Options
    require_graph(keywords.pop("graph"), "record")
    del keywords["compiler"]
    options = Options(**keywords)
    if compiler is not None:
        return trace_compiler(compiler, with_own_files(graph), options)
    return record_pipeline(graph, plan(options))
