"""The names of dynamic dimensions, checked against the shapes that ONNX Runtime really gives."""

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.ir.binding import SizeBinding, declared_input_shapes
from graphscope.request.inputs.seeded import seeded_feeds
from support import floats, model, oracle, public_folder

BODIES = {
    "conv": "y = Conv <strides = [2, 3], pads = [1, 0, 1, 2], dilations = [1, 2]> (x, k)",
    "same": 'y = Conv <strides = [2, 3], auto_pad = "SAME_UPPER"> (x, k)',
    "pool": """y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 1, 1],
        ceil_mode = 1> (x)""",
    "transposed": """y = ConvTranspose <strides = [2, 2], pads = [1, 1, 0, 0],
        output_padding = [1, 0]> (x, k)""",
    "concat": "t = Concat <axis = 2> (x, x)  y = Flatten <axis = 2> (t)",
    "reshape": "t = Constant <value_ints = [0, -1, 2]> ()  y = Reshape(x, t)",
    "pad": "p = Constant <value_ints = [0, 0, 1, 2, 0, 0, 3, 4]> ()  y = Pad(x, p)",
    "resize": "s = Constant <value_floats = [1.0, 1.0, 2.0, 0.5]> ()  y = Resize(x, , s)",
    "tile": "r = Constant <value_ints = [2, 1, 3, 1]> ()  y = Tile(x, r)",
    "split": "y, rest = Split <axis = 3, num_outputs = 2> (x)",
    "slice": """a = Constant <value_ints = [1, -2]> ()
        b = Constant <value_ints = [-1, -99999999999]> ()
        c = Constant <value_ints = [2, 3]> ()  d = Constant <value_ints = [2, -3]> ()
        y = Slice(x, a, b, c, d)""",
    "range": """s = Shape(x)  two = Constant <value_int = 2> ()  h = Gather(s, two)  n = Mul(h, h)
        t = Range(two, n, two)  y = Cast <to = 1> (t)""",
    "einsum": 'y = Einsum <equation = "nchw,nchv->nwv"> (x, x)',
}


def wrong_and_unnamed(proto, feeds, at):
    """The values whose named shapes are not their real ones, and those that have no name."""
    graph = gs.record(gs.load(proto)).at(at)
    values = [graph.value(v) for op in graph.ops(0) for v in op.outputs if v is not None]
    known = {name for node in proto.graph.node for name in node.output}
    values = [value for value in values if value.name in known]
    declared = {each.name for each in proto.graph.output}
    proto.graph.output.extend(
        onnx.ValueInfoProto(name=v.name) for v in values if v.name not in declared
    )
    real = oracle(proto, feeds)
    binding = SizeBinding.of(declared_input_shapes(graph), {k: x.shape for k, x in feeds.items()})
    sizes = {
        v.name: tuple(map(binding.size_of, v.shape or (None,) * real[v.name].ndim)) for v in values
    }
    unnamed = [name for name, shape in sizes.items() if None in shape]
    return [n for n, shape in sizes.items() if n not in unnamed and shape != real[n].shape], unnamed


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("shape", [(1, 2, 8, 12), (3, 2, 13, 11)])
def test_each_rule_gives_the_real_sizes(name, shape):
    text = f"g (float[n,2,h,?] x) => (y) {{ {BODIES[name]} }}"
    proto = model(text, opset=19, ir=9, k=floats(2, 2, 3, 3))
    assert wrong_and_unnamed(proto, {"x": floats(*shape)}, "infer-shapes") == ([], [])


@pytest.mark.parametrize("at", ["infer-shapes", "end"])
@pytest.mark.parametrize("folder", ["exports/bert", "onnx/ppocr-cls", "onnx/yunet-s-dynamic"])
def test_every_value_of_a_real_model_has_its_real_size(folder, at):
    path = public_folder() / folder / "model.onnx"
    feeds = seeded_feeds(gs.load(path), 1, 64 if "onnx" in folder else 12)
    assert wrong_and_unnamed(onnx.load(path), feeds, at) == ([], [])


def test_an_export_states_no_name_that_we_made_up(tmp_path):
    proto = model("g (float[n,4] x) => (float[?,4] y) { t = Concat <axis = 0> (x, x)  y = Exp(t) }")
    graph = gs.compile(gs.load(proto)).graph
    assert graph.value(graph.outputs()[0].inputs[0]).shape == ("2*n", 4)
    gs.save(graph, tmp_path / "m.onnx")
    assert b"2*n" not in (tmp_path / "m.onnx").read_bytes()


def test_seeded_inputs_agree_on_a_dimension_that_is_a_sum():
    text = 'g (float[b,s] x, float[b,8,past,2] kv, float[b,"past + s"] m) => (y) { y = Exp(x) }'
    shapes = {name: data.shape for name, data in seeded_feeds(gs.load(model(text))).items()}
    assert shapes == {"x": (1, 16), "kv": (1, 8, 64, 2), "m": (1, 80)}


def test_one_binding_serves_why_and_run(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(
        "g (float[batch,length,4] x) => (y) { a = Relu(x)  b = Exp(a)  y = Relu(b) }"
    )
    np.savez("in.npz", x=floats(2, 5, 4))
    why = ("why", "m.onnxtxt", "--backend", "npu")
    for words, count in [((), 16), (("--shape", "length=128"), 128), (("--inputs", "in.npz"), 10)]:
        assert cli(*why, *words, "--json").json()["crossing_bytes"] == 2 * count * 4 * 4
        shape = cli("run", *why[1:], *words, "--json").json()["outputs"][0]["shape"]
        assert np.prod(shape) == count * 4
    assert "512 B copied between backends at B=1 L=16" in cli(*why).out
    assert "did you mean 'length'" in cli(*why, "--shape", "lenght=3").err
    assert "is a dimension, so give it one size" in cli(*why, "--shape", "length=1x3").err
