"""Damaged files of each dialect give a result or one sentence, and a result can be used."""

import json
import random
import re

import pytest

import graphscope as gs
from graphscope.compare.comparison import compare_graphs
from graphscope.describe.json_reports import graph_report
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.request.sources import Request
from graphscope.text.spans import plain_text
from support import DATA, check_graph

SAMPLES = {
    "": r"""digraph "é" { label="a title"; node [shape=record]
        a [label="{<i>in|Añadir|{<l>l|<r>r}}"]
        h [label=<<table><tr><td port="p">H</td></tr></table>>]
        subgraph cluster_x { label=x; a:l -> b [label=1]; subgraph cluster_y { c } }
        a:r -> {b c} -> h:p [headlabel="in 0"]; h -> a:i; b -> c [style=invis] }""",
    "XLA": r"""digraph G { label=<<b>m<br/>Computation main</b>>
        1 [label=<<b>Parameter 0</b><br/>f32[2,3]{1,0}>]
        subgraph cluster_7 { label=<Fused expression for <b>fusion.1</b>>
          2 [label=<<b>tanh.2</b><br/>f32[2,3]{1,0}>]
          3 [label=<<b>sum</b><br/>add<br/>f32[2,3]{1,0}>] }
        4 [label=<ROOT>]
        1 -> 2; 2 -> 3 [headlabel="0"]; 1 -> 3 [headlabel="1"]; 3 -> 4 }""",
    "torch.fx": r"""digraph m { node [shape=record]
        x [label="{name=%x|op_code=placeholder\n|target=x\n|dtype=torch.float32\n|shape=(1, 3)\n}"]
        "l.w" [label="{parameter\ltorch.float32[3, 3]\n}"]
        l [label="{name=%l|op_code=call_function\n|target=torch.ops.aten.mm.default\n|args=(x)}"]
        o [label="{name=%output|op_code=output\n|target=output\n}"]
        x -> l; "l.w" -> l; l -> o }""",
    "OpenVINO": r"""digraph {
        CLONE_0 [label="x\nParameter_1\nopset1::Parameter\n{f32}[1,6]"]
        CLONE_1 [label="x\nParameter_1\nopset1::Parameter\n{f32}[1,6]"]
        CLONE_2 [label="k\nConstant_2\nopset1::Constant\n{i64}[2]\nvalue: [ 2, 3 ]"]
        Add_3 [label="sum\nAdd_3\nopset1::Add\n{f32}[1,6]"]
        Reshape_4 [label="r\nReshape_4\nopset1::Reshape\n{f32}[2,3]"]
        Result_5 [label="r/sink_port_0\nResult_5\nopset1::Result"]
        CLONE_0 -> Add_3 [label="0 -> 0"]; CLONE_1 -> Add_3 [label="0 -> 1"]
        Add_3 -> SEND_1; RECV_1 -> Reshape_4 [label="0 -> 0"]
        CLONE_2 -> Reshape_4 [label="0 -> 1"]; Reshape_4 -> Result_5 }""",
    "OpenCV dnn": r"""digraph G {
        "cluster_1" [label="{c\nConvolution\ngroup: 1\l | r\nReLU\noutput: 1 x 4\lOCV/CPU\n }"
            shape=record]
        "s" [label="s\nSoftmax\noutput: 1 x 4\lOCV/CPU\n"]
        "_input" -> "cluster_1"; "cluster_1" -> "s" }""",
    "TVM": r"""digraph RelayIR {
        "%0" [label="nn.dense" color="#111111"]; "%1" [label="nn.relu" color="#111111"]
        "%2" [label="exp"]; "}" [label="add"]
        "%x" -> "%0"; "%fc.weight" -> "%0"; "%0" -> "%1" -> "%2" -> "}" -> "" }""",
    "LLVM": r"""digraph "CFG for 'f' function" { node [shape=record]
        Node0x1000000 [label="{entry:\l| br i1 %c, label %a, label %b\l|{<s0>T|<s1>F}}"]
        Node0x2000000 [label="{a:\l| br label %entry\l}"]
        Node0x3000000 [label="{b:\l| ret void\l}"]
        Node0x1000000:s0 -> Node0x2000000 -> Node0x1000000; Node0x1000000:s1 -> Node0x3000000 }""",
    "GCC": r"""digraph "f.c" { subgraph "cluster_f" { label="f ()"
        fn_0_basic_block_0 [label="ENTRY"]; fn_0_basic_block_1 [label="EXIT"]
        fn_0_basic_block_2 [shape=record label="{COUNT:9\<bb\ 2\>:\l|if\ (n)\l}"]
        fn_0_basic_block_0:s -> fn_0_basic_block_2:n -> fn_0_basic_block_1:n [label="[100%]"]
        fn_0_basic_block_2:s -> fn_0_basic_block_2:n } }""",
    "GStreamer": r"""digraph pipeline { label="<GstPipeline>\np\n[>]"
        subgraph cluster_a { label="GstFakeSrc\nsrc0\n[>]\nsize=1"
          subgraph cluster_a_src { label=""; a_src [label="src\n[>]"] } }
        subgraph cluster_bin { label="GstBin\nbin0\n[>]"; ghost [label="sink"]
          subgraph cluster_b { label="GstQueue\nq0\n[>]"
            b_sink [label="sink"]; b_src [label="src"] } }
        a_src -> ghost -> b_sink [label="ANY"]; b_sink -> b_src [style="invis"] }""",
    "G-API": (DATA / "gapi_dots/canny_single_backend.dot").read_text(),
    "graphscope": None,
}
PIECE = re.compile(r"\\.|->|\w+|\s+|.", re.DOTALL)
ODD = [*'{}[]<>"|:;\\\0\x1b²↺', "", "", "-1", "9" * 30, "0x1234567", "\\n", "&#0;", "&#xD800;"]
OPERANDS = re.compile(r'("[^"\n]*"|\w+)\s*->\s*("[^"\n]*"|\w+)')


def sample(tool):
    if SAMPLES[tool]:
        return SAMPLES[tool]
    return gs.to_dot(gs.compile(gs.load("sample:diamond"), backends=["npu"]).graph)


def mutated(text, chance):
    """Mostly still DOT, so that the damage reaches the dialects."""
    nodes = [name for pair in OPERANDS.findall(text) for name in pair]
    for _ in range(chance.randint(1, 3)):
        way = chance.randrange(8)
        pieces = text.splitlines(keepends=True) if way == 0 else PIECE.findall(text)
        words = [n for n, piece in enumerate(pieces) if way < 2 or piece[0].isalnum()]
        if way < 5 and words:
            pieces[chance.choice(words)] = chance.choice(
                [pieces[chance.choice(words)], *ODD][: chance.choice([1, 99])]
            )
            text = "".join(pieces)
        elif way == 5:
            text = OPERANDS.sub(
                lambda m: chance.choice([m[0]] * 5 + [f"{m[2]} -> {m[1]}", m[1]]), text
            )
        elif chance.random() < 0.9:
            start, brace, rest = text.rpartition("}")
            label = chance.choice(["", *re.findall(r'\[label="[^"]*"\]', text)])
            statement = " -> ".join(chance.choices(nodes, k=chance.randint(1, 2)))
            text = f"{start} {statement} {label}{brace}{rest}"
        else:
            text = text[: chance.randrange(len(text) + 1)]
    return text


def survives(folder, original, text):
    """Whether it loads."""
    (path := folder / "2.dot").write_text(text)
    try:
        trace = Request(str(path)).trace()
    except gs.GraphscopeError as error:
        assert type(error) is gs.GraphscopeError and "2.dot" in str(error)
        return False
    check_graph(graph := trace.at("end"))
    json.dumps(graph_report(trace, Frame(graph)))
    for view in ("ops", "islands", "lanes"):
        assert plain_text(frame_to_lines(Frame(graph), view)).replace("\n", "").isprintable()
    assert gs.to_dot(graph).replace("\n", "").replace("\t", "").isprintable()
    check_graph(compare_graphs(original, graph).overlay())
    trace.save(folder / "t.gstrace")
    assert gs.open_trace(folder / "t.gstrace").at("end").kinds() == graph.kinds()
    check_graph(end := Request(str(folder)).trace().at("end"))
    assert sorted(end.kinds()) == sorted(graph.kinds())
    return True


@pytest.mark.parametrize("tool", SAMPLES)
def test_damage(tool, tmp_path):
    (tmp_path / "1.dot").write_text(text := sample(tool))
    original, chance = gs.load(tmp_path / "1.dot"), random.Random(0)
    assert dict(original.model.metadata).get("tool", "") == tool
    loaded = [survives(tmp_path, original, mutated(text, chance)) for _ in range(30)]
    assert any(loaded) and not all(loaded)


@pytest.mark.parametrize("tool", ["", "OpenVINO", "graphscope"])
def test_a_file_as_people_save_it(tool, cli, tmp_path):
    (tmp_path / "g.dot").write_text(text := sample(tool))
    (folder := tmp_path / "mes modèles").mkdir()
    expected = cli("dump", "g.dot", "--json").json()
    for encoding, newline in (("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")):
        mark = "\ufeff" * (encoding == "utf-16-be")
        (folder / "g.dot").write_text(mark + text, encoding, newline=newline)
        assert cli("dump", folder / "g.dot", "--json").json() == expected
