"""G-API's seven rules for slots, on the island model."""

import graphscope as gs
from graphscope.ir.islands import IslandModel
from graphscope.testing import parse


def slots(body, outputs="float[2] y", at="end", **options):
    """By name: the ops of the island that writes each, and of the islands that read it."""
    graph = parse(f"g (float[2] x) => ({outputs}) {{ {body} }}")
    graph = gs.record(graph, backends=["npu"], disable=["simplify"], **options).at(at)
    model = IslandModel(graph)
    names = {key: "".join(op.name for op in each.ops) for key, each in model.islands.items()}
    return {
        graph.value(value).name: (names.get(slot.writer), [names[key] for key in slot.readers])
        for value, slot in model.slots.items()
    }


# npu takes Relu and Add, and not Tanh.
FORK = "[a] t = Relu(x)  [b] y = Add(t, t)  [h] z = Tanh(t)"


def test_before_fusion_each_value_is_a_slot_with_one_read_for_each_operand():
    assert slots(FORK, "float[2] y, float[2] z", at="assign-backends") == {
        "x": (None, ["a"]),
        "t": ("a", ["b", "b", "h"]),
        "y": ("b", []),
        "z": ("h", []),
    }


def test_an_inner_slot_is_dropped_when_the_consumer_is_its_only_reader():
    assert list(slots("[a] t = Relu(x)  [b] u = Add(t, t)  [h] y = Tanh(u)")) == ["x", "u", "y"]


def test_an_inner_slot_with_another_reader_stays_and_loses_only_the_inner_reads():
    assert slots(FORK, "float[2] y, float[2] z")["t"] == ("ab", ["h"])


def test_a_graph_output_never_loses_its_slot():
    body = "[a] t = Relu(x)  [b] u = Relu(t)  [h] y = Tanh(u)"
    assert slots(body, "float[2] t, float[2] y")["t"] == ("ab", [])


def test_other_reads_move_to_the_merged_island_duplicates_included():
    body = "[h] t = Tanh(x)  [a] u = Relu(t)  [b] y = Add(u, t)"
    assert slots(body)["t"] == ("h", ["ab", "ab"])


def test_a_value_that_nobody_reads_keeps_its_slot():
    assert slots("[h] t = Tanh(x)  [a] y = Relu(t)  [b] unread = Relu(y)")["unread"] == ("ab", [])


def test_trivial_fusion_joins_even_unconnected_ops_and_leaves_only_the_ends():
    body = "[a] t = Relu(x)  [b] y = Relu(t)  [c] z = Sigmoid(x)"
    found = slots(body, "float[2] y, float[2] z")
    assert {name: writer for name, (writer, _) in found.items()} == {
        "x": None,
        "y": "abc",
        "z": "abc",
    }
