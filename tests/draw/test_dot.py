import xml.etree.ElementTree as ET
from pathlib import Path

import pygraphviz
import pytest
from rich.cells import cell_len

import graphscope as gs
from graphscope.base.errors import GraphscopeWarning
from graphscope.draw.graphviz import images
from graphscope.draw.graphviz.images import render_image
from graphscope.draw.render import frame_to_dot, frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.text.spans import plain_text
from support import cycle_step, model

SVG = "{http://www.w3.org/2000/svg}"
RED, GREEN = "#cf222e", "#1a7f37"
ODD_NAMES = ['<b>"x"</b> & \\N', "onnx::Conv_1", "[bold]卷积[/]", "%1 {a|b}\\"]


def odd_model(names):
    proto = model("g (float[2] x) => (float[2] y) { a = Exp(x) b = Neg(a) c = Abs(b) y = Sin(c) }")
    for node, name in zip(proto.graph.node, names, strict=False):
        node.name = name
    return gs.compile(gs.load(proto)).graph


def test_islands_are_clusters_and_edges_carry_shapes():
    program = gs.compile(gs.load("sample:inception"), backends=["npu"])
    dot = pygraphviz.AGraph(string=gs.to_dot(program.graph))
    assert {cluster.name: sorted(cluster.nodes()) for cluster in dot.subgraphs()} == {
        f"cluster_I{island.id}": sorted(f"n{op.id}" for op in island.ops)
        for island in program.islands
    }
    assert all("×" in edge.attr["label"] for edge in dot.edges())


def test_a_cycle_is_red_only_at_its_own_step(inception):
    number = cycle_step(inception).number
    dot = pygraphviz.AGraph(string=gs.to_dot(inception.at(number)))
    red = [edge for edge in dot.edges() if edge.attr["color"] == RED]
    assert len(red) == 5 and [edge.attr["style"] for edge in red].count("dashed") == 1
    assert RED not in gs.to_dot(inception.at(number + 1))


def test_a_diff_colours_what_went_and_what_came(inception):
    step = next(step for step in inception.steps if step.name == "conv-bn")
    frame = Frame(inception.at(step.number), inception.at(step.number - 1), step)
    dot = pygraphviz.AGraph(string=frame_to_dot(frame))
    colours = [node.attr["color"] for node in dot.nodes()]
    assert (colours.count(RED), colours.count(GREEN)) == (2, 1)


def test_names_stay_text_in_svg():
    svg = ET.fromstring(render_image(gs.to_dot(odd_model(ODD_NAMES)), "svg", "test"))
    assert set(ODD_NAMES) <= {node.text for node in svg.iter(f"{SVG}text")}


def test_names_cannot_drive_a_terminal_or_bend_a_box():
    text = plain_text(frame_to_lines(Frame(odd_model(["\x1b[2J\n", "卷积e\u0301"]))))
    assert "\x1b" not in text and "\\x1b[2J\\n" in text
    rows = text.splitlines()
    middle = next(n for n, row in enumerate(rows) if "卷积" in row)
    assert cell_len(rows[middle]) == cell_len(rows[middle - 1])


HOSTILE = [
    '"]; x [image="a.png"]',
    '<IMG SRC="a.png"/>',
    "&amp; &#0; &nbsp;",
    "a\nb\0\x1b[2J\ufffe",
    'charset="utf-16"',
    "'''\"\"\" ../\\",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_every_sort_of_name_stays_text_in_svg(name):
    proto = model("g (float[2] x) => (float[2] y) { y = d.Op(x) }", domains=', "d" : 1')
    node, dim = proto.graph.node[0], proto.graph.input[0].type.tensor_type.shape.dim[0]
    node.op_type, node.name, dim.dim_param = f"k{name}", f"n{name}", f"d{name}"
    svg = ET.fromstring(render_image(gs.to_dot(gs.load(proto)), "svg", "test"))
    spelt = "a\\nb\\x00\\x1b[2J\\ufffe" if "\0" in name else name
    texts = {node.text.strip() for node in svg.iter(f"{SVG}text")}
    assert {f"k{spelt}", f"n{spelt}", f"[d{spelt}]"} <= texts


def test_a_kind_too_long_for_graphviz_is_shortened():
    proto = model(f"g (float[2] x) => (y) {{ y = d.{'K' * 20_000}(x) }}", domains=', "d" : 1')
    assert "K…K" in render_image(gs.to_dot(gs.load(proto)), "svg", "test").decode()


def test_a_dot_file_cannot_bring_another_into_its_picture(cli):
    Path("secret.svg").write_text('<svg width="9pt" height="9pt"/>')
    Path("g.dot").write_text("""digraph { stylesheet="secret.svg"; fontpath=secret; imagepath=secret
        a [image="secret.svg" URL="secret.svg"]; b [shape=custom shapefile="secret.svg"]
        c [label=<<table><tr><td><img src="secret.svg"/></td></tr></table>>]; a -> b -> c }""")
    for flag in ("--dot", "--svg"):
        result = cli("dump", "g.dot", flag)
        assert result.code == 0 and ">b<" in result.out and "secret" not in result.out


def test_a_slow_layout_says_so_and_is_stopped(monkeypatch):
    monkeypatch.setattr(images, "_CHILD", "import signal; signal.pause()")
    monkeypatch.setattr(images, "QUIET_SECONDS", 0)
    monkeypatch.setattr(images, "TIMEOUT_SECONDS", 1)
    with pytest.warns(GraphscopeWarning, match="m: Graphviz is still.*--around"):
        with pytest.raises(gs.GraphscopeError, match="m: Graphviz took over.*--around"):
            render_image("digraph {}", "svg", "m")
