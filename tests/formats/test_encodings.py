"""Names with different bytes stay different, in every reader."""

import json

import numpy as np
import pytest

import graphscope as gs
from graphscope.base.errors import GraphscopeWarning
from support import caffemodel, floats, model

# In both code pages, no byte of either name is valid UTF-8, and the names are equally long.
NAMES = {"gbk": ("甲", "乙"), "cp1252": ("é", "è"), "shift_jis": ("あ", "い")}
PROTOTXT = """input: "x" input_shape {{ dim: 1 dim: 4 }}
layer {{ name: "relu" type: "ReLU" bottom: "x" top: "{0}" }}
layer {{ name: "tanh" type: "TanH" bottom: "x" top: "{1}" }}
layer {{ name: "sum" type: "Eltwise" bottom: "{0}" bottom: "{1}" top: "y" }}"""
ONNX_TEXT = """g (float[1,4] x) => (float[1,4] y) {{
"{0}" = Relu(x) "{1}" = Tanh(x) y = Add("{0}", "{1}") }}"""
ONNX_PROTOBUF_TEXT = """ir_version: 8 opset_import {{ version: 17 }} graph {{
node {{ input: "x" output: "{0}" op_type: "Relu" }}
node {{ input: "x" output: "{1}" op_type: "Tanh" }}
node {{ input: "{0}" input: "{1}" output: "y" op_type: "Add" }}
input {{ name: "x" type {{ tensor_type {{ elem_type: 1 }} }} }} output {{ name: "y" }} }}"""
IR = """<?xml version="1.0"{2}?><net name="n" version="10"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="1,4" element_type="f32"/>
<output><port id="0" precision="FP32"><dim>1</dim><dim>4</dim></port></output></layer>
<layer id="1" name="{0}" type="Relu" version="opset1"><input><port id="0"/></input>
<output><port id="1" precision="FP32"><dim>1</dim><dim>4</dim></port></output></layer>
<layer id="2" name="{1}" type="Tanh" version="opset1"><input><port id="0"/></input>
<output><port id="1" precision="FP32"><dim>1</dim><dim>4</dim></port></output></layer>
<layer id="3" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
<edge from-layer="2" from-port="1" to-layer="3" to-port="0"/></edges></net>"""


def spelt_out(name, encoding):
    return "".join(f"\\x{byte:02x}" for byte in name.encode(encoding))


@pytest.mark.parametrize("encoding", NAMES)
@pytest.mark.parametrize("text", [PROTOTXT, ONNX_TEXT, ONNX_PROTOBUF_TEXT], ids=range(3))
def test_tensors_named_in_a_code_page_stay_apart(text, encoding, tmp_path):
    (path := tmp_path / "model").write_bytes(text.format(*NAMES[encoding]).encode(encoding))
    with pytest.warns(GraphscopeWarning, match="not in the UTF-8 encoding"):
        graph = gs.load(path)
    x = floats(1, 4)
    y = gs.compile(graph).run({"x": x})["y"]
    np.testing.assert_allclose(y, np.maximum(x, 0) + np.tanh(x), rtol=1e-6)
    relu = next(op for op in graph.ops() if op.kind == "Relu")
    assert graph.value(relu.outputs[0]).name == spelt_out(NAMES[encoding][0], encoding)


@pytest.mark.filterwarnings("ignore:.*not in the UTF-8 encoding")
@pytest.mark.parametrize("text", [PROTOTXT, ONNX_TEXT, ONNX_PROTOBUF_TEXT], ids=range(3))
@pytest.mark.parametrize("names", [("表a", "病"), ("機能", "機")], ids=["inside", "last"])
def test_a_second_byte_that_is_a_backslash_escapes_nothing(names, text, tmp_path):
    (path := tmp_path / "model").write_bytes(text.format(*names).encode("shift_jis"))
    y = gs.compile(gs.load(path)).run({"x": (x := floats(1, 4))})["y"]
    np.testing.assert_allclose(y, np.maximum(x, 0) + np.tanh(x), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*not in the UTF-8 encoding")
def test_a_stray_byte_is_not_the_text_that_spells_it(tmp_path):
    (path := tmp_path / "model").write_bytes(PROTOTXT.format("é", r"\\xe9").encode("cp1252"))
    assert len(set(gs.load(path).op("sum").inputs)) == 2


def test_a_model_with_such_names_equals_itself(cli, tmp_path):
    proto = model("g (float[2] AA) => (float[2] BB) { BB = Neg(AA) }")
    data = proto.SerializeToString().replace(b"AA", b"\xe9A").replace(b"BB", b"\xe8B")
    (tmp_path / "m.onnx").write_bytes(data)
    assert cli("verify", "m.onnx", "--against", "m.onnx").code == 0


@pytest.mark.filterwarnings("ignore:.*not in the UTF-8 encoding")
def test_layers_named_in_a_code_page_find_their_own_weights(tmp_path):
    text = """input: "x" input_shape { dim: 1 dim: 2 }
    layer { name: "AA" type: "Scale" bottom: "x" top: "a" }
    layer { name: "BB" type: "Scale" bottom: "x" top: "b" }"""
    weights = caffemodel({"AA": [np.float32([2, 3])], "BB": [np.float32([5, 7])]})
    for suffix, data in (("prototxt", text.encode()), ("caffemodel", weights)):
        renamed = data.replace(b"AA", "甲".encode("gbk")).replace(b"BB", "乙".encode("gbk"))
        (tmp_path / f"net.{suffix}").write_bytes(renamed)
    outputs = gs.compile(gs.load(tmp_path / "net.prototxt")).run({"x": np.float32([[1, 1]])})
    assert (outputs["a"].tolist(), outputs["b"].tolist()) == ([[2, 3]], [[5, 7]])


@pytest.mark.parametrize(("encoding", "names"), [*NAMES.items(), ("IBM437", ("é", "è"))])
def test_xml_is_read_in_the_encoding_that_it_declares(encoding, names, tmp_path):
    text = IR.format(*names, f' encoding="{encoding}"')
    (path := tmp_path / "net.xml").write_bytes(text.encode(encoding))
    assert tuple(op.name for op in gs.load(path).ops()) == names


def test_xml_that_declares_no_encoding_has_its_stray_bytes_spelt_out(tmp_path):
    (path := tmp_path / "net.xml").write_bytes(IR.format("é", "è", "").encode("cp1252"))
    with pytest.warns(GraphscopeWarning, match="spelt out"):
        assert [op.name for op in gs.load(path).ops()] == ["\\xe9", "\\xe8"]


@pytest.mark.parametrize(
    ("setting", "encoding", "names"),
    [
        ("charset=latin1;", "latin-1", ["Entrée", "Größe"]),
        ('graph [charset="ISO-8859-1"]', "latin-1", ["Entrée", "Größe"]),
        ('charset="big-5";', "big5", ["輸入", "成功"]),
        ('label="charset=latin1";', "utf-8", ["Entrée", "Größe"]),
        ("charset=latin1;", "utf-16", ["Entrée", "Größe"]),
    ],
)
def test_dot_is_read_in_its_charset(setting, encoding, names, tmp_path):
    text = 'digraph {{ "{}" -> "{}"; {} }}'.format(*names, setting)
    (path := tmp_path / "g.dot").write_bytes(text.encode(encoding))
    assert [op.name for op in gs.load(path).ops()] == names


def test_dot_nodes_in_an_undeclared_code_page_stay_apart(cli, tmp_path):
    (tmp_path / "g.dot").write_bytes(
        'digraph { é -> "è" [label=x]; é [label=Aé] }'.encode("cp1252")
    )
    result = cli("dump", "g.dot", "--json")
    ops = [(op["name"], op["kind"]) for op in json.loads(result.out)["ops"]]
    assert ops == [("\\xe9", "A\\xe9"), ("\\xe8", "\\xe8")]
    assert "not in the UTF-8 encoding" in result.err


def test_a_profile_may_have_a_description_in_a_code_page(cli, tmp_path):
    text = 'name = "edge"\ndescription = "Größe"\n[ops]\nConv = {}\n'
    (tmp_path / "edge.toml").write_bytes(text.encode("cp1252"))
    report = cli("dump", "sample:diamond", "--backend", "edge.toml", "--json").json()
    assert "edge" in {island["backend"] for island in report["islands"]}
