"""The plan of changes to a model for one of our own backends, and the file that --fix writes."""

import numpy as np
import onnx
import pytest

from graphscope.base.name_globs import globs_for
from support import assert_outputs, floats, model, oracle, public_folder

W = {"w": floats(4, 4), "c": np.array(3, np.float32), "k": np.array(2, np.float32)}
PLUGIN = """
import graphscope as gs
import numpy as np

@gs.rule("mine", gs.P.op("{}", "x"))
def mine(m, b):
    x = m["x"]
    return {}

plugin = gs.Plugin(api=1, rewrites=[mine])
"""


def between_products(body, opset=17):
    text = f"g (float[2,4] x) => (float[2,4] y) {{ a = MatMul(x, w) {body} y = MatMul(b, w) }}"
    return model(text, opset, **W)


@pytest.fixture
def why(cli, tmp_path):
    def run(proto, *words, kinds=None):
        onnx.save(proto, "m.onnx")
        ops = "".join(f"{kind} = {{}}\n" for kind in (kinds or "").split())
        (tmp_path / "d.toml").write_text(f'name = "d"\n[ops]\n{ops}')
        return cli("why", "m.onnx", "--backend", "d.toml" if kinds else "npu", *words)

    return run


def test_ppocr_goes_from_58_islands_to_6_and_the_file_keeps_that(cli):
    source = public_folder() / "onnx/ppocr-cls/model.onnx"
    report = cli("why", source, "--backend", "npu", "--fix", "out.onnx", "--json").json()
    assert [report["island_count"], *(e["island_count"] for e in report["plan"])] == [58, 24, 6]
    last = report["plan"][-1]
    assert last["exact"] and last["tried"] and last["partitions"] == 3
    assert cli("why", source, "--backend", "npu", *last["options"], "--json").json()["plan"] == []
    assert cli("why", "out.onnx", "--backend", "npu", "--json").json()["island_count"] == 6
    feeds = {"x": floats(2, 3, 48, 96)}  # it is still dynamic
    assert_outputs(oracle(onnx.load("out.onnx"), feeds), oracle(source, feeds))
    text = cli("why", source, "--backend", "npu").out
    order = ("our own rule hard-swish made them", "58 → 24 → 6 islands", "--support npu:HardSwish")
    assert sorted(order, key=text.index) == list(order)


def test_cures_that_help_only_together_are_one_entry(why):
    (entry,) = why(between_products("d = Div(a, c) b = HardSigmoid(d)"), "--json").json()["plan"]
    assert set(entry["options"][1::2]) == {"div-as-mul", "expand-hard-sigmoid"}
    assert entry["island_count"] == 1 and entry["text"].startswith("together")


def test_a_cure_is_followed_by_those_for_the_ops_that_it_makes(why):
    result = why(between_products("b = Softsign(a)"), "--json", kinds="MatMul Relu Mul Add Div")
    assert result.json()["plan"][-1]["options"][1::2] == ["expand-softsign", "abs-as-relu"]


def test_an_inexact_cure_comes_last_and_says_by_how_much(why):
    proto = between_products("g = Gelu(a) m = MatMul(g, w) b = Div(m, c)", opset=20)
    first, second = why(proto, "--json").json()["plan"]
    assert (first["exact"], second["exact"], second["island_count"]) == (True, False, 1)
    assert "outputs move by" in second["text"] and "same outputs" in first["text"]


def test_a_cure_that_does_not_help_is_not_planned(why):
    report = why(between_products("b = Softmax(a)"), "--json").json()
    assert report["plan"] == [] and report["partitions"] == 2
    ((kind, reason),) = ((op["kind"], op["reason"]) for op in report["host_ops"])
    assert (kind, reason["code"]) == ("Softmax", "unsupported-op")


def test_a_plugin_adds_a_rewrite_which_is_checked_like_ours(why, cli, tmp_path):
    (tmp_path / "wrong.py").write_text(PLUGIN.format("Softsign", 'b.op("Relu", x)'))
    assert "mine" in cli("list", "rewrites", "--plugin", "wrong.py").out
    result = why(between_products("b = Softsign(a)"), "--plugin", "wrong.py")
    assert "Left out: respell 1 Softsign op with mine: outputs move by" in result.out
    (tmp_path / "right.py").write_text(
        PLUGIN.format("Neg", 'b.op("Mul", x, b.const(np.float32(-1)))')
    )
    plan = why(between_products("b = Neg(a)"), "--plugin", "right.py", "--json").json()["plan"]
    assert [(e["options"], e["exact"]) for e in plan] == [(["--rewrite", "mine"], True)]


def test_without_weights_a_plan_says_that_it_is_unchecked(cli, tmp_path):
    proto = between_products("b = HardSigmoid(a)")
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "m.data").unlink()
    (entry,) = cli("why", "m.onnx", "--backend", "npu", "--json").json()["plan"]
    assert "outputs not checked" in entry["text"] and entry["island_count"] == 1


def test_the_fixed_file_differs_only_where_the_plan_does(why):
    proto = between_products(
        "two = Constant<value_float=2.0>() i = Identity(a) e = Mul(i, two) "
        "h = Mul(c, k) [div] b = Div(e, h)"
    )
    proto.producer_name, proto.graph.node[2].doc_string = "mine", "left alone"
    onnx.helper.set_model_props(proto, {"author": "me"})
    (div,) = (node for node in proto.graph.node if node.name == "div")
    div.metadata_props.add(key="where", value="here")
    assert "wrote out.onnx, with 1 change: 1 island" in why(proto, "--fix", "out.onnx").err
    fixed = onnx.load("out.onnx")
    onnx.checker.check_model(fixed, full_check=True)
    gone = [node for node in proto.graph.node if node not in fixed.graph.node]
    (new,) = (node for node in fixed.graph.node if node not in proto.graph.node)
    assert [node.output[0] for node in gone] == ["h", "b"]
    assert (new.op_type, new.output, new.metadata_props) == ("Mul", ["b"], div.metadata_props)
    for field in ("producer_name", "metadata_props", "opset_import", "ir_version"):
        assert getattr(fixed, field) == getattr(proto, field)
    assert (fixed.graph.input, fixed.graph.output) == (proto.graph.input, proto.graph.output)
    assert_outputs(oracle(fixed, {"x": floats(2, 4)}), oracle(proto, {"x": floats(2, 4)}))


def test_each_of_two_equal_ops_is_fixed_though_we_merge_them(why):
    proto = between_products("p = HardSigmoid(a) q = HardSigmoid(a) b = Add(p, q)")
    why(proto, "--fix", "out.onnx")
    assert "HardSigmoid" not in {node.op_type for node in onnx.load("out.onnx").graph.node}
    feeds = {"x": floats(2, 4)}
    assert_outputs(oracle(onnx.load("out.onnx"), feeds), oracle(proto, feeds))


def test_external_weights_go_beside_the_fixed_file(cli, tmp_path):
    text = "g (float[2,64] x) => (y) { a = MatMul(x, w) y = HardSigmoid(a) }"
    proto, feeds = model(text, w=floats(64, 64)), {"x": floats(2, 64)}
    expected = oracle(proto, feeds)
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "far").mkdir()
    assert cli("why", "m.onnx", "--backend", "npu", "--fix", "far/out.onnx").code == 0
    assert (tmp_path / "far/out.onnx").stat().st_size < 2000
    assert_outputs(oracle(tmp_path / "far/out.onnx", feeds), expected)


def test_it_says_when_our_own_rules_would_undo_the_file(why):
    result = why(between_products("b = Clip(a, k, c)"), "--fix", "out.onnx", kinds="MatMul Min Max")
    assert "1 island with --rewrite clip-as-min-max, and 3 without" in result.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fix", "m.onnx"], "this is one of the inputs"),
        (["--fix", "out.svg"], "name it .onnx"),
        (["a", "--fix", "out.onnx"], "name no OP"),
        (["--option", "a=b"], "--with"),
    ],
)
def test_bad_usage_is_refused_at_once(why, words, message):
    result = why(between_products("b = Relu(a)"), *words)
    assert result.code == 2 and message in result.err and not result.out


def test_globs_cover_the_wanted_ops_and_no_others():
    wanted = [f"/layer.{n}/Add" for n in range(12)] + ["mul1", "mul3", "a[0]"]
    owners = {name: name for name in [*wanted, "/layer.0/Add_1", "mul2"]}
    assert list(globs_for(wanted, owners)) == ["/layer.*/Add", "mul[13]", "a[[]0]"]
