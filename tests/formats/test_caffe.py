import struct

import numpy as np
import pytest

import graphscope as gs
from support import DATA, assert_outputs, caffemodel, floats

NET = """name: "net"
input: "data"
input_shape { dim: 1 dim: 2 dim: 4 dim: 4 }
layer {
  name: "conv"
  type: "Convolution"
  bottom: "data"
  top: "conv"
  convolution_param { num_output: 3 kernel_size: 1 }
}
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer {
  name: "fc"
  type: "InnerProduct"
  bottom: "conv"
  top: "out"
  inner_product_param { num_output: 2 }
}
"""
HEADER = 'input: "x" input_shape { dim: 1 dim: 2 dim: 4 dim: 4 }\n'
WEIGHTS = {"conv": [floats(3, 2, 1, 1), floats(3, seed=1)], "fc": [floats(2, 48), floats(2)]}
X = floats(1, 2, 4, 4, seed=2)


def by_numpy(x=X):
    (w, b), (v, c) = WEIGHTS.values()
    hidden = np.maximum(np.einsum("oi,nihw->nohw", w[..., 0, 0], x) + b[:, None, None], 0)
    return {"out": hidden.reshape(len(x), -1) @ v.T + c}


@pytest.fixture
def save(tmp_path):
    def write(text=NET, weights=None, name="m"):
        path = tmp_path / f"{name}.prototxt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if weights is not None:
            data = weights if isinstance(weights, bytes) else caffemodel(weights)
            (tmp_path / "m.caffemodel").write_bytes(data)
        return path

    return write


SAVED = {
    "crlf": NET.replace("\n", "\r\n"),
    "cr": ("# old\n" + NET).replace("\n", "\r"),
    "bom": "\ufeff" + NET,
    "utf-16": NET.encode("utf-16"),
    "comments": "# a { net\n" + NET.replace("\n", ' # "why" } \n'),
    "latin-1 comment": b"# caf\xe9\n" + NET.encode(),
    "tabs": NET.replace(" ", "\t"),
    "one line": NET.replace("\n", " "),
    "letter case": NET.replace("Convolution", "CONVOLUTION").replace("ReLU", "relu"),
    "single quotes": NET.replace('"', "'"),
    "colons and commas": NET.replace(" {", ": {").replace("3 kernel", "3, kernel"),
    "angles": NET.replace("{", "<").replace("}", ">;"),
    "lists": NET.replace("dim: 1 dim: 2 dim: 4 dim: 4", "dim: [1, 2, 4, 0x4]"),
    "escapes": NET.replace('"fc"', r'"\146" "\x63"'),
    "input_dim": NET.replace("input_shape {", "").replace("4 }", "4").replace("dim", "input_dim"),
    "v1": NET.replace("layer ", "layers ").replace('"InnerProduct"', "INNER_PRODUCT"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_net_reads_the_same_however_it_was_saved(how, save):
    graph = gs.load(save(SAVED[how], WEIGHTS))
    assert [op.name for op in graph.ops()] == ["conv", "relu", "fc/reshape", "fc"]
    assert_outputs(gs.compile(graph).run({"data": X}), by_numpy())


def test_another_batch_runs_and_a_top_means_its_last_write(save):
    graph, x = gs.load(save(weights=WEIGHTS)), floats(3, 2, 4, 4)
    assert_outputs(gs.compile(graph).run({"data": x}), by_numpy(x))
    assert gs.compile(graph, outputs=["conv"]).graph.kinds() == ["Conv", "Relu"]


def test_a_net_that_writes_over_its_input_runs_and_exports(save, tmp_path):
    graph = gs.load(save(HEADER + 'layer { name: "r" type: "ReLU" bottom: "x" top: "x" }'))
    assert_outputs(gs.compile(graph).run({"x": X}), {"x": np.maximum(X, 0)})
    gs.save(graph, tmp_path / "m.onnx")
    (y,) = gs.compile(gs.load(tmp_path / "m.onnx")).run({"x": X}).values()
    np.testing.assert_array_equal(y, np.maximum(X, 0))


def test_only_the_layers_of_the_test_phase_are_read(save):
    graph = gs.load(
        save("""state { stage: "deploy" }
        layer { name: "train" type: "Data" top: "x" top: "label" include { phase: TRAIN } }
        layer { name: "test" type: "Data" top: "x" top: "label" include { phase: TEST }
                transform_param { crop_size: 5 } data_param { batch_size: 2 source: "db" } }
        layer { name: "a" type: "TanH" bottom: "x" top: "x" exclude { phase: TEST } }
        layer { name: "b" type: "ReLU" bottom: "x" top: "x" include { stage: "deploy" } }
        layer { name: "c" type: "TanH" bottom: "x" top: "x" include { not_stage: "deploy" } }
        layer { name: "d" type: "TanH" bottom: "x" top: "x" include { min_level: 1 } }
        layer { name: "e" type: "Sigmoid" bottom: "x" top: "y" exclude { phase: TRAIN } }""")
    )
    assert [op.name for op in graph.ops()] == ["b", "e"]
    assert graph.value(graph.inputs()[0].outputs[0]).shape == (2, None, 5, 5)
    assert [op.name for op in graph.outputs()] == ["y"]


def test_a_named_param_is_stored_once(save):
    twin = 'type: "InnerProduct" param { name: "w" } inner_product_param { num_output: 2 }'
    layers = [f'layer {{ name: "{n}" bottom: "x" top: "{n}" {twin} }}' for n in "ab"]
    w, b, c = floats(2, 32), floats(2, seed=1), floats(2, seed=2)
    graph = gs.load(save(HEADER + "".join(layers), {"a": [w, b], "b": [w, c]}))
    assert graph.op("a").inputs[1] == graph.op("b").inputs[1]
    expected = {"a": X.reshape(1, -1) @ w.T + b, "b": X.reshape(1, -1) @ w.T + c}
    assert_outputs(gs.compile(graph).run({"x": X}), expected)


def test_the_cells_of_an_lstm_share_their_weights(save):
    arrays = np.load(DATA / "caffe_layers.npz")
    case = next(key for key in arrays if key.startswith("LSTM")).partition("/")[0]
    graph = gs.load(save(str(arrays[f"{case}/prototxt"]), arrays[f"{case}/caffemodel"].tobytes()))
    cells = [op for op in gs.compile(graph).graph.ops() if op.kind == "LSTM"]
    assert len(cells) == 4 and len({op.inputs[1:4] for op in cells}) == 1


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        (b"\x42\x10", struct.pack("<2d", 0.5, -2)),  # double_data
        (b"\x50\x02\x62\x04", struct.pack("<2e", 0.5, -2)),  # raw_data, as float16
        (b"", struct.pack("<BfBf", 0x2D, 0.5, 0x2D, -2)),  # data, not packed
    ],
)
def test_each_way_to_store_a_blob(fields, data, save):
    blob = b"\x3a\x02\x08\x02" + fields + data
    layer = b"\x0a\x01s\x3a" + bytes([len(blob)]) + blob
    text = HEADER + 'layer { name: "s" type: "Scale" bottom: "x" top: "y" }'
    graph = gs.load(save(text, b"\xa2\x06" + bytes([len(layer)]) + layer))
    expected = X * np.array([0.5, -2], np.float32)[:, None, None]
    assert_outputs(gs.compile(graph).run({"x": X}), {"y": expected})


WHOLE = caffemodel(WEIGHTS)
BAD_WEIGHTS = {
    "truncated or corrupt from layer 'fc'": WHOLE[:-5],
    "truncated or corrupt from layer 'conv'": WHOLE[:30],
    "no weights for layer 'fc'": {"conv": WEIGHTS["conv"]},
    "no weights for layer 'conv'": b"",
    "layer 'conv'; it is not a caffemodel": b"\x07 nonsense",
    "layer 'conv'; it is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "layer 'fc' has 1 blob, but m.prototxt needs 2": WEIGHTS | {"fc": [floats(2, 48)]},
    "layer 'fc' has weights of shape 48×2, but m.prototxt needs 2×48": WEIGHTS
    | {"fc": [floats(48, 2), floats(2)]},
}


@pytest.mark.parametrize("cause", BAD_WEIGHTS)
def test_wrong_weights_are_exit_2_and_name_the_layer(cause, save, cli):
    save(weights=BAD_WEIGHTS[cause])
    result = cli("dump", "m.prototxt")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert result.err.startswith("graphscope: m.caffemodel: ") and cause in result.err


def test_weights_that_are_cut_anywhere_are_refused(save):
    end_of_conv = len(caffemodel({"conv": WEIGHTS["conv"]}))
    for size in range(len(WHOLE)):
        layer = "conv" if size < end_of_conv else "fc"
        with pytest.raises(gs.GraphscopeError, match=f"no weights for layer '{layer}'"):
            gs.load(save(weights=WHOLE[:size]))


def test_the_only_caffemodel_in_the_folder_is_used_if_it_fits(save):
    program = gs.compile(gs.load(save(weights=WEIGHTS, name="deploy")))
    assert_outputs(program.run({"data": X}), by_numpy())
    program = gs.compile(gs.load(save(weights={"other": [floats(2)]}, name="deploy")))
    with pytest.raises(gs.GraphscopeError, match="needs weights, and those in m.caffemodel do not"):
        program.run({"data": X})


def test_a_trace_keeps_weights_that_it_could_not_find_again(save, tmp_path):
    (tmp_path / "elsewhere.bin").write_bytes(WHOLE)
    gs.record(gs.load(save(), weights=tmp_path / "elsewhere.bin")).save(tmp_path / "t.gstrace")
    graph = gs.open_trace(tmp_path / "t.gstrace").at("start")
    assert_outputs(gs.interpret(graph)({"data": X}), by_numpy())


BAD_NETS = {
    "line 17: the file ends where a field's name or the } for line 12": NET[:-3],
    "line 5: a quote is not closed": NET.replace('name: "conv"', 'name: "conv'),
    "line 9: there is '3' where a colon after num_output": NET.replace("output: 3", "output 3"),
    "line 4: layer 'conv' (Convolution): it needs num_output": NET.replace("num_output: 3", ""),
    "num_output must be a whole number, not 'x'": NET.replace("output: 3", "output: x"),
    "stride [0] does not fit": NET.replace("size: 1", "size: 1 stride: 0"),
    "2 groups do not divide 2 channels into 3": NET.replace("size: 1", "size: 1 group: 2"),
    "writes its bottom 'date'; did you mean 'data'?": NET.replace('m: "data"', 'm: "date"'),
    "it takes 1 bottom, not 0": NET.replace('"ReLU" bottom: "conv"', '"ReLU"'),
    "it has 2 outputs, but can give only 1": NET.replace('top: "out"', 'top: "a" top: "b"'),
    "1 input cannot have 3 input_dim": 'input: "x" input_dim: [1, 2, 3] layer {}',
    "this is a solver": 'net: "train.prototxt"\nbase_lr: 0.01',
    "V0 form": 'layers { layer { name: "a" type: "conv" } }',
    "nest too deeply": "a {" * 100,
}


@pytest.mark.parametrize("cause", BAD_NETS)
def test_a_bad_net_is_exit_2_with_the_place_and_the_cause(cause, save, cli):
    save(BAD_NETS[cause])
    result = cli("dump", "m.prototxt")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert result.err.startswith("graphscope: m.prototxt") and cause in result.err


def test_a_caffemodel_as_the_source_points_to_the_prototxt(save, cli):
    save(weights=WEIGHTS)
    assert "give the .prototxt file" in cli("dump", "m.caffemodel").err


def test_a_setting_of_an_unknown_fork_is_not_passed_over_in_silence(save, cli):
    save(NET.replace("size: 1", 'size: 1 hole: 2 engine: CAFFE weight_filler { type: "msra" }'))
    result = cli("dump", "m.prototxt")
    assert (result.code, result.err.count("\n")) == (0, 1)
    assert "layer 'conv' has convolution_param.hole, which is unknown" in result.err


CUSTOM = (
    HEADER
    + """layer { name: "warp" type: "MyWarp" bottom: "x" top: "w"
           my_param { gain: 2.5 flip: true sizes: 1 sizes: 2 mode: FAST inner { depth: 3 } } }
    layer { name: "conv" type: "Convolution" bottom: "w" top: "y"
            convolution_param { num_output: 3 kernel_size: 1 } }"""
)


def test_a_custom_layer_is_opaque_and_keeps_its_settings(save):
    trace = gs.record(gs.load(save(CUSTOM)), backends=["vpu"])
    warp = trace.at("end").op("warp")
    assert (warp.kind, warp.domain) == ("MyWarp", "caffe")
    assert warp.attrs == {"gain": 2.5, "flip": 1, "sizes": (1, 2), "mode": "FAST", "inner_depth": 3}
    islands = gs.compile(gs.load(save(CUSTOM)), backends=["vpu"]).islands
    assert [island.backend for island in islands] == ["unsupported", "vpu"]


@pytest.mark.parametrize(
    ("options", "homes"),
    [({}, ["custom", "onnxruntime"]), ({"backends": ["npu"], "support": ["npu:MyWarp"]}, ["npu"])],
)
def test_a_plugin_gives_its_kernel_in_any_letter_case(options, homes, save):
    shift, (w, b) = floats(2, 1, 1, seed=5), WEIGHTS["conv"]
    graph = gs.load(save(CUSTOM, {"warp": [shift], "conv": [w, b]}))
    plugin = gs.Plugin(api=1, kernels={"mywarp": lambda x, blob, *, gain: x * gain + blob})
    program = gs.compile(graph, plugins=[plugin], **options)
    assert [island.backend for island in program.islands] == homes
    expected = np.einsum("oi,nihw->nohw", w[..., 0, 0], X * 2.5 + shift) + b[:, None, None]
    assert_outputs(program.run({"x": X}), {"y": expected})


def test_the_debugger_names_the_layers_that_an_op_stands_for(save, cli):
    norm = """layer { name: "bn" type: "BatchNorm" bottom: "conv" top: "conv" }
        layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" }
        layer { name: "relu\""""
    statistics = {"bn": [floats(3), floats(3, low=1, high=2), np.ones(1)], "scale": [floats(3)]}
    save(NET.replace('layer { name: "relu"', norm), WEIGHTS | statistics)
    conv, *_ = cli("dump", "m.prototxt", "--json").json()["ops"]
    assert [(layer["name"], layer["type"]) for layer in conv["layers"]] == [
        ("conv", "Convolution"),
        ("bn", "BatchNorm"),
        ("scale", "Scale"),
    ]
    assert "layer    fc (InnerProduct)" in cli("why", "m.prototxt", "fc/reshape").out
    blocked = cli("why", "m.prototxt", "--backend", "npu").out
    assert "npu has no Reshape kernel (for InnerProduct layers)" in blocked


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4), (2, 3, 2, 2)])
def test_weights_line_up_after_a_custom_layer_of_any_rank(shape, save):
    text = f"""input: "x" input_shape {{ dim: {list(shape)} }}
        layer {{ name: "own" type: "Own" bottom: "x" top: "y" }}
        layer {{ name: "s" type: "Scale" bottom: "y" top: "y" scale_param {{ bias_term: true }} }}
        layer {{ name: "p" type: "PReLU" bottom: "y" top: "y" }}"""
    x, (k, b, slope) = floats(*shape), floats(3, 3, seed=1)
    graph = gs.load(save(text, {"s": [k, b], "p": [slope]}))
    program = gs.compile(graph, plugins=[gs.Plugin(api=1, kernels={"Own": lambda x: x})])
    scaled = np.moveaxis(x, 1, -1) * k + b
    expected = np.moveaxis(np.where(scaled < 0, scaled * slope, scaled), -1, 1)
    assert_outputs(program.run({"x": x}), {"y": expected})


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("x.__imul__(2)", "raised ValueError: output array is read-only (at k.py:2)"),
        ("None", "must"),
    ],
)
def test_a_faulty_kernel_is_named_and_cannot_write_to_its_input(kernel, cause, save, cli, tmp_path):
    save(CUSTOM, {"conv": WEIGHTS["conv"]})
    plugin = f"plugin = gs.Plugin(api=1, kernels={{'mywarp': lambda x: {kernel}}})"
    (tmp_path / "k.py").write_text(f"import graphscope as gs\n{plugin}")
    assert cli("record", "m.prototxt", "--plugin", "k.py", "-o", "t.gstrace").code == 0
    for source in ("m.prototxt", "t.gstrace"):
        result = cli("run", source, "--plugin", "k.py")
        assert result.code == 3 and f"the kernel of warp {cause}" in result.err


def test_a_training_net_runs_once_it_is_cut_before_its_loss(save, cli):
    save("""layer { name: "d" type: "Data" top: "x" top: "label" data_param { batch_size: 2 } }
        layer { name: "r" type: "ReLU" bottom: "x" top: "y" }
        layer { name: "loss" type: "SoftmaxWithLoss" bottom: "y" bottom: "label" top: "loss" }""")
    assert cli("run", "m.prototxt", "--output", "y", "--shape", "x=2x1x3x3").code == 0
