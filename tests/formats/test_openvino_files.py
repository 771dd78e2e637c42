"""IR as a file: its names, its weights, how people save it, and how it goes wrong."""

import re

import numpy as np
import openvino as ov
import openvino.opset15 as o
import pytest

import graphscope as gs
from formats.openvino_files import Legacy, f, i, model_of, node, on_cpu, saved
from graphscope.base.errors import GraphscopeWarning, WeightsError
from graphscope.ir.facts import SourceLayer
from support import assert_outputs

pytestmark = pytest.mark.filterwarnings("error::graphscope.base.errors.GraphscopeWarning")

X, W, B = f(1, 2, 3, 3), f(40, 18), f(40)
Y = {"fc": np.maximum(X, 0).reshape(1, -1) @ W.T + B}


def small():
    legacy = Legacy()
    (y,) = legacy.add("ReLU", "relu", [legacy.input("data", X.shape)], [X.shape])
    (y,) = legacy.add("Reshape", "flat", [y, legacy.const(i(1, 18, dtype="i"))], [(1, 18)])
    legacy.add("FullyConnected", "fc", [y], [(1, 40)], "out-size=40", {"weights": W, "biases": B})
    return legacy


def run(path, feeds=None, **options):
    return gs.interpret(gs.load(path, **options))(feeds or {"data": X})


def constants(graph):
    return {tensor for op in graph.ops() for v in op.inputs if (tensor := graph.constant(v))}


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: (
        text.replace("UTF-8", "ISO-8859-1").replace("test", "é").encode("latin-1")
    ),
    "latin-1 that claims UTF-8": lambda text: text.replace("test", "é").encode("latin-1"),
    "doctype": lambda text: text.replace("<net ", "<!DOCTYPE net>\n<net ").encode(),
    "comment first": lambda text: f"\n<!-- a <net> -->\n{text}".encode(),
    "comments inside": lambda text: text.replace("<dim>", "<!-- c -->\t<dim>\t").encode(),
    "no declaration": lambda text: text.partition("\n")[2].encode(),
    "upper case": lambda text: (
        text.upper().replace('"DATA"', '"data"').replace('"FC"', '"fc"').encode()
    ),
    "old tags": lambda text: (
        text.replace("<data out", "<fc_data out")
        .replace("<blobs>", "")
        .replace("</blobs>", "")
        .encode()
    ),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_it_reads_the_same_however_it_was_saved(how, tmp_path):
    path = small().save(tmp_path).rename(tmp_path / "model.txt")
    path.write_bytes(SAVED_AS[how](path.read_text()))
    assert_outputs(run(path), Y)


def test_layers_may_come_in_any_order_and_depth(tmp_path):
    legacy = Legacy()
    y = legacy.input("data", (2,))
    for n in range(1500):
        (y,) = legacy.add("Custom", f"n{n}", [y], [(2,)])
    legacy.layers.reverse()
    assert [op.name for op in gs.load(legacy.save(tmp_path)).ops()] == [
        f"n{n}" for n in range(1500)
    ]


FAULTS = [
    ("</layers>", "", r"its XML is malformed \(mismatched tag: line \d+"),
    ("<net ", '<!DOCTYPE n [<!ENTITY a "b">]><net ', "it declares XML entities"),
    ('version="5"', 'version="9"', "this is IR version 9"),
    ('version="5"', "", "<net>: it lacks the attribute version"),
    ("net", "storage", "this is XML of <storage>"),
    ('to-port="2"', "", "<edge> number 3: it lacks the attribute to_port"),
    ('out-size="40"', "", r"layer 'fc' \(FullyConnected\): it lacks the attribute out_size"),
    ('out-size="40"', 'out-size="many"', "layer 'fc' .*must be a whole number, not 'many'"),
    ('out-size="40"', 'out-size="41"', "layer 'fc' .*a blob has 2,880 bytes, but 41×18 numbers"),
    ('type="ReLU"', "", r"layer 'relu' \(no type\): it lacks the attribute type"),
    ('type="ReLU"', 'type="Eltwise"', "layer 'relu' .*it takes at least 2 inputs, not 1"),
    ("<dim>40<", "<dim>4o<", "layer 'fc' .*'4o' is not a size"),
    ('<layer id="4"', '<layer id="1"', "layer 'fc' .*its id 1 is that of 'relu' too"),
    ('from-layer="3"', 'from-layer="8"', "layer 'fc' .*from layer id 8, which does not exist"),
    ('"3" from-port="4"', '"3" from-port="0"', "layer 'fc' .*port 0, which is no output of 'flat'"),
    ('<edge from-layer="3"', '<old from-layer="3"', "layer 'fc' .*no edge leads to its port 0"),
    ('to-layer="3" to-port="2"', 'to-layer="3" to-port="0"', "layer 'flat' .*two edges lead to"),
    ('from-layer="0" from-port="0"', 'from-layer="4" from-port="2"', "layer '.*it is in a cycle"),
]


@pytest.mark.parametrize(("old", "new", "message"), FAULTS)
def test_a_fault_names_the_file_the_layer_and_the_cause(old, new, message, tmp_path):
    path = small().save(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(gs.GraphscopeError, match=f"model.xml: {message}"):
        gs.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "layer 'fc' reads up to byte 3,048; it is cut short"),
        (lambda data: b"", "layer 'const2' reads up to byte 8"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "layer 'const2' .*LFS"),
        (lambda data: data + bytes(1025), "the weights end at byte 3,048, with layer 'fc'"),
        (lambda data: i(1, 17, dtype="i").tobytes() + data[8:], r"layer 'flat' .*\[1, 17\]"),
    ],
)
def test_wrong_weights_are_refused_at_load(change, message, tmp_path):
    path = small().save(tmp_path)
    (tmp_path / "model.bin").write_bytes(change(small().bin))
    with pytest.raises(gs.GraphscopeError, match=f"model.bin: .*{message}"):
        gs.load(path)


@pytest.mark.parametrize("order", [(2, 1, 0), (7, 0, 1), (0, 0, 1)])
def test_a_constant_that_contradicts_the_ports_shows_another_models_weights(order, tmp_path):
    path = saved(model_of(lambda x: o.transpose(x, i(1, 2, 0)), [f(2, 3, 4)]), tmp_path)
    (tmp_path / "model.bin").write_bytes(i(*order).tobytes())
    with pytest.raises(gs.GraphscopeError, match="model.bin: .*layer 'Transpose_.*is it for model"):
        gs.load(path)


def test_a_size_that_float16_rounded_is_taken_from_the_port(tmp_path):
    legacy = Legacy(precision="FP16")
    operands = [legacy.input("data", (1, 2, 2049)), legacy.const(i(1, 2049, 2, dtype="e"))]
    legacy.add("Reshape", "y", operands, [(1, 2049, 2)])
    x = f(1, 2, 2049)
    assert_outputs(run(legacy.save(tmp_path), {"data": x}), {"y": x.reshape(1, 2049, 2)})


def test_weights_are_read_on_demand_and_found_again_only_beside_the_model(tmp_path):
    path = small().save(tmp_path)
    graph = gs.load(path)
    assert graph.source.files == (path, tmp_path / "model.bin")
    assert {tensor.in_source for tensor in constants(graph) if tensor.size > 2} == {True}
    other = (tmp_path / "model.bin").rename(tmp_path / "other.bin")
    with pytest.raises(WeightsError, match="model.bin: cannot read layer 'fc'"):
        gs.interpret(graph)({"data": X})
    with pytest.raises(WeightsError, match="layer 'fc' needs weights.*--weights"):
        gs.compile(gs.load(path)).run({"data": X})
    assert not any(tensor.in_source for tensor in constants(gs.load(path, weights=other)))
    assert_outputs(run(path, weights=other), Y)


def test_a_stored_trace_finds_rearranged_weights_in_the_model(tmp_path):
    arrays = [f(1, 4, 5, 5)]
    model = model_of(lambda x: o.group_convolution(x, f(2, 3, 2, 3, 3), *[[1, 1]] * 4), arrays)
    gs.record(gs.load(saved(model, tmp_path))).save(tmp_path / "t.gstrace")
    assert not (tmp_path / "t.gstrace.weights").exists()
    graph = gs.open_trace(tmp_path / "t.gstrace").at("end")
    assert graph.kinds() == ["Conv"]
    assert_outputs(gs.interpret(graph)({"x0": arrays[0]}), on_cpu(model, arrays))


def test_cells_that_share_weights_share_their_rearrangement(tmp_path):
    legacy, blobs = Legacy(), {"weights": f(12, 6), "biases": f(12)}
    state = [x := legacy.input("x", (1, 3)), x]
    for n in range(5):
        state = legacy.add(
            "LSTMCell", f"cell{n}", [x, *state], [(1, 3)] * 2, "hidden_size=3", blobs
        )
    graph = gs.load(legacy.save(tmp_path))
    shapes = sorted(tensor.shape for tensor in constants(graph) if tensor.dtype == "float32")
    assert shapes == [(1, 12, 3), (1, 12, 3), (1, 24)]
    assert [op.name for op in graph.outputs()] == ["cell4", "cell4.1"]


@pytest.mark.parametrize("type_", ["u4", "i4", "i8", "bf16", "f16"])
def test_narrow_weights_are_widened(type_, tmp_path):
    numbers = [0, 1, 7, 5, 3] if type_ == "u4" else [0, -8, 7, -1, 3]
    weights = ov.op.Constant(getattr(ov.Type, type_), ov.Shape([5]), numbers)
    path = saved(model_of(lambda x: o.add(x, o.convert(weights, "f32")), [f(5)]), tmp_path)
    assert_outputs(run(path, {"x0": f(5)}), {"y0": f(5) + i(*numbers, dtype="f")})


def test_a_float16_model_takes_and_computes_in_float32(tmp_path):
    half = f(3).astype("e")
    graph = gs.load(saved(model_of(lambda x: o.multiply(x, half), [half]), tmp_path))
    assert graph.kinds() == ["Mul"]
    assert_outputs(gs.compile(graph).run({"x0": f(3)}), {"y0": f(3) * half}, rtol=1e-6)


def test_values_are_named_by_tensor_or_else_by_layer(tmp_path):
    x = o.parameter([2, 4], name="layer_x")
    x.output(0).get_tensor().set_names({"image", "pixels"})
    inner = o.relu(x, name="layer_relu")
    inner.output(0).get_tensor().set_names({"a,b"})
    halves = o.split(inner, 1, 2, name="halves")
    path = saved(ov.Model([halves.output(1), halves.output(0)], [x]), tmp_path)
    path.write_text(
        re.sub(r'\w*names="Result_\d+"', "", path.read_text())
    )  # OpenVINO makes these up
    graph = gs.load(path)
    assert [op.name for op in (*graph.inputs(), *graph.outputs())] == [
        "image",
        "halves.1",
        "halves",
    ]
    relu = graph.op("layer_relu")
    assert graph.value(relu.outputs[0]).name == "a,b"
    assert graph.fact(relu, SourceLayer) == SourceLayer("layer_relu", "ReLU")


def test_a_legacy_model_takes_another_batch_and_size(tmp_path):
    legacy = Legacy()
    (y,) = legacy.add("Resample", "up", [legacy.input("data", X.shape)], [(1, 2, 6, 6)], "factor=2")
    legacy.add("Reshape", "y", [y, legacy.const(i(1, -1, 2, dtype="f"))], [(1, 36, 2)])
    x = f(3, 2, 4, 5)
    program = gs.compile(gs.load(legacy.save(tmp_path)), shapes={"data": x.shape})
    assert_outputs(program.run({"data": x}), {"y": x.repeat(2, 2).repeat(2, 3).reshape(3, -1, 2)})


@pytest.mark.parametrize("as_image", [False, True])
def test_a_legacy_mean_is_subtracted(as_image, tmp_path):
    legacy, means = Legacy(), f(2, 3, 3) if as_image else i([[104]], [[117]], dtype="f")
    legacy.add("Copy", "y", [legacy.input("data", X.shape)], [X.shape])
    stated = (legacy.range_of(mean) if as_image else f'value="{mean.item()}"' for mean in means)
    channels = "".join(f"<channel><mean {each}/></channel>" for each in stated)
    legacy.extra = f'<pre-process reference-layer-name="data">{channels}</pre-process>'
    assert_outputs(run(legacy.save(tmp_path)), {"y": X - means})


def preprocessed(folder, channels, name="data"):
    legacy = Legacy()
    legacy.add("Copy", "y", [legacy.input("data", X.shape)], [X.shape])
    listed = "".join(f'<channel id="{key}">{text}</channel>' for key, text in channels.items())
    legacy.extra = f'<pre-process reference-layer-name="{name}">{listed}</pre-process>'
    return legacy.save(folder)


def test_channels_go_by_their_ids_and_a_scale_of_one_is_no_news(tmp_path):
    channels = {key: f'<mean value="{key + 5}"/><scale value="1"/>' for key in (1, 0)}
    assert_outputs(run(preprocessed(tmp_path, channels)), {"y": X - i([[5]], [[6]], dtype="f")})


def test_a_legacy_scale_is_not_passed_over_in_silence(tmp_path):
    with pytest.warns(GraphscopeWarning, match="<scale> .* is not applied to 'data'"):
        gs.load(preprocessed(tmp_path, dict.fromkeys((0, 1), '<scale value="0.5"/>')))


@pytest.mark.parametrize(
    ("name", "message"), [("data", "1 mean for an input of shape 1×2×3×3"), ("y", "is no input")]
)
def test_means_that_fit_no_input_are_refused(name, message, tmp_path):
    with pytest.raises(gs.GraphscopeError, match=f"pre-process.*{message}"):
        gs.load(preprocessed(tmp_path, {0: '<mean value="1"/>'}, name))


def test_ports_that_disagree_with_inference_give_one_warning(tmp_path):
    legacy = Legacy()
    y = legacy.input("data", (1, 4))
    for name in ("first", "second"):
        (y,) = legacy.add("ReLU", name, [y], [(1, 5)])
    with pytest.warns(
        GraphscopeWarning, match="layer 'first' .* 1×4, but its port says 1×5"
    ) as all_:
        gs.load(legacy.save(tmp_path))
    assert len(all_) == 1


def test_an_unknown_layer_keeps_its_settings_blobs_and_ports(tmp_path):
    legacy, data = Legacy(), "num-things=3 ratio=0.5,2 mode=fast on=True"
    legacy.add(
        "MyLayer", "mine", [legacy.input("data", X.shape)], [(1, 7), (2,)], data, {"weights": B}
    )
    graph = gs.load(legacy.save(tmp_path))
    (op,) = graph.ops()
    assert (op.kind, dict(op.attrs)) == (
        "MyLayer",
        dict(num_things=3, ratio=(0.5, 2), mode="fast", on=1),
    )
    assert [graph.value(v).type for v in op.outputs] == [("float32", (1, 7)), ("float32", (2,))]
    np.testing.assert_array_equal(graph.constant(op.inputs[1]).array(), B)


def test_a_body_is_opaque_and_its_weights_count_as_used(tmp_path):
    def branching(x):
        branch, inner = o.if_op(o.constant(True)), [o.parameter([2000]) for _ in "ab"]
        results = [o.result(o.add(each, f(2000))) for each in inner]
        branch.set_then_body(ov.Model(results[:1], inner[:1]))
        branch.set_else_body(ov.Model(results[1:], inner[1:]))
        branch.set_input(x.output(0), *inner)
        return branch.set_output(*results)

    graph = gs.load(saved(model_of(branching, [f(2000)]), tmp_path))
    assert [(op.kind, graph.value(op.outputs[0]).shape) for op in graph.ops()] == [("If", (2000,))]


def test_a_setting_that_we_cannot_compute_makes_the_layer_opaque(tmp_path):
    def build(x):
        return node("Interpolate", x, i(4, 4), opset=1, axes=[2, 3], mode="area")

    graph = gs.load(saved(model_of(build, [X]), tmp_path))
    (op,) = graph.ops()
    assert (op.kind, graph.fact(op, SourceLayer).note) == ("Interpolate", "its mode is area")
