import numpy as np
import onnx
import pytest

import graphscope as gs
from support import assert_outputs, detections, floats, model, oracle, refusals

IMAGE = floats(1, 3, 16, 16)


@pytest.fixture(scope="module")
def ssd():
    return gs.load("sample:tiny-ssd")


def steps(trace, name):
    return next(run.steps for run in trace.passes if run.name == name)


def layout(program):
    return [(island.backend, [op.kind for op in island.ops]) for island in program.islands]


def test_priors_fold_and_take_along_what_only_gave_them_a_shape():
    source = model(
        """g (float[1,3,8,8] image, float[1,3,n,8] free) => (float[1,2,?] a, float[1,2,?] b) {
            small = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (image)
            a = graphscope.PriorBox <min_size = [4.0]> (small, image)
            b = graphscope.PriorBox <min_size = [4.0]> (free, image)
        }""",
        domains=', "graphscope" : 1',
    )
    trace = gs.record(gs.load(source))
    assert trace.at("fold-priors").kinds() == ["PriorBox"]
    assert [reason.code for reason in refusals(trace, "fold-priors")] == ["unknown-shape"]
    quarters = [[x, y, x + 0.5, y + 0.5] for y in (0, 0.5) for x in (0, 0.5)]
    boxes = gs.compile(gs.load(source), outputs=["a"]).run({})["a"]
    assert boxes[0, 0].reshape(-1, 4).tolist() == quarters


def test_each_acl_device_has_its_own_way_with_detection_output(ssd):
    neon, cl, gles = (gs.compile(ssd, backends=[f"acl-{x}"]) for x in ("neon", "cl", "gles"))
    assert [backend for backend, _ in layout(neon)] == ["acl-neon"]
    (device, on_device), host = layout(cl)
    assert (device, on_device.count("Map")) == ("acl-cl", 2)
    assert host == ("numpy", ["DetectionOutput", "Unmap"])
    off_device = {
        kind for backend, kinds in layout(gles) if backend != "acl-gles" for kind in kinds
    }
    assert off_device == {"Flatten", "DetectionOutput"}
    expected = gs.interpret(ssd)({"data": IMAGE})
    for program in (neon, cl, gles):
        assert_outputs(program.run({"data": IMAGE}), expected)


def test_mapping_is_two_steps_and_is_not_needed_on_the_device(ssd, cli):
    trace = gs.record(ssd, backends=["acl-cl"])
    assert [step.name for step in steps(trace, "map-buffers")] == ["map", "unmap"]
    report = cli("why", "sample:tiny-ssd", "--json").json()
    assert [(b["reason"]["code"], b["ops"]) for b in report["blockers"]][0] == (
        "runs-on-host",
        ["detection_out"],
    )
    assert report["fixes"][0]["options"] == ["--support", "acl-cl:DetectionOutput"]
    supported = gs.compile(ssd, backends=["acl-cl"], support=["acl-cl:DetectionOutput"])
    assert len(supported.islands) == 1 and "Map" not in supported.graph.kinds()


@pytest.mark.parametrize("backend", ["vpu", "acl-cl"])
def test_the_graph_runs_after_every_step(ssd, backend):
    feeds = {"data": floats(2, 3, 16, 16)}
    trace = gs.record(ssd, backends=[backend], shapes={"data": (2, 3, 16, 16)})
    expected = gs.interpret(ssd)(feeds)["detection_out"]
    assert set(detections(expected)[:, 0]) == {0, 1}
    for step in trace.steps:
        actual = gs.interpret(trace.at(step.number))(feeds)["detection_out"]
        np.testing.assert_allclose(actual, expected, atol=3e-3, strict=True, err_msg=step.name)


SPLIT = """g (float[1,2,4,4] x) => (float[1,2,?,?] y, float[1,2,4,4] z) <float[4] s = {1,1,2,2}> {
    z = Conv(x, w)
    away = Erf(z)
    both = Add(away, z)
    y = Resize(both, , s)
}"""


def test_vpu_holds_float16_and_converts_at_its_edges(tmp_path):
    source, feeds = model(SPLIT, w=floats(2, 2, 1, 1)), {"x": floats(1, 2, 4, 4)}
    program = gs.compile(gs.load(source), backends=["vpu"])
    assert layout(program) == [
        ("vpu", ["Cast", "Conv", "Cast"]),
        ("onnxruntime", ["Erf"]),
        ("vpu", ["Cast", "Cast", "Add", "Resize", "Cast"]),
    ]
    graph = program.graph
    dtypes = {op.kind: [graph.value(v).dtype for v in op.inputs if v] for op in graph.ops()}
    assert (dtypes["Conv"], dtypes["Erf"]) == (["float16"] * 2, ["float32"])
    assert dtypes["Resize"] == ["float16", "float32"]  # its scales are a setting
    actual = program.run(feeds)
    assert_outputs(actual, oracle(source, feeds), atol=3e-3)
    assert np.array_equal(actual["y"], actual["y"].astype(np.float16))
    gs.save(graph, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)


def test_an_op_whose_weights_overflow_float16_stays_wide():
    source = model("g (float[2] x) => (float[2] y) <float k = {1e6}> { t = Div(x, k) y = Tanh(t) }")
    feeds = {"x": np.array([5e5, -2e5], np.float32)}
    assert "holds 1e+06" in refusals(gs.record(gs.load(source), backends=["vpu"]))[-1].text
    actual = gs.compile(gs.load(source), backends=["vpu"]).run(feeds)
    assert_outputs(actual, oracle(source, feeds), atol=1e-3)


def test_bytes_go_straight_to_float16(ssd):
    image = np.random.RandomState(0).randint(0, 256, (1, 3, 16, 16), np.uint8)
    program = gs.compile(ssd, backends=["vpu"], scale={"data": 1 / 255})
    assert_outputs(program.run({"data": image}), program.run({"data": image.astype("f")}), 0, 0)
    (variant,) = program._variants.values()
    first = variant.graph.ops()[0]
    ends = (variant.graph.value(values[0]).dtype for values in (first.inputs, first.outputs))
    assert (first.kind, *ends) == ("Cast", "uint8", "float16")
    with pytest.raises(gs.GraphscopeError, match="must be float32, not uint8"):
        gs.compile(ssd).run({"data": image})


def test_stages_are_hardware_within_its_limits(cli, tmp_path):
    source = model(
        """g (float[1,2,8,8] x) => (float[1,2,?,?] y) {
            [plain] a = Conv(x, w)
            [dilated] b = Conv <dilations = [2, 2]> (a, w)
            [relu] y = Relu(b)
        }""",
        w=floats(2, 2, 2, 2),
    )
    onnx.save(source, tmp_path / "m.onnx")
    ops = cli("dump", "m.onnx", "--backend", "vpu", "--json").json()["ops"]
    assert [op["name"] for op in ops if op["stage"] == "hardware"] == ["plain"]
    why = cli("why", "m.onnx", "dilated", "--backend", "vpu").out
    assert "software, as its hardware takes Conv with dilations 1, not [2, 2]" in why


# x is float[4,2,3]. With each body, the op that forbids running item by item, if one does.
BATCHES = {
    "t = Softmax <axis = 1> (x) y = Mul(t, row)": None,
    "t = Reshape(x, flat) y = Softmax(t)": None,
    "t = Reshape(x, rows) u = Exp(t) y = Reshape(u, flat)": None,
    "t = Transpose <perm = [0, 2, 1]> (x) y = MatMul(t, x)": None,
    "t = Concat <axis = 2> (x, x) y = ReduceMax <axes = [1], keepdims = 0> (t)": None,
    "y = Gather <axis = 1> (x, one)": None,
    "y = Slice(x, one, two, two)": None,
    "y = Softmax <axis = 0> (x)": "Softmax",
    "y = Softmax <axis = -3> (x)": "Softmax",
    "y = Add(x, each)": "Add",
    "y = Concat <axis = 0> (x, x)": "Concat",
    "y = Concat <axis = 1> (x, each)": "Concat",
    "t = ReduceMean <axes = [0]> (x) y = Sub(x, t)": "ReduceMean",
    "y = Transpose <perm = [1, 0, 2]> (x)": "Transpose",
    "t = Reshape(x, square) y = Softmax(t)": "Reshape",
    "y = Gather(x, shuffle)": "Gather",
    "y = CumSum(x, zero)": "CumSum",
    "t = Reshape(x, flat) y = Gemm <transA = 1> (t, t)": "Gemm",
    "t = ReduceMax <axes = [1, 2], keepdims = 0> (x) u = Unsqueeze(t, one) y = Add(t, u)": "Add",
}


@pytest.mark.parametrize("body", BATCHES)
def test_a_batch_is_split_only_where_no_op_mixes_its_items(body):
    settings = dict(flat=[4, 6], rows=[8, 3], square=[6, 4], one=[1], two=[2], zero=0)
    weights = {name: np.array(value) for name, value in settings.items()}
    weights |= {"row": floats(1, 2, 3), "each": floats(4, 2, 3), "shuffle": np.array([3, 0, 1, 2])}
    source = model(f"g (float[4,2,3] x) => (y) {{ {body} }}", **weights)
    options = {"backends": ["vpu"], "disable": ["convert-precision"]}
    (step,) = steps(gs.record(gs.load(source), **options), "split-batch")
    program, feeds = gs.compile(gs.load(source), **options), {"x": floats(4, 2, 3, seed=1)}
    compiled_for = program.graph.value(program.graph.inputs()[0].outputs[0]).shape
    if BATCHES[body]:
        assert f"({BATCHES[body]})" in step.reason.text and compiled_for == (4, 2, 3)
    else:
        assert step.outcome == "applied" and compiled_for == (1, 2, 3)
    assert_outputs(program.run(feeds), oracle(source, feeds))


def test_a_program_for_one_item_takes_other_batches_and_sizes():
    source = model("g (float[2,3] x, float[1,3] k) => (y) { t = Add(x, k) y = Softmax(t) }")
    program = gs.compile(gs.load(source), backends=["vpu"])
    for rows, columns in [(2, 3), (1, 3), (5, 3), (3, 4)]:
        x, k = floats(rows, columns), floats(1, columns, seed=1)
        expected = np.exp(x + k) / np.exp(x + k).sum(1, keepdims=True)
        assert_outputs(program.run({"x": x, "k": k}), {"y": expected}, atol=2e-3)


def test_list_ops_names_the_layers_and_how_they_run(cli):
    rows = {
        row["name"]: row for row in cli("list", "ops", "--backend", "vpu", "--json").json()["ops"]
    }
    assert (rows["Conv"]["layers"], rows["Conv"]["how"]) == (["Convolution"], {"vpu": "hardware"})
    assert rows["DetectionOutput"]["how"] == {"vpu": "software"}
    assert "acl-cl (on the host)" in cli("list", "ops", "--backend", "acl-cl").out
    assert "Flatten" not in cli("list", "ops", "--backend", "acl-gles").out


def test_run_prints_detections_best_first(ssd, cli, tmp_path):
    np.savez(tmp_path / "in.npz", data=IMAGE)
    lines = cli("run", "sample:tiny-ssd", "--inputs", "in.npz").out.splitlines()
    expected = detections(gs.interpret(ssd)({"data": IMAGE})["detection_out"])
    assert lines[3].split() == "image label score x0 y0 x1 y1".split() and len(expected)
    shown = np.array([line.split() for line in lines[4:]], float)
    np.testing.assert_allclose(shown, expected[np.argsort(-expected[:, 2])], atol=1e-3)


def test_the_mobilenet_sample_is_the_whole_topology():
    graph = gs.compile(gs.load("sample:mobilenet-ssd"), disable=["simplify"]).graph
    counts = [graph.kinds().count(kind) for kind in ("Conv", "BatchNormalization", "PriorBox")]
    assert counts == [47, 35, 6]
    shapes = [graph.value(value).shape for value in graph.op("detection_out").inputs]
    assert shapes == [(1, 4 * 1917), (1, 21 * 1917), (1, 2, 4 * 1917)]


def test_the_count_of_islands_before_fusion_includes_the_inserted_ops(cli):
    assert "fuse-islands  (partition)  14 → 2" in cli("log", "sample:tiny-ssd").out


def test_indices_beyond_float16_stay_exact():
    source = model(
        """g (float[1,5000] x, float[1] row) => (y, z) <int64[1] one = {1}> {
            best = ArgMax <axis = 1> (x)
            label = Cast <to = 1> (best)
            y = Unsqueeze(label, one)
            index = Cast <to = 7> (row)
            z = Gather <axis = 1> (x, index)
        }"""
    )
    feeds = {"x": np.eye(1, 5000, 4099, "f"), "row": np.float32([4099])}
    actual = gs.compile(gs.load(source), backends=["vpu"]).run(feeds)
    assert (actual["y"].item(), actual["z"].item()) == (4099, 1)


def test_the_conversion_of_bytes_can_be_stepped_and_stored(cli):
    np.save("image.npy", np.random.RandomState(0).randint(0, 256, (1, 3, 16, 16), np.uint8))
    words = ["sample:tiny-ssd", "--backend", "vpu", "--scale", "data=1/255"]
    assert "take-bytes" in cli("log", *words, "--uint8", "data").out
    assert cli("record", *words, "--uint8", "data", "-o", "t.gstrace").code == 0
    stored, direct = (cli("run", *each, "--inputs", "image.npy") for each in (["t.gstrace"], words))
    assert stored.out == direct.out != ""


def test_a_layer_type_in_place_of_a_kind_gets_a_hint(cli):
    result = cli("why", "sample:tiny-ssd", "--support", "acl-cl:Permute")
    assert result.code == 2 and "that layer is read as Transpose" in result.err
