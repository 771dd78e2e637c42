"""The modules view and the list of islands, as `dump` gives them."""

import re

import onnx
import pygraphviz
import pytest

import graphscope as gs
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.text.op_names import telling_name
from graphscope.text.spans import plain_text
from layered_models import FUSING, encoder
from support import LIGHT, PUBLIC_ONNX, model, public_folder


@pytest.fixture
def dump(cli):
    def run(proto, *words):
        onnx.save(proto, "m.onnx")
        result = cli("dump", "m.onnx", "--backend", "npu", *words)
        return result.out or result.err

    return run


def test_equal_layers_are_drawn_once_with_shapes_and_bound_bytes(dump):
    text = dump(encoder(), "--view", "modules", "--shape", "length=128")
    assert "encoder.layer.{0…5}  ×6 alike" in text and text.count("attention") == 1
    assert "B×128×8  4 kB" in text and "B=1 L=128" in text.splitlines()[0]


def test_the_odd_layer_is_split_out_and_opened(dump):
    rows = [
        row.strip("║ ").split("  ")[0]
        for row in dump(encoder(odd=3), "--view", "modules").splitlines()
    ]
    first = rows.index("▸ {0…2} ×3")
    assert rows[first + 1 : first + 3] == ["▾ 3 ≠", "▸ attention"] and "▸ {4,5} ×2" in rows


def test_other_attributes_wiring_or_backends_make_a_layer_odd(dump):
    def edited(name, edit):
        proto = encoder()
        edit(next(node for node in proto.graph.node if node.name == f"/encoder/layer.4/{name}"))
        return dump(proto, "--view", "modules", "--at", "start")

    assert "▾ 4 ≠" in edited(
        "attention/Softmax", lambda n: n.attribute.append(onnx.helper.make_attribute("axis", 1))
    )
    assert "▾ 4 ≠" in edited("attention/MatMul_1", lambda n: n.input.__setitem__(1, "q4"))
    assert "▾ 1 ≠" in dump(encoder(), "--view", "modules", "--place", "*layer.1/Add=onnxruntime")


def test_a_closed_module_bears_the_mark_of_the_step(dump):
    text = dump(encoder(), *FUSING, "--view", "modules", "--at", "apply-rules:3")
    assert "~ 2" in text and "~ mlp" in text and "▸ attention" in text


def test_inside_a_module_names_are_relative_and_copies_are_marked(dump):
    text = dump(encoder(), "--module", "layer.2.attention")
    assert "layer.2 ‹3 of 6› › attention" in text and "/encoder" not in text
    assert "█ query  MatMul" in text and "░ Softmax" in text and "⇣ B×L×L  1 kB" in text
    assert "from layer.1" in text and "to layer.2.mlp" in text


def test_a_module_that_is_unknown_or_ambiguous_gets_a_sentence(dump):
    assert "did you mean 'encoder'" in dump(encoder(), "--module", "encodre")
    assert "could be encoder.layer.0.mlp or" in dump(encoder(), "--module", "mlp")
    assert "cannot go with --view lanes" in dump(encoder(), "--module", "embed", "--view", "lanes")


def test_dot_nests_the_clusters(dump):
    dot = dump(encoder(odd=3), "--view", "modules", "--dot")
    root = pygraphviz.AGraph(string=dot)  # it owns the subgraphs' memory
    graph, labels = root, []
    while graph.subgraphs():
        (graph,) = graph.subgraphs()
        labels.append(re.search(rf"(?s){graph.name} {{.*?label=<(.*?)> \w+=", dot)[1])
    assert labels[0] == "encoder" and "×6" in labels[1] and labels[2:] == ["3 differs"]
    assert any("attention" in node.attr["label"] for node in graph.nodes())


def test_modules_that_feed_each_other_are_drawn_with_the_wire_back_named():
    steps = [f'["/{"ab"[n // 4 % 2]}/Exp_{n}"] v{n + 1} = Exp(v{n})' for n in range(12)]
    graph = gs.load(model(f"g (float[2] v0) => (float[2] v12) {{ {' '.join(steps)} }}"))
    text = plain_text(frame_to_lines(Frame(graph), "modules"))
    assert "▸ a" in text and "▸ b" in text and "◄─" in text


def test_the_islands_view_says_how_bad_what_repeats_and_what_cuts(cli):
    source = public_folder() / "onnx/ppocr-cls/model.onnx"
    text = cli("dump", source, "--backend", "npu", "--view", "islands", "--shape", "1x3x48x192").out
    assert text.startswith(" 58 islands: 29 on npu (95 ops), 29 on ort (30 ops). 3.3 MB is copied")
    assert "the same cuts, ×8" in text and "18  npu has no HardSwish kernel" in text
    assert "GlobalAvgPool Conv Relu Conv" in text and "cut by HardSigmoid" in text
    assert len(text.splitlines()) <= 40


@pytest.mark.parametrize(
    "name", ["inception_v1", "resnet50", "densenet121", "shufflenet", *PUBLIC_ONNX]
)
def test_every_module_of_real_models_draws_and_every_op_has_a_place(name):
    path = (
        public_folder() / "onnx" / name / "model.onnx"
        if name in PUBLIC_ONNX
        else LIGHT / f"light_{name}.onnx"
    )
    frame = Frame(gs.load(path))
    for module in frame.modules.root.walk():
        text = plain_text(frame_to_lines(frame, "modules", module=module.path, width=76))
        assert max(map(len, text.splitlines())) <= 80, text
    assert frame.table.count(frame.modules.root) == len(frame.graph.ops(0))


def test_a_model_with_no_paths_has_an_overview_of_a_screen(cli):
    text = cli("dump", public_folder() / "onnx/ppocr-cls/model.onnx", "--view", "modules").out
    assert "×9" in text and len(text.splitlines()) <= 22


def test_a_short_name_keeps_the_layer_and_the_last_module():
    name = "/encoder/layer.11/attention/self/query/MatMul"
    assert [telling_name(name, "MatMul", cells) for cells in (60, 24, 18, 12)] == [
        name, "11/attention/self/query", "11/atte/self/query", "11/a/s/query",
    ]  # fmt: skip
