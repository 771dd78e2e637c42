"""The table of ops at any step, against a replay of the trace."""

from collections import Counter

import pytest

import graphscope as gs
from graphscope.draw.islands.census import IslandCensus
from graphscope.draw.scene.frame import Frame
from graphscope.explain.partition import Partition
from graphscope.ir.islands import IslandModel
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.query import size_binding
from layered_models import encoder


@pytest.mark.parametrize(
    "source", [encoder(), "sample:inception", "sample:loop"], ids=["encoder", "inception", "loop"]
)
def test_counts_by_module_and_island_hold_at_every_step_in_any_order(source):
    trace = gs.record(gs.load(source), backends=["npu"])
    index, binding, last = TraceIndex(trace), size_binding(trace), len(trace.steps)
    for position in [last // 2, *range(last, -1, -1)]:
        frame, graph = Frame.at(index, position), trace.at(position)
        islands, table = IslandModel(graph), frame.table
        for module in frame.modules.root.walk():
            ops = [op for op in graph.ops(0) if module.holds(frame.modules.home(op.id))]
            span = table.span(module)
            assert dict(table.commonest_kinds(span)) == Counter(op.kind for op in ops)
            found = {islands.island_of[op.id] for op in ops if op.id in islands.island_of}
            assert table.island_count(span) == len(found)
        census = IslandCensus(frame)
        assert sorted(census.sizes) == sorted(len(each.ops) for each in islands.islands.values())
        assert census.copied(binding)[0] == Partition(graph, binding).crossing_bytes()
