"""Corners that random calls do not reach, and those where we differ from ONNX Runtime."""

import math

import numpy as np
import pytest

import graphscope as gs
from support import floats, model, oracle

NAN, INF = np.nan, np.inf


def one_op(call, opset, feeds):
    """A model of `y = call`, typed by its feeds."""
    names = {"float32": "float", "float64": "double", "object": "string"}
    inputs = [f"{names.get(x.dtype.name, x.dtype)}{list(x.shape)} {n}" for n, x in feeds.items()]
    proto = model(f"g ({', '.join(inputs)}) => (float y) {{ y = {call} }}", opset, ir=10)
    proto.graph.output[0].ClearField("type")
    return proto


def run(call, opset=17, **feeds):
    return gs.interpret(gs.load(one_op(call, opset, feeds)))(feeds)["y"]


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def strings(*values):
    return np.array(values, object)


HALVES = np.full((5000, 2), 0.5, np.float16)
AS_IN_ONNX_RUNTIME = {
    "a crop longer than its axis": (
        "Pad(x, pads, value)",
        {"x": i64(1, 2, 3), "pads": i64(-4, 2), "value": i64(-1)},
    ),
    "a long float16 sum": ("ReduceSum(x, axes)", {"x": HALVES, "axes": i64(0)}),
    "a long float16 running sum": ("CumSum(x, axis)", {"x": HALVES, "axis": np.array(0)}),
    "a norm whose squares overflow": ("ReduceL2(x)", {"x": np.full(2, 100_000, np.int32)}),
    "a large odd exponent": ("Pow(x, n)", {"x": f32(-1), "n": i64(2**24 + 1)}),
    "floats as text": ("Cast<to = 8>(x)", {"x": f32(1, 0.1, 1 / 3, 1e20, NAN, INF, -INF)}),
    "booleans as text": ("Cast<to = 8>(x)", {"x": np.array([True, False])}),
    "text as floats": ("Cast<to = 1>(x)", {"x": strings("1e3", "-INF", "nan")}),
    "text as integers": ("Cast<to = 7>(x)", {"x": strings("100.5", str(2**53 + 1))}),
    "text as booleans": ("Cast<to = 9>(x)", {"x": strings("0", "1")}),
    "a tie that float32 misses": (
        'Resize<nearest_mode = "round_prefer_ceil">(x, , , size)',
        {"x": np.arange(14, dtype=np.float32), "size": i64(39)},
    ),
    "a blend of integers": (
        'Resize<mode = "linear">(x, , scales)',
        {"x": np.array([[0, 3, 10, 101]], np.uint8), "scales": f32(1, 2)},
    ),
}


@pytest.mark.parametrize("name", AS_IN_ONNX_RUNTIME)
def test_a_corner_agrees_with_onnx_runtime(name):
    call, feeds = AS_IN_ONNX_RUNTIME[name]
    expected = oracle(one_op(call, 17, feeds), feeds)["y"]
    np.testing.assert_array_equal(run(call, **feeds), expected, strict=True)


# docs/backends.md lists these. The values are the specification's, or numpy's where it is silent.
UNLIKE_ONNX_RUNTIME = {
    "SAME padding allows for dilation": (
        'MaxPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x)',
        {"x": f32([[1, 2, 3, 4]])},
        f32([[2, 3, 4, 3]]),
    ),
    "SAME padding is never negative": (
        'MaxPool<kernel_shape = [1], dilations = [2], strides = [3], auto_pad = "SAME_UPPER">(x)',
        {"x": f32([[1, 2, 3, 4, 5, 6]])},
        f32([[1, 4]]),
    ),
    "a crop applies to an axis that keeps its size": (
        'Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(x, r, , n)',
        {"x": f32([0, 2, 4]), "r": f32(0, 0, 1, 0.5), "n": i64(1, 3)},
        f32([0, 1, 2]),
    ),
    "a scale applies though the shape stays": (
        'Resize<mode = "linear", coordinate_transformation_mode = "asymmetric">(x, , s)',
        {"x": f32([0, 5]), "s": f32(1, 1.25)},
        f32([0, 4]),
    ),
    "a backward slice clamps its end": (
        "Slice(x, start, end, axis, step)",
        {"x": i64(1, 2), "start": i64(1), "end": i64(2**63 - 1), "axis": i64(0), "step": i64(-1)},
        i64(),
    ),
    "integer powers are exact": ("Pow(x, n)", {"x": i64(3), "n": i64(39)}, i64(3**39)),
    "integer sums are exact": ("ReduceSum(x)", {"x": i64(2**53, 1)}, i64(2**53 + 1)),
    "NaN is the maximum": ("ReduceMax(x)", {"x": f32(1, NAN, 3)}, f32(NAN)),
    "a scalar has no coordinates": ("NonZero(x)", {"x": np.array(1)}, np.zeros((0, 1), np.int64)),
}


@pytest.mark.parametrize("name", UNLIKE_ONNX_RUNTIME)
def test_a_documented_difference_from_onnx_runtime(name):
    call, feeds, expected = UNLIKE_ONNX_RUNTIME[name]
    actual, from_runtime = run(call, **feeds), oracle(one_op(call, 17, feeds), feeds)["y"]
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert not np.array_equal(from_runtime, expected, equal_nan=True), (
        "it is no longer a difference"
    )


@pytest.mark.parametrize(("dtype", "ulps"), [("float16", 1), ("float32", 1), ("float64", 4)])
def test_erf_is_accurate_to_the_last_places(dtype, ulps):
    x = np.concatenate([np.linspace(-7, 7, 50_001), np.logspace(-30, 0, 999)]).astype(dtype)
    exact = np.array([math.erf(value) for value in x.tolist()]).astype(dtype)
    np.testing.assert_array_max_ulp(run("Erf(x)", x=x), exact, ulps)


def test_group_normalization_18_has_one_scale_for_each_group():
    x, scale, bias = floats(2, 6, 5), f32(2, 3), f32(-1, 1)
    groups = {"x": x.reshape(2, 2, 15), "s": scale, "b": bias}
    expected = oracle(one_op("InstanceNormalization(x, s, b)", 17, groups), groups)["y"]
    actual = run("GroupNormalization<num_groups = 2>(x, s, b)", 18, x=x, s=scale, b=bias)
    np.testing.assert_allclose(actual, expected.reshape(x.shape), atol=1e-5, strict=True)


def test_strings_are_padded_with_empty_ones():
    assert run("Pad(x, pads)", x=strings("a"), pads=i64(1, 1)).tolist() == ["", "a", ""]


def test_pads_that_remove_more_than_there_is_are_an_error():
    with pytest.raises(gs.GraphscopeError, match="remove more than"):
        run("Pad(x, pads)", x=i64(1, 2, 3), pads=i64(-4, 0))


def test_an_optional_is_its_bare_value_or_none():
    proto = model("""g (float[2] x)
        => (optional(float[2]) full, optional(float[2]) empty, float[2] back, bool has) {
        full = Optional(x)
        empty = Optional<type = float[2]>()
        back = OptionalGetElement(full)
        has = OptionalHasElement(empty)
    }""")
    feeds = {"x": floats(2)}
    actual = gs.compile(gs.load(proto), backends=["numpy"]).run(feeds)
    expected = oracle(proto, feeds)
    assert actual["empty"] is expected["empty"] is None
    for name in ("full", "back", "has"):
        np.testing.assert_array_equal(actual[name], expected[name], strict=True)
