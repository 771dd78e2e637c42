"""`report`: what is in the file, and what is not. The page itself is tried in test_browser.py."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from support import DATA, floats, minilm_file, model

HALF = DATA / "precision/norm-overflow"
OVERFLOW = [
    HALF / "model.onnx",
    "--against",
    HALF / "converted.onnx",
    "--inputs",
    HALF / "inputs.npz",
]
BUG = [DATA / "live/ort-layernorm-swapped-sub/model.onnx", "--with", "onnxruntime"]


def report(cli, *words, name="r.html"):
    result = cli("report", *words, "-o", name)
    assert result.code == 0 and not result.out, result.err
    return Path(name).read_text()


@pytest.mark.parametrize("name", ["r.html", "r.md"])
def test_it_leads_with_the_answers_and_holds_no_path(name, cli, tmp_path):
    text = report(cli, *OVERFLOW, name=name)
    assert text.index("Overflow in float16") < text.index("The graph")
    assert str(DATA) not in text and str(tmp_path) not in text
    text = report(cli, "sample:inception", name=name)
    assert text.index("Right") < text.index("blocking ops") < text.index("The graph")


def test_it_holds_no_weights(cli):
    weights = "2.03, 1.27, 1.36, 1.37"
    assert weights in cli("diff", *BUG, "--at", "1").out and weights not in report(cli, *BUG)


def test_every_sort_of_source_has_a_report(cli):
    cli("record", "sample:inception", "-o", "t.gstrace")
    cli("dump", "sample:diamond", "--dot", "--each", "pass", "-o", "dumps")
    Path("g.dot").write_text("digraph { first -> second }")
    assert "blocking ops" in report(cli, "t.gstrace") and "second" in report(cli, "g.dot")
    assert "were not checked" in report(cli, "dumps")


def test_a_failed_compilation_is_reported(cli):
    text = report(cli, "sample:deep", "--plugin", "sample:cyclic-islands", "--backend", "npu")
    assert "The compilation failed" in text and "Go to the step at fault" in text


@pytest.mark.parametrize("source", ["secret.onnx", "secret.gstrace"])
def test_anonymise_leaves_no_name(source, cli):
    text = """secret_graph (float[secret_rows,4] secret_in) => (secret_out) {
        ["/secret_block.0/MatMul"] secret_a = MatMul(secret_in, secret_w)
        ["/secret_block.0/Erf"] secret_b = Erf(secret_a) [secret_same] secret_c = Identity(secret_b)
        ["/secret_block.1/Relu"] secret_out = Relu(secret_c) }"""
    onnx.save(model(text, secret_w=floats(4, 4)), "secret.onnx")
    np.savez("secret.npz", secret_in=floats(2, 4))
    options = ["--backend", "npu", "--island", "*Relu=secret_island"]
    cli("record", "secret.onnx", *options, "-o", "secret.gstrace")
    words = [source, *[*options, "--inputs", "secret.npz"] * source.endswith("onnx")]
    assert "secret" in report(cli, *words)
    for name in ("r.html", "r.md"):
        anonymous = report(cli, *words, "--anonymise", name=name)
        assert "secret" not in anonymous and "Erf" in anonymous and "islands" in anonymous


def test_an_anonymous_report_has_the_same_finding(cli):
    assert "Overflow in float16" in report(cli, *OVERFLOW, "--anonymise")
    assert (
        "LayerNormFusion" in (text := report(cli, *BUG, "--anonymise"))
        and "reducemean_1" not in text
    )


def test_names_stay_text_in_markdown(cli):
    proto = model("g (float[1,4] x) => (y) { a = Relu(x) b = Erf(a) y = Relu(b) }")
    proto.graph.node[1].name = "<img src=x> [link](http://x) ``` @user"
    onnx.save(proto, "m.onnx")
    html = (
        MarkdownIt().enable("table").render(report(cli, "m.onnx", "--backend", "npu", name="r.md"))
    )
    assert "&lt;img src=x&gt;" in html and "<img" not in html and "<a " not in html


def test_a_report_that_cannot_be_made_leaves_the_old_file(cli, monkeypatch):
    Path("r.html").write_text("old")
    monkeypatch.setattr("graphscope.draw.graphviz.inline_svg._CHILD", "raise SystemExit(1)")
    assert "Graphviz failed" in cli("report", "sample:diamond", "-o", "r.html").err
    assert Path("r.html").read_text() == "old"
    assert "name it .html or .md" in cli("report", "sample:diamond", "-o", "r.pdf").err


def test_pictures_say_what_they_show(cli):
    svg = cli("dump", "sample:inception", "--svg").out
    assert all(words in svg for words in ("sample:inception", " islands", "Cut by", "on npu"))
    assert cli("verify", *BUG, "--reduce", "out").code == 1
    assert (
        "is wrong in" in Path("out/model.svg").read_text()
        and "(model.svg)" in Path("out/report.md").read_text()
    )


@pytest.mark.slow
def test_minilm_fits_a_mail_and_a_slide(cli):
    text = report(cli, minilm_file(), "--backend", "npu")
    assert len(text.encode()) < 3e6 and "leaves out" in text
    cli("dump", minilm_file(), "--backend", "npu", "-o", "m.png")
    width, height = Image.open("m.png").size
    assert width <= 1920 and height <= 1080


def test_an_anonymous_trace_is_not_compared_with_anything(cli):
    cli("record", "sample:diamond", "-o", "t.gstrace")
    result = cli("report", "t.gstrace", "--against", "b.onnx", "--anonymise", "-o", "r.md")
    assert result.code == 2 and "--against do not apply" in result.err
