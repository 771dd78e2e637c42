"""Inputs and shapes, spelt as people and other tools spell them."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from support import floats, model

TOKENS = "g (int64[1,n] ids, float[1,n] mask) => (y) { c = Cast<to = 1>(ids) y = Sub(c, mask) }"
IDS, MASK = np.array([[5, 6, 7]]), np.float32([[1, 1, 0]])


@pytest.fixture
def run(cli, tmp_path):
    """Runs a model, and gives the result with its output `y` if it has one."""

    def run(text, *words):
        onnx.save(model(text), tmp_path / "m.onnx")
        result = cli("run", "m.onnx", *words, "-o", "y.npy")
        return result, None if result.code else np.load(tmp_path / "y.npy")

    return run


def identity(type_):
    return f"g ({type_} x) => (y) {{ y = Identity(x) }}"


@pytest.mark.parametrize(
    ("declared", "data"),
    [
        ("float", np.array([0.1, -np.inf, 1e-60])),
        ("float", np.array([1, 2, 3])),
        ("float16", np.float32([0.1, 65504, np.nan])),
        ("double", np.float32([0.1, 2, 3])),
        ("int64", np.int32([-1, 2, 3])),
        ("int64", np.array([1.0, 0.0, 3.0])),
        ("int32", np.array([-(2**31), 2, 3])),
        ("uint8", np.array([0, 255, 3])),
        ("bool", np.array([1, 0, 1])),
    ],
)
def test_another_dtype_is_converted_with_a_word(declared, data, run):
    np.save("x.npy", data)
    result, y = run(identity(f"{declared}[3]"), "--inputs", "x.npy")
    np.testing.assert_array_equal(y, data.astype(y.dtype))
    assert f"converted from {data.dtype} to {y.dtype}" in result.err


@pytest.mark.parametrize(
    ("declared", "data"),
    [
        ("float", np.array([1e300])),
        ("float", np.array([2**24 + 1])),
        ("float16", np.float32([70000])),
        ("int32", np.array([2**31])),
        ("int64", np.array([0.5])),
        ("int64", np.array([np.nan])),
        ("int64", np.uint64([2**63])),
        ("uint8", np.int8([-1])),
        ("bool", np.array([2])),
        ("int4", np.float32([8])),
        ("float8e4m3fn", np.float32([1000])),
    ],
)
def test_a_value_that_does_not_fit_is_refused(declared, data, run):
    np.save("x.npy", data)
    result, _ = run(identity(f"{declared}[1]"), "--inputs", "x.npy")
    assert (result.code, f"cannot hold the value {data[0]}" in result.err) == (2, True)


def test_unnamed_arrays_go_by_position(run):
    np.savez("one.npz", MASK)
    np.testing.assert_array_equal(run(identity("float[1,3]"), "--inputs", "one.npz")[1], MASK)
    np.savez("two.npz", IDS, MASK)
    result, y = run(TOKENS, "--inputs", "two.npz")
    assert (y.tolist(), "in the order ids, mask" in result.err) == ([[4, 5, 7]], True)
    assert "write NAME=FILE" in run(TOKENS, "--inputs", "one.npz")[0].err
    assert "2 unnamed arrays for 1 input" in run(identity("float[3]"), "--inputs", "two.npz")[0].err


def test_a_spare_array_is_left_out_but_a_misspelt_one_is_an_error(run):
    np.savez("spare.npz", ids=IDS, mask=MASK, token_type_ids=IDS)
    result, y = run(TOKENS, "--inputs", "spare.npz")
    assert (y.tolist(), "no input for 'token_type_ids'" in result.err) == ([[4, 5, 7]], True)
    np.savez("typo.npz", ids=IDS, extra=IDS, masks=MASK)
    result, _ = run(TOKENS, "--inputs", "typo.npz")
    assert (result.code, "named 'masks'; did you mean 'mask'?" in result.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_takes_the_declared_dtypes(encoding, run, tmp_path):
    content = {"ids": IDS.tolist(), "mask": [[1, 1, 0]], "text": "a b c", "options": {"a": None}}
    (tmp_path / "in.json").write_text(json.dumps(content), encoding)
    result, y = run(TOKENS, "--inputs", "in.json")
    assert (y.tolist(), "converted" in result.err) == ([[4, 5, 7]], False)


@pytest.mark.parametrize(
    ("declared", "text"), [("int64[1]", f"[{2**62 + 1}]"), ("string[1]", '["é"]'), ("float", "0.5")]
)
def test_a_bare_json_value_feeds_the_only_input(declared, text, run, tmp_path):
    (tmp_path / "x.json").write_text(text, "utf-8")
    assert run(identity(declared), "--inputs", "x.json")[1].tolist() == json.loads(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"x": [[1, 2], [3]]}', "rows of different lengths"),
        ('{"x": [1, null]}', "nested lists"),
        ('{"x": [1, 2.5]}', "cannot hold the value 2.5"),
        ('{"x": ["1", "2"]}', "must be int64, not string"),
        ('{"x": [1, 2], "x": [3, 4]}', "the key 'x' twice"),
        ('{"x": [1, 2', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_refused_with_its_cause(text, cause, run, tmp_path):
    (tmp_path / "x.json").write_text(text)
    result, _ = run(identity("int64[2]"), "--inputs", "x.json")
    assert (result.code, "x.json" in result.err, cause in result.err) == (2, True, True)


@pytest.mark.parametrize("spec", ["a=b=lr=0.1/x.npy", "lr=0.1/x.npy"])
def test_a_name_and_a_path_may_hold_equals_signs(spec, run, tmp_path):
    (tmp_path / "lr=0.1").mkdir()
    np.save("lr=0.1/x.npy", x := floats(2))
    text = 'g (float[2] "a=b") => (y) { y = Neg("a=b") }'
    np.testing.assert_array_equal(run(text, "--inputs", spec)[1], -x)


def test_an_output_does_not_replace_an_input_with_an_equals_sign_in_its_path(cli, tmp_path):
    onnx.save(model(identity("float[2]")), tmp_path / "m.onnx")
    np.save("a=b.npy", floats(2))
    assert "one of the inputs" in cli("run", "m.onnx", "--inputs", "x=a=b.npy", "-o", "a=b.npy").err


PIXELS = np.random.RandomState(0).randint(0, 256, (4, 6, 3), np.uint8)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[1,3,4,6]", PIXELS.transpose(2, 0, 1)[None]),
        ("float[n,3,h,w]", PIXELS.transpose(2, 0, 1)[None]),
        ("float[2,4,6,3]", np.stack([PIXELS, PIXELS])),
        ("uint8[n,h,w,3]", PIXELS[None]),
        ("float16[3,h,w]", PIXELS.transpose(2, 0, 1)),
    ],
)
def test_an_image_is_laid_out_as_its_input_is(declared, expected, run):
    Image.fromarray(PIXELS).save("photo.png")
    result, y = run(identity(declared), "--inputs", "photo.png")
    np.testing.assert_array_equal(y, expected)
    assert "RGB from 0 to 255" in result.err


def test_mean_and_scale_act_on_an_image_that_is_resized_to_fit(run):
    Image.new("RGB", (64, 48), (200, 100, 50)).save("photo.jpg", quality=100)
    flags = "--mean", "x=100,100,100", "--scale", "x=1/100"
    result, y = run(identity("float[1,3,8,8]"), "--inputs", "x=photo.jpg", *flags)
    np.testing.assert_allclose(y[0].T, np.broadcast_to([1, 0, -0.5], (8, 8, 3)), atol=0.02)
    assert "resized from 64×48 to 8×8" in result.err


def test_images_of_other_kinds_give_the_same_range(run):
    grey = PIXELS[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(np.dstack([grey] * 3 + [grey * 0 + 9])).save("alpha.png")
    (exif := Image.Exif())[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    for name in ("deep.png", "alpha.png", "turned.png"):
        np.testing.assert_array_equal(
            run(identity("float[1,1,h,w]"), "--inputs", name)[1][0, 0], grey
        )


def test_a_cut_image_and_an_input_that_is_no_image_are_refused(run, tmp_path):
    Image.fromarray(PIXELS).save("photo.png")
    assert "does not take an image" in run(identity("float[1,784]"), "--inputs", "photo.png")[0].err
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:60])
    result, _ = run(identity("float[1,3,4,6]"), "--inputs", "cut.png")
    assert (result.code, "cut.png: cannot read the image" in result.err) == (2, True)


@pytest.mark.parametrize(
    "spec",
    [
        *("x:0=2x3x5", "x:0:2x3x5", "'x:0':2x3x5", "x:0[2,3,5]", "x:0=[2, 3, 5]", "x:0=(2,3,5)"),
        *("2x3x5", "2,3,5", "[2,3,5]", "x:0[2,1..4,5]"),
    ],
)
def test_shape_spellings_for_one_input(spec, run):
    text = 'g (float[a,b,c] "x:0") => (y) { y = Neg("x:0") }'
    assert run(text, "--shape", spec)[1].shape == (2, 16 if ".." in spec else 3, 5)


@pytest.mark.parametrize("spec", ["a:2x1,b:1x3", "a[2,1],b[1,3]", "a=2,1,b=1,3", "a=2x1, b=1x3"])
def test_one_shape_option_may_name_several_inputs(spec, run):
    text = "g (float[?,?] a, float[?,?] b) => (y) { y = Add(a, b) }"
    assert run(text, "--shape", spec)[1].shape == (2, 3)


@pytest.mark.parametrize(
    ("text", "spec", "cause"),
    [
        (TOKENS, "1x3", "say which input it is (of ids, mask)"),
        (identity("float[a,b,c]"), "data1x3", "--shape gives rank 2"),
        (identity("float[a]"), "data", "--shape takes INPUT="),
        (TOKENS, "[1,3],[1,3]", "--shape takes INPUT="),
        (identity("float[a]"), "x:", "--shape takes INPUT="),
    ],
)
def test_an_ambiguous_shape_is_refused(text, spec, cause, run):
    result, _ = run(text, "--shape", spec)
    assert (result.code, cause in result.err) == (2, True)
