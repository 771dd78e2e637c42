"""`gs.to_networkx`."""

import networkx

import graphscope as gs
from support import model

TEXT = """g (float[n,2] x, bool c) => (float[n,2] y) {
    [relu] r = Relu(x)
    [square] s = Mul(r, r)
    [choose] y = If(c) <
        then_branch = a () => (float[n,2] p) { [inner] p = Neg(s) },
        else_branch = b () => (float[n,2] q) { [other] q = Abs(x) }>
}"""


def test_nodes_are_computing_ops_and_edges_are_uses():
    graph = gs.compile(gs.load(model(TEXT)), backends=["npu"]).graph
    found = gs.to_networkx(graph)
    assert isinstance(found, networkx.MultiDiGraph)
    assert sorted(found.edges()) == [
        ("relu", "square"),
        ("relu", "square"),
        ("square", "choose"),
        ("square", "inner"),
    ]
    assert found.edges["relu", "square", 1] == {"value": "r", "dtype": "float32", "shape": ("n", 2)}
    assert dict(found.nodes(data="backend")) == {
        **dict.fromkeys(("relu", "square"), "npu"),
        **dict.fromkeys(("choose", "inner", "other"), "onnxruntime"),
    }


def test_islands_are_those_of_dump(cli):
    found = gs.to_networkx(gs.compile(gs.load("sample:inception"), backends=["npu"]).graph)
    ops = cli("dump", "sample:inception", "--json").json()["ops"]
    expected = {op["name"]: {key: op[key] for key in ("kind", "backend", "island")} for op in ops}
    assert dict(found.nodes(data=True)) == expected


def test_a_graph_as_loaded_has_no_backends():
    assert gs.to_networkx(gs.load(model(TEXT))).nodes["relu"] == {
        "kind": "Relu",
        "backend": None,
        "island": None,
    }
