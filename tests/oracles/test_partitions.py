"""Our partitions against the real G-API's, and against networkx."""

import json
import random
from itertools import pairwise

import networkx as nx
import pytest
from onnx import TensorProto, helper

import graphscope as gs
from graphscope.ir.facts import Affinity
from graphscope.ir.islands import IslandModel
from graphscope.passes.fusion import fuse_islands
from graphscope.passes.fusion.gapi import default_slot_order, fuse_as_gapi
from graphscope.passes.fusion.onepass import fuse_in_one_pass
from support import DATA

pytestmark = pytest.mark.filterwarnings("ignore:.*ends as .* islands")
CASES = {case["name"]: case for case in json.loads((DATA / "gapi_partitions.json").read_text())}


def record(case, strategy=fuse_in_one_pass):
    nodes = [
        helper.make_node("Op", op["inputs"], op["outputs"], op["name"], domain="test")
        for op in case["ops"]
    ]
    ins, outs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in case[side]]
        for side in ("inputs", "outputs")
    )
    proto = helper.make_model(helper.make_graph(nodes, "g", ins, outs))

    @gs.graph_pass("pin", stage="assign")
    def pin(ed):
        ops = {op.name: op for op in ed.graph.ops()}
        with ed.step("pin"):
            for op in case["ops"]:
                ed.set_fact(ops[op["name"]], Affinity(op["backend"], op.get("island")))

    plugin = gs.Plugin(api=1, passes=[pin, fuse_islands([], strategy)])
    trace = gs.record(gs.load(proto), plugins=[plugin], disable=["simplify", "assign-backends"])
    assert trace.status == "ok"
    return trace


def partition(graph):
    return {frozenset(op.name for op in i.ops) for i in IslandModel(graph).islands.values()}


def op_graph(case):
    writers = {value: op["name"] for op in case["ops"] for value in op["outputs"]}
    graph = nx.DiGraph()
    graph.add_nodes_from(op["name"] for op in case["ops"])
    graph.add_edges_from(
        (writers[v], op["name"]) for op in case["ops"] for v in op["inputs"] if v in writers
    )
    return graph


def quotient(graph, islands):
    home = {op: island for island in islands for op in island}
    result = nx.DiGraph((home[a], home[b]) for a, b in graph.edges if home[a] != home[b])
    result.add_nodes_from(islands)
    return result


def check_invariants(case, islands):
    """Returns whether the partition is maximal."""
    classes = {op["name"]: (op["backend"], op.get("island")) for op in case["ops"]}
    assert sorted(op for island in islands for op in island) == sorted(classes)
    assert all(len({classes[op] for op in island}) == 1 for island in islands)
    graph = op_graph(case)
    between = quotient(graph, islands)
    assert nx.is_directed_acyclic_graph(between)
    if len(islands) > 1:
        assert all(nx.is_weakly_connected(graph.subgraph(island)) for island in islands)
    return all(
        classes[min(a)] != classes[min(b)] for a, b in nx.transitive_reduction(between).edges
    )


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_gapi(name):
    case = CASES[name]
    islands = partition(record(case).at("end"))
    assert check_invariants(case, islands)
    if case["order_free"]:
        assert islands == set(map(frozenset, case.get("maximal_islands", case["islands"])))


def attempts(trace, case):
    """As the stored logs have them: an island goes by its first op."""
    order = [op["name"] for op in case["ops"]]
    first = {op.id: op.name for op in trace.at(0).ops()}
    for step in (step for step in trace.steps if step.name == "merge"):
        names = [first[key] for key in step.about]
        for change in step.changes:
            first[change.key] = min(names, key=order.index)
        yield [*names, step.reason.code if step.reason else "merged"]


@pytest.mark.parametrize("name", [name for name in CASES if "replay" in CASES[name]])
def test_gapi_replays_the_real_log_attempt_for_attempt(name):
    case, replay = CASES[name], CASES[name]["replay"]

    def with_recorded_orders(merger):
        graph = merger.graph
        values = {value.name: value.id for value in graph.store.values.values()}
        slots = [values[name] for name in replay["slot_order"]]
        read = {value for op in graph.ops() for value in op.inputs}
        assert [v for v in default_slot_order(merger) if v in read] == [
            v for v in slots if v in read
        ]
        fuse_as_gapi(merger, slots, [graph.op(name) for name in replay["op_order"]])

    trace = record(case, with_recorded_orders)
    assert list(attempts(trace, case)) == replay["attempts"]
    islands = partition(trace.at("end"))
    assert islands == set(map(frozenset, case["islands"]))
    assert check_invariants(case, islands) == case["maximal"]


def test_gapi_stops_early_where_onepass_does_not():
    case = CASES["hand_stops_early_5"]
    counts = [len(partition(record(case, s).at("end"))) for s in (fuse_as_gapi, fuse_in_one_pass)]
    assert counts == [5, 4]


def random_case(seed, size):
    rng = random.Random(seed)
    ops, values = [], ["x"]
    for n in range(size):
        near = values[-rng.choice([2, 5, size]) :]
        inputs = [rng.choice(near) for _ in range(rng.randint(1, 3))]
        backend = rng.choice("aaab" if seed % 2 else "abc")
        ops.append({"name": f"op{n}", "backend": backend, "inputs": inputs, "outputs": [f"v{n}"]})
        values.append(f"v{n}")
    return {"inputs": ["x"], "outputs": values[-1:], "ops": ops}


@pytest.mark.parametrize("seed", range(6))
def test_large_random_graphs_keep_the_invariants(seed):
    case = random_case(seed, 600)
    assert check_invariants(case, partition(record(case).at("end")))


@pytest.mark.parametrize("strategy", [fuse_in_one_pass, fuse_as_gapi])
@pytest.mark.parametrize("seed", range(40))
def test_a_merge_is_refused_exactly_when_networkx_finds_a_cycle(seed, strategy):
    case = random_case(seed, 30)
    for op in case["ops"][:: 3 if seed % 4 == 3 else 99][1:]:
        op["island"] = "mine"
    trace, ops = record(case, strategy), op_graph(case)
    members = {op.id: frozenset([op.name]) for op in trace.at(0).ops()}
    for step in (step for step in trace.steps if step.name == "merge"):
        both = members[step.about[0]] | members[step.about[1]]
        others = [each for key, each in members.items() if key not in step.about]
        assert nx.is_directed_acyclic_graph(quotient(ops, [both, *others])) == (not step.reason)
        for change in step.changes:
            members = {k: each for k, each in members.items() if k not in step.about}
            members[change.key] = both
    assert partition(trace.at("end")) == set(members.values())
    is_maximal = check_invariants(case, set(members.values()))
    if strategy is not fuse_as_gapi:  # whose loop may stop early
        assert is_maximal


@pytest.mark.parametrize("seed", range(12))
def test_every_refusal_carries_a_real_path_through_another_backend(seed):
    case = random_case(seed, 50)
    trace = record(case)
    refused = [step for step in trace.steps if step.outcome == "refused"]
    assert refused
    for step in refused:
        graph = trace.at(step.number)
        islands = IslandModel(graph).islands
        path = [islands[key] for key in step.reason.details["path"]]
        between = quotient(op_graph(case), partition(graph))
        names = [frozenset(op.name for op in island.ops) for island in path]
        assert (path[0].id, path[-1].id) == step.about
        assert all(between.has_edge(a, b) for a, b in pairwise(names))
        assert len({island.backend for island in path}) > 1


@pytest.mark.parametrize("name", list(CASES)[::10])
def test_a_value_keeps_its_slot_exactly_when_gapi_says(name):
    case = CASES[name]
    graph = record(case).at("end")
    home = {op: island for island in partition(graph) for op in island}
    expected = set(case["inputs"]) | set(case["outputs"])
    for op in case["ops"]:
        for value in op["outputs"]:
            readers = {home[other["name"]] for other in case["ops"] if value in other["inputs"]}
            if readers != {home[op["name"]]}:
                expected.add(value)
    assert {graph.value(value).name for value in IslandModel(graph).slots} == expected
