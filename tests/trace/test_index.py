"""The index answers without a replay. A replay is the check."""

from itertools import pairwise

import pytest

import graphscope as gs
from graphscope.draw.scene.frame import Frame
from graphscope.ir.islands import IslandModel
from graphscope.session.breakpoints import find_targets
from graphscope.testing import parse
from graphscope.trace.diff import GraphDiff
from graphscope.trace.index.trace_index import TraceIndex
from graphscope_samples import SAMPLES
from support import LIGHT
from tui_driver import request

REQUESTS = [
    *(request(f"sample:{name}") for name in SAMPLES),
    request("sample:tiny-ssd", backends=["vpu"]),
    request("sample:resnet", backends=["numpy"]),
    request("sample:inception", backends=["npu", "numpy"], fusion="gapi"),
    request("sample:loop", "onnxruntime"),
    request(LIGHT / "light_squeezenet.onnx", backends=["npu"]),
]


def islands_of(model):
    return {
        key: (
            each.number,
            each.backend,
            len(each.ops),
            [op.id for op in each.ops],
            model.inputs_of(each),
            model.outputs_of(each),
        )
        for key, each in model.islands.items()
    }


@pytest.mark.parametrize("each", REQUESTS, ids=lambda each: each.source[-14:])
def test_the_graph_the_islands_and_the_diff_are_those_of_a_replay(each):
    assert_same_as_a_replay(each.trace())


def test_clusters_that_split_and_join_between_snapshots(tmp_path):
    for number, inside in enumerate(["a -> b -> c", "a -> b", "b -> c -> d", "a"]):
        text = f"digraph {{ subgraph cluster_x {{ {inside} }} a -> b -> c -> d }}"
        (tmp_path / f"{number}.dot").write_text("strict " + text)
    request(tmp_path).trace().save(tmp_path / "t.gstrace")
    assert_same_as_a_replay(gs.open_trace(tmp_path / "t.gstrace"))


def assert_same_as_a_replay(trace):
    index, last = TraceIndex(trace), len(trace.steps)
    for position in sorted({*range(0, last, 1 + last // 40), last}):
        real, frame = trace.at(position), Frame.at(index, position)
        assert {
            name: dict(rows) for name, rows in frame.graph.store.tables.items()
        } == real.store.tables
        assert frame.graph.ops() == real.ops() and index.op_count(position) == len(real.ops())
        for value in real.store.values:
            assert frame.graph.readers(value) == real.readers(value)
            assert frame.graph.producer(value) == real.producer(value)
        model = IslandModel(real)
        assert islands_of(frame.model) == islands_of(model)
        assert (len(frame.model.islands), frame.model.backends) == (
            len(model.islands),
            model.backends,
        )
        whole = GraphDiff(trace.at(max(0, position - 1)), real)
        for part in ("removed", "added", "changed", "retyped", "assigned", "merges"):
            assert getattr(frame.diff, part) == getattr(whole, part)


def test_one_island_of_thousands_is_found_in_a_few_links():
    ops = "\n".join(f"v{n + 1} = Sigmoid(v{n})" for n in range(3000))
    graph = parse(f"g (float[2] v0) => (float[2] y) {{ {ops} y = Tanh(v3000) }}")
    index = TraceIndex(gs.record(graph, backends=["npu"]))
    assert sorted(len(i.ops) for i in index.islands_at(index.length).islands.values()) == [1, 3000]
    parents = index._islands[0][1]._parents
    assert all(
        parent not in parents or parents[parent][0] not in parents for parent, _ in parents.values()
    )


@pytest.mark.parametrize(
    "each",
    [
        *REQUESTS[-5:],
        request("sample:mobilenet-ssd", backends=["vpu"]),
        request(LIGHT / "light_resnet50.onnx"),
    ],
    ids=lambda each: each.source[-14:],
)
def test_ops_are_found_as_a_plain_scan_finds_them(each):
    index = TraceIndex(each.trace())
    ops = [
        op
        for op in index.trace.known_ops.values()
        if op.computes or op.id in index.locations.depths
    ]
    names = [op.name for op in ops[:: 1 + len(ops) // 20]] + [ops[-1].name]
    pairs = [f"{op.kind} {other.name}" for op, other in pairwise(ops[-9:])]
    for text in ["CONV", "1 relu", "convert", "no such op", *pairs, *map(str.upper, names)]:
        words = text.lower().split()
        scan = [op for op in ops if all(w in f"{op.name} {op.kind}".lower() for w in words)]
        scan.sort(key=lambda op: op.name.lower() != text.lower())  # the very name comes first
        assert [t.key for t in find_targets(index, text) if t.kind == "op"] == [
            op.id for op in scan
        ]
