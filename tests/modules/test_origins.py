"""Each op's module and source line, from the file and through rewrites."""

import json

import onnx
import pytest

import graphscope as gs
from graphscope.modules.origins import Origin, scopes_in_name
from graphscope.modules.repeats import find_repeats
from layered_models import FUSING, encoder
from support import model, public_folder


def places(cli, *words):
    ops = cli("dump", *words, "--json").json()["ops"]
    return {op["name"]: (op["module"], op["module_class"], op["source"]) for op in ops}


@pytest.mark.parametrize("name", ["bert", "vit"])
def test_a_dynamo_export_has_the_modules_and_lines_that_torch_gave(cli, name):
    folder = public_folder() / "exports" / name
    case, found = (
        json.loads((folder / "case.json").read_text()),
        places(cli, folder / "model.onnx", "--at", "start"),
    )
    for op in case["ops"]:
        file, line = op["source"].split(":")
        assert found[op["op"]] == (
            op["scope"],
            op["module_class"],
            {"file": file, "line": int(line)},
        )
    overview = cli("dump", folder / "model.onnx", "--view", "modules", "--at", "start").out
    assert f"×{next(iter(case['repeated'].values()))} alike" in overview


@pytest.mark.parametrize("compiler", [(), ("--with", "onnxruntime")])
def test_rewritten_ops_keep_a_module_and_a_line_also_in_a_trace(cli, compiler):
    source = public_folder() / "exports/bert/model.onnx"
    found = places(cli, source, *compiler)
    in_layers = [line for module, _, line in found.values() if ".layer." in (module or "")]
    assert len(in_layers) > 50 and all(in_layers)
    cli("record", source, *compiler, "-o", "t.gstrace")
    assert places(cli, "t.gstrace") == found


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/encoder/layer.4/output/LayerNorm/ReduceMean_1", "encoder.layer.4.output.LayerNorm"),
        ("/model/encoder/2/reparam_conv/Conv", "model.encoder.2.reparam_conv"),
        ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1"),
        ("model_1/cqt/transpose_38;model_1/other/transpose_38", "model_1.cqt"),
        ("/Add", ""),
        ("p2o.Add.48", None),
    ],
)
def test_a_path_in_a_name_gives_the_module(name, module):
    assert Origin(scopes_in_name(name)).module == module


def test_a_fused_op_is_in_the_module_of_the_ops_that_it_replaces(cli):
    onnx.save(encoder(), "m.onnx")
    ops = cli("dump", "m.onnx", *FUSING, "--json").json()["ops"]
    assert [op["module"] for op in ops if op["kind"] == "Sub"] == [
        f"encoder.layer.{n}.mlp" for n in range(6)
    ]
    assert "module   encoder.layer.2.mlp" in cli("why", "m.onnx", "/encoder/layer.2/mlp/Neg").out
    assert "in encoder.layer.2.mlp" in cli("log", "m.onnx", *FUSING).out
    assert "-12  +6  ~6  encoder.layer.*.mlp" in cli("diff", "m.onnx", *FUSING).out


def test_verify_and_diff_name_the_module(cli):
    onnx.save(encoder(), "a.onnx")
    onnx.save(encoder(odd=3), "b.onnx")
    assert "modules  encoder.layer.3.mlp" in cli("diff", "a.onnx", "b.onnx").out
    report = json.loads(cli("verify", "a.onnx", *FUSING, "--json").out)
    assert report["modules"] == ["encoder.layer.0.mlp"]


@pytest.mark.parametrize(
    "text",
    ["__import__('os').abort()", "['a', 'b'", "[" * 100_000, "['" + "x" * 70_000 + "']", "[1, 2]"],
    ids=["code", "cut", "deep", "huge", "numbers"],
)
def test_malformed_metadata_is_ignored_with_a_note(cli, text):
    proto = model('g (float[2] x) => (float[2] y) { ["/block/Exp"] y = Exp(x) }', ir=10)
    proto.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=text)
    onnx.save(proto, "m.onnx")
    result = cli("dump", "m.onnx", "--json")
    assert result.json()["ops"][0]["module"] == "block"
    assert "pkg.torch.onnx.name_scopes" in result.err


def test_layers_with_no_names_are_found_by_their_structure():
    text = gs.to_dot(gs.load(encoder(paths=False)), view="modules")
    assert "block.{0…5}  ×6 alike" in text


def test_repeats_may_differ_a_little_and_are_cut_where_that_is_cheapest():
    tokens = "xy" + "abcdefghij" * 2 + "abcdZefghij" + "abcdefghij" + "z"
    costs = [0 if token in "az" else 1 for token in tokens]
    (run,) = find_repeats(tokens, costs)
    assert [block.start for block in run] == [2, 12, 22, 33]
    assert find_repeats("abcdefghijklmnop") == []
