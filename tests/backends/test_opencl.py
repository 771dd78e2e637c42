"""The `opencl` backend: what it computes, what it refuses and what it moves."""

import json
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

import graphscope as gs
from backends.opencl_checks import OWN, agrees, of_any_size, refusals_of, typed
from graphscope.backends.opencl import OPENCL
from support import assert_outputs, floats, model, oracle, public_folder

pytestmark = pytest.mark.slow

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-20, -3, 0.5, 3, 100, -100, 3e38, -3e38])


def ints(*values):
    return np.array(values, np.int64)


def spelled(**attributes):
    return "<" + ", ".join(f"{name}={json.dumps(v)}" for name, v in attributes.items()) + ">"


def window(rng, pool):
    """Random attributes, and sizes that the window fits."""
    kernel, strides, dilations = ([rng.randint(1, top) for _ in "hw"] for top in (4, 3, 3))
    attributes = {"kernel_shape": kernel, "strides": strides}
    mode = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID", None, None, None])
    if mode:
        attributes["auto_pad"] = mode
    else:
        attributes["pads"] = [rng.randrange(size if pool else 4) for size in kernel * 2]
    if mode in ("VALID", None):
        attributes["dilations"] = dilations
    sizes = [(k - 1) * d + rng.randint(1, 14) for k, d in zip(kernel, dilations, strict=True)]
    return attributes, sizes


def test_convolutions(driver):
    for seed in range(150):
        rng = random.Random(seed)
        attributes, sizes = window(rng, pool=False)
        group, depth, each = rng.randint(1, 3), rng.choice([1, 2, 5]), rng.choice([1, 2, 3, 8, 19])
        agrees(
            f"y = Conv{spelled(group=group, **attributes)}(x, w{rng.choice(['', ', b'])})",
            {"x": floats(rng.randint(1, 2), group * depth, *sizes, seed=seed)},
            w=floats(group * each, depth, *attributes["kernel_shape"], seed=1),
            b=floats(group * each, seed=2),
        )


def test_a_convolution_keeps_nan_to_the_windows_that_see_it(driver):
    x = floats(1, 2, 5, 12)
    x[0, 0, 0, 0], x[0, 1, 4, 11] = np.nan, np.inf
    agrees("y = Conv<pads=[1,1,1,1]>(x, w)", {"x": x, "w": floats(3, 2, 3, 3)})


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_pools(driver, kind):
    for seed in range(150):
        rng = random.Random(seed)
        attributes, sizes = window(rng, pool=True)
        attributes["ceil_mode"] = rng.randint(0, 1)
        if kind == "AveragePool":
            attributes["count_include_pad"] = rng.randint(0, 1)
        body, feeds = f"y = {kind}{spelled(**attributes)}(x)", {"x": floats(2, 3, *sizes)}
        pairs = zip(attributes["strides"], attributes["kernel_shape"], strict=True)
        if "SAME" in body and any(stride > size for stride, size in pairs):
            assert "differently" in refusals_of(of_any_size(body, feeds))[0].text
        else:
            agrees(body, feeds)


@pytest.mark.parametrize("kind", ["GlobalMaxPool", "GlobalAveragePool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 70, 7, 7), (2, 1, 3, 40, 20)])
def test_global_pools(driver, kind, shape):
    agrees(f"y = {kind}(x)", {"x": floats(*shape) - 2})


def test_a_long_sum_keeps_its_last_terms(driver):
    x = np.full((1, 1, 1000, 1000), 0.1, np.float32)
    run = OPENCL.build(gs.load(of_any_size("y = GlobalAveragePool(x)", {"x": x})))
    assert_outputs(run({"x": x}), {"y": x[..., :1, :1]})


@pytest.mark.parametrize(
    "call, opset",
    [
        *((f"{kind}(x)", 19) for kind in "Relu LeakyRelu Sigmoid Tanh Elu HardSwish".split()),
        ("LeakyRelu<alpha=-2.0>(x)", 19),
        ("Elu<alpha=0.3>(x)", 19),
        ("HardSigmoid(x)", 19),
        ("HardSigmoid<alpha=0.4, beta=0.1>(x)", 19),
        ("Clip(x)", 19),
        ("Clip(x, low)", 19),
        ("Clip(x, , high)", 19),
        ("Clip(x, low, high)", 19),
        ("Clip(x, high, low)", 19),
        ("Clip<min=-0.5>(x)", 9),
        ("Clip<min=0.0, max=2.0>(x)", 9),
    ],
)
def test_activations_with_nan_and_infinity(driver, call, opset):
    x = np.concatenate([SPECIAL, floats(200) * 8])
    agrees(f"y = {call}", {"x": x}, opset, low=np.float32(-1), high=np.float32(2))


@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "PRelu"])
def test_broadcasting(driver, kind):
    for seed in range(25):
        rng = random.Random(seed)
        full = [rng.randint(1, 4) for _ in range(seed % 9)]
        feeds = {}
        for n in range(rng.randint(1, 3) if kind in ("Sum", "Max", "Min") else 2):
            shape = [rng.choice([size, size, 1]) for size in full[rng.choice([0, 0, 1, 3]) :]]
            feeds[f"x{n}"] = floats(*(full if kind == "PRelu" and not n else shape), seed=n)
        agrees(f"y = {kind}({', '.join(feeds)})", feeds)
    a, b = np.meshgrid(SPECIAL, SPECIAL[:3] if kind != "PRelu" else np.float32([-2, 0.5]))
    agrees(f"y = {kind}(a, b)", {"a": a, "b": b})


@pytest.mark.parametrize("opset", [7, 9, 15])
@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 5), (2, 3, 4, 5)])
def test_batch_normalization(driver, opset, shape):
    statistics = {name: floats(3, seed=n, low=0) for n, name in enumerate("sbmv")}
    body = (
        "t = BatchNormalization(x, s, b, m, v)  y = BatchNormalization<epsilon=0.3>(t, b, s, v, m)"
    )
    agrees(body, {"x": floats(*shape)}, opset, **statistics)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", ["", *(f"<axis={n}>" for n in range(-4, 4))])
def test_softmax(driver, opset, axis):
    x = floats(2, 3, 4, 5) * 5 + 200
    x[0, 0, 0, 0] = -np.inf
    agrees(f"y = Softmax{axis}(x)", {"x": x}, opset)


def test_transposes_and_concats(driver):
    for seed in range(40):
        rng = random.Random(seed)
        shape = [rng.randint(1, 4) for _ in range(1 + seed % 8)]
        perm = spelled(perm=rng.sample(range(len(shape)), len(shape))) if seed % 5 else ""
        agrees(f"y = Transpose{perm}(x)", {"x": floats(*shape)})
        axis, feeds = rng.randrange(-len(shape), len(shape)), {}
        for n in range(rng.randint(1, 4)):
            shape[axis] = rng.randint(0, 3)
            feeds[f"x{n}"] = floats(*shape, seed=n)
        agrees(f"y = Concat<axis={axis}>({', '.join(feeds)})", feeds)


def test_gemm(driver):
    for seed in range(50):
        rng = random.Random(seed)
        m, k, n = (rng.choice([1, 3, 10]) for _ in "mkn")
        turn_a, turn_b = rng.randint(0, 1), rng.randint(0, 1)
        scales = {"alpha": rng.choice([1.0, -0.5]), "beta": rng.choice([1.0, 0.0, 2.0])}
        body = f"y = Gemm{spelled(transA=turn_a, transB=turn_b, **scales)}"
        a, b = floats(m, k), floats(k, n, seed=1)
        feeds = {"a": a.T if turn_a else a, "b": b.T if turn_b else b}
        c = floats(*rng.choice([(), (n,), (1, n), (m, 1), (m, n)]), seed=2)
        agrees(body + rng.choice(["(a, b)", "(a, b, c)", "(a, b, c)"]), feeds, c=c)


@pytest.mark.parametrize(
    "call, opset, setting",
    [
        ("Identity(x)", 19, []),
        ("Reshape(x, s)", 19, [0, -1, 2]),
        ("Flatten(x)", 19, []),
        ("Flatten<axis=-1>(x)", 19, []),
        ("Flatten<axis=0>(x)", 9, []),
        ("Squeeze(x)", 19, []),
        ("Squeeze(x, s)", 19, [-3]),
        ("Squeeze<axes=[1]>(x)", 11, []),
        ("Unsqueeze(x, s)", 19, [-1, 0]),
        ("Unsqueeze<axes=[2]>(x)", 11, []),
    ],
)
def test_a_view_needs_no_buffer(traffic, call, opset, setting):
    agrees(f"y = {call}", {"x": floats(3, 1, 4, 1)}, opset, s=ints(*setting))
    assert traffic.log == ["up", "down"] and len(traffic.buffers) == 1


@pytest.mark.parametrize(
    "call",
    [
        *("Relu(x)", "Add(x, w1)", "Softmax<axis=0>(x)", "Transpose(x)", "Conv(x, w)"),
        *("MaxPool<kernel_shape=[2,2]>(x)", "Flatten(x)", "Reshape<allowzero=1>(x, s)"),
    ],
)
def test_empty_tensors(driver, call):
    weights = {"w": floats(3, 2, 1, 1), "w1": floats(4), "s": ints(5, 0)}
    agrees(f"y = {call}", {"x": floats(0, 2, 4, 4)}, **weights)


def test_a_product_over_nothing_is_the_bias(driver):
    agrees("y = Gemm(a, b, c)", {"a": floats(2, 0), "b": floats(0, 3)}, c=floats(3))


@pytest.mark.parametrize(
    "call, shapes, words",
    [
        ("Add(a, b)", [(2,), (3,)], "mismatch"),
        ("Add(a, b)", [(1 << 16, 1), (1 << 16,)], "at most 1,073,741,824 elements"),
        ("Concat<axis=0>(a, b)", [(2, 3), (2, 4)], "2×3 and 2×4"),
        ("Gemm(a, b)", [(2, 3), (2, 3)], "inner sizes"),
        ("Gemm(a, b, c)", [(1, 3), (3, 2), (2, 2)], "C is larger"),
        ("Conv(a, b)", [(1, 2, 4, 4), (1, 3, 1, 1)], "channels"),
        ("Conv(a, b, c)", [(1, 2, 4, 4), (2, 2, 1, 1), (1,)], "bias"),
        ("Conv(a, b)", [(1, 1, 2, 2), (1, 1, 3, 3)], "does not fit"),
        ("BatchNormalization(a, b, b, b, b)", [(1, 3, 2), (2,)], "each channel"),
    ],
)
def test_shapes_that_do_not_fit_never_reach_a_kernel(driver, call, shapes, words):
    feeds = {name: floats(*shape) for name, shape in zip("abc", shapes, strict=False)}
    run = OPENCL.build(gs.load(of_any_size(f"y = {call}", feeds)))
    with pytest.raises(gs.GraphscopeError, match=f"failed: .*{words}"):
        run(feeds)


@pytest.mark.parametrize(
    "body, code, words",
    [
        ("y = Erf(x)", "op", "no Erf kernel"),
        ("y = Add(half, half)", "dtype", "not float16"),
        ("y = Identity(n)", "dtype", "not int64"),
        ("y = Reshape(x, n)", "attribute", "to be constant"),
        ("y = Clip(x, s)", "attribute", "to be constant"),
        ("y = Conv(line, line)", "rank", "2-D"),
        ("y = Transpose(deep)", "rank", "8 at most"),
        ("y, i = MaxPool<kernel_shape=[2,2]>(x)", "attribute", "first result"),
        ("y = MaxPool<kernel_shape=[2,2], pads=[2,0,0,0]>(x)", "attribute", "smaller"),
        ("y = MaxPool<kernel_shape=[5,5], strides=[2,2]>(x)", "attribute", "fit"),
        (
            'y = MaxPool<kernel_shape=[2,2], dilations=[2,2], auto_pad="SAME_UPPER">(x)',
            "attribute",
            "differently",
        ),
        ("y = Conv<strides=[1,4294967297]>(x, x)", "attribute", "strides from 1 to"),
        ("y, a, b = BatchNormalization<training_mode=1>(x,v,v,v,v)", "attribute", "inference"),
    ],
)
def test_a_refusal_gives_its_reason(body, code, words):
    inputs = """float[1,4,4,4] x, float[4] v, float s, float16[2] half, int64[2] n,
        float[1,1,4] line, float[1,1,1,1,1,1,1,1,2] deep"""
    (refusal,) = refusals_of(model(f"g ({inputs}) => (y) {{ {body} }}", 19))
    assert refusal.code == f"unsupported-{code}" and words in refusal.text


def test_it_refuses_sizes_past_its_indices_and_attributes_that_it_does_not_know():
    huge = model("g (float[65536,65536] x) => (y) { y = Relu(x) }")
    assert [each.code for each in refusals_of(huge)] == ["too-large"]
    graph = typed(model("g (float[2] x) => (y) { y = Relu(x) }"))
    (op,) = graph.ops()
    assert "know slope" in OPENCL.check(graph, replace(op, attrs={"slope": 2})).text
    detection = replace(op, kind="DetectionOutput", domain="graphscope")
    assert OPENCL.check(graph, detection).code == "runs-on-host"


def test_partitioning_needs_no_weights(driver, tmp_path):
    body = "a = Conv(x, w)  b = Clip(a, low)  y = Reshape(b, s)"
    weights = {"w": floats(2, 2, 1, 1), "low": np.float32(0), "s": ints(-1)}
    proto = model(f"g (float[1,2,4,4] x) => (float[32] y) {{ {body} }}", **weights)
    onnx.save(
        proto, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    (tmp_path / "w").unlink()
    program = gs.compile(gs.load(tmp_path / "m.onnx"), backends=["opencl"])
    assert [each.backend for each in program.islands] == ["opencl"]


class Traffic:
    """What is asked of pyopencl: transfers in order, and every buffer that was made."""

    def __init__(self, cl, monkeypatch):
        self.log, self.buffers, self.most_alive = [], [], 0
        copy, map_buffer, traffic = cl.enqueue_copy, cl.enqueue_map_buffer, self

        class Buffer(cl.Buffer):
            def __init__(self, context, flags, size):  # so no data can come in this way
                super().__init__(context, flags, size)
                traffic.buffers.append(weakref.ref(self))
                traffic.most_alive = max(traffic.most_alive, traffic.alive())

        def counted_copy(queue, to, source):
            self.log.append("down" if isinstance(to, np.ndarray) else "up")
            return copy(queue, to, source)

        def counted_map(queue, buffer, *rest):
            self.log.append("map")
            self.mapped = buffer
            return map_buffer(queue, buffer, *rest)

        monkeypatch.setattr(cl, "Buffer", Buffer)
        monkeypatch.setattr(cl, "enqueue_copy", counted_copy)
        monkeypatch.setattr(cl, "enqueue_map_buffer", counted_map)

    def alive(self):
        return sum(each() is not None for each in self.buffers)


@pytest.fixture
def traffic(driver, monkeypatch):
    return Traffic(driver.cl, monkeypatch)


def test_tensors_stay_on_the_device_until_their_last_reader(traffic):
    chain = "  ".join(f"t{n + 1} = Conv(t{n}, w)" for n in range(10))
    feeds = {"x": floats(1, 2, 4, 4), "unused": floats(2)}
    body = f"t0 = Relu(x)  dead = Tanh(x)  {chain}  y = Add(t10, x)"
    proto = of_any_size(body, feeds, w=floats(2, 2, 1, 1))
    run = OPENCL.build(gs.load(proto))
    assert traffic.log == ["up"]
    for _ in range(2):
        assert_outputs(run(feeds), oracle(proto, feeds))
    assert traffic.log == ["up", "up", "down", "up", "down"]
    assert (traffic.most_alive, traffic.alive()) == (4, 1)  # w, x, and one op's operand and result


MAPPING = (
    "g (float[N,3] x) => (y, z) { z = Relu(x)  t = Flatten<axis=0>(z)  y = graphscope.Map(t) }"
)


def test_a_mapped_result_is_lent_until_the_host_lets_go(driver, traffic):
    proto, x = model(MAPPING, domains=OWN), floats(2, 3)
    assert refusals_of(proto) == []
    run = OPENCL.build(gs.load(proto))
    row = run({"x": x})["y"][0]
    buffer = traffic.mapped
    assert traffic.log == ["up", "map", "down"]
    assert buffer.flags & driver.cl.mem_flags.ALLOC_HOST_PTR
    assert isinstance(row.base.base, driver.cl.MemoryMap) and not row.flags.writeable
    run({"x": -x})
    assert buffer.map_count == 1
    np.testing.assert_array_equal(row, np.maximum(x, 0).ravel())
    del row
    driver.queue.finish()
    assert buffer.map_count == 0
    assert run({"x": floats(0, 3)})["y"].shape == (1, 0)


def test_an_island_serves_several_threads_and_sizes(driver):
    run = OPENCL.build(gs.load(model("g (float[N] x) => (y) { t = Add(x, x)  y = Mul(t, x) }")))
    arrays = [floats(size, seed=size) for size in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, results in zip(arrays, pool.map(lambda x: run({"x": x}), arrays), strict=True):
            assert_outputs(results, {"y": 2 * x * x})


@pytest.mark.parametrize("name", ["ppocr-cls", "ultraface-slim-320"])
def test_public_models(driver, name):
    folder = public_folder() / "onnx" / name
    feeds, expected = (dict(np.load(folder / f"{each}.npz")) for each in ("inputs", "expected"))
    program = gs.compile(gs.load(folder / "model.onnx"), backends=["opencl"])
    assert_outputs(program.run(feeds), expected, rtol=1e-4, atol=1e-4)
    convs = {each.backend for each in program.islands for op in each.ops if "Conv" in op.kind}
    assert convs == {"opencl"}
