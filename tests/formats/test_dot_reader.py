from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import pytest

from graphscope import GraphscopeError, load, to_dot
from graphscope.describe.json_reports import graph_report
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.formats import is_dot
from graphscope.ir.graph import Graph
from graphscope.request.sources import Request
from graphscope.text.spans import plain_text
from tests.support import public_folder

GAPI = Path(__file__).parents[1] / "data" / "gapi_dots"
COUNTS = json.loads((GAPI / "counts.json").read_text())["files"]


def read(folder: Path, text: str, encoding: str = "utf-8") -> Graph:
    (folder / "g.txt").write_bytes(text.encode(encoding))
    return load(folder / "g.txt")


def report(path: Path) -> dict[str, Any]:
    trace = Request(str(path)).trace()
    return graph_report(trace, Frame(trace.at("end")))


def wiring(graph: Graph) -> list[Any]:
    return [(o.kind, dict(o.attrs), [graph.value(v).name for v in o.inputs]) for o in graph.ops()]


@pytest.mark.parametrize("name", COUNTS)
def test_gapi_dumps_give_their_ops_values_and_islands(name: str) -> None:
    found, counts = report(GAPI / name), COUNTS[name]
    roles = [op["role"] for op in found["ops"]]
    assert (roles.count("op"), roles.count("slot")) == (counts["ops"], counts["slots"])
    assert len(roles) == counts["dot_nodes"]
    islands = [sorted(op.removesuffix("_2") for op in each["ops"]) for each in found["islands"]]
    assert sorted(islands) == sorted(sorted(each["ops"]) for each in counts["island_ops"])


def test_addresses_and_the_order_of_edges_do_not_matter(tmp_path: Path) -> None:
    path = GAPI / "sobel_magnitude_three_backends.dot"
    lines = re.sub("0x5633", "0x7f01", path.read_text()).rstrip("}\n").splitlines()
    edges = [line for line in lines if "->" in line]
    text = "\n".join([*(line for line in lines if "->" not in line), *edges[::-1], "}"])
    assert wiring(read(tmp_path, text)) == wiring(load(path))


def test_public_dumps_list_every_node() -> None:
    folder = public_folder()
    cases = json.loads((folder / "index.json").read_text())["cases"]
    counts = {case["path"]: case["golden"]["nodes"] for case in cases if case["format"] == "dot"}
    assert counts
    assert {path: len(report(folder / path / "graph.dot")["ops"]) for path in counts} == counts


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('/* a */ // b\r\n# c\r\nSTRICT DiGraph {\r\n"%é" -> b }', "utf-16"),
        ('graph g { "%é" -- b }', "utf-8-sig"),
    ],
)
def test_spellings(tmp_path: Path, text: str, encoding: str) -> None:
    assert read(tmp_path, text, encoding).kinds() == ["%é", "b"]


def test_onnx_text_is_not_dot(tmp_path: Path) -> None:
    (tmp_path / "m").write_text("graph (float[1] x) => (float[1] y) { y = Relu(x) }")
    assert not is_dot(tmp_path / "m")


def test_labels_become_text_and_operands_keep_their_order(tmp_path: Path) -> None:
    text = r"""digraph { a [label=<<b>A &amp; B</b><br/>x>]; b [label="<b>"]
        c [shape=record label="{{<l>|<r>}|Sub}"]; a -> c:r; b -> c:l; b -> d; a -> d }"""
    assert wiring(read(tmp_path, text)) == [
        ("A & B", {"text": "x"}, []),
        ("<b>", {}, []),
        ("Sub", {}, ["b", "a"]),
        ("d", {}, ["b", "a"]),
    ]


def test_a_cycle_stays_visible(tmp_path: Path) -> None:
    graph = read(tmp_path, "digraph { s -> a -> b -> a; b -> b }")
    assert graph.op("b").attrs["loops_to"] == ("a", "b")
    picture = plain_text(frame_to_lines(Frame(graph)))
    assert "↺ to a" in picture and "↺ from b" in picture
    assert wiring(read(tmp_path, to_dot(graph))) == wiring(graph)


def test_a_very_long_label(tmp_path: Path) -> None:
    graph = read(tmp_path, 'digraph { a [label="%A\\n' + "x" * 40_000 + '"] }')
    assert wiring(graph) == [("%A", {"text": "x" * 40_000}, [])]


def test_a_long_edge_from_a_copy_of_a_parameter(tmp_path: Path) -> None:
    text = r"""digraph { node [label="x\nParameter_1\nopset1::Parameter"]; CLONE_0; CLONE_1
        Add_2 [label="sum\nAdd_2\nopset1::Add"]
        CLONE_0 -> Add_2; CLONE_1 -> SEND_0; RECV_0 -> Add_2 }"""
    assert wiring(read(tmp_path, text)) == [("Add", {"opset": "opset1"}, ["x", "x"])]


def test_a_syntax_error_names_the_line(tmp_path: Path) -> None:
    with pytest.raises(GraphscopeError, match=r"g\.txt, line 2: this is not valid DOT"):
        read(tmp_path, "digraph {\n a -> -> b }")


def test_our_own_dot_reads_back(tmp_path: Path) -> None:
    graph = load(GAPI / "edge_overlay.dot")
    assert sorted(read(tmp_path, to_dot(graph)).kinds()) == sorted(graph.kinds())
