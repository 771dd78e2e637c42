"""`verify` on a model's conversions. Errors are checked with onnx's reference evaluator."""

import json
import logging
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import graphscope as gs
from graphscope.precision.keep_search import KeepSearch
from support import DATA, floats, minilm_file, model, oracle

CASES = {
    p.parent.name: json.loads(p.read_text()) for p in sorted(DATA.glob("precision/*/case.json"))
}
pytestmark = pytest.mark.filterwarnings("ignore")


def true_error(original, other, feeds, run=None):
    run = run or (lambda path: ReferenceEvaluator(str(path)).run(None, feeds)[0])
    expected, actual = run(original), run(other)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def case_words(name, converted=None):
    folder = DATA / "precision" / name
    other = converted or folder / "converted.onnx"
    return [
        folder / "model.onnx",
        "--against",
        other,
        "--inputs",
        folder / "inputs.npz",
        "--tolerance",
        CASES[name]["tolerance"],
    ]


def check_case(name, report):
    case, folder = CASES[name], DATA / "precision" / name
    assert report["ok"] == (name == "clean") and (report["cause"] or "none") == case["cause"]
    assert report["ok"] or report["ops"][0] in case["culprit_ops"]
    assert case["min_keep"] <= len(report["keep"]) <= case["min_keep"] + 1
    onnx.checker.check_model("mended.onnx", full_check=True)
    error = true_error(folder / "model.onnx", "mended.onnx", dict(np.load(folder / "inputs.npz")))
    assert error <= case["tolerance"] and error == pytest.approx(report["error_with_keep"], rel=0.2)


@pytest.mark.parametrize("name", CASES)
def test_a_planted_fault_gets_its_culprit_its_cause_and_a_mended_model(name, verify):
    report = verify(*case_words(name), "--fix", "mended.onnx")
    check_case(name, report)
    if CASES[name]["error"] != "nan":
        assert report["error"] == pytest.approx(CASES[name]["error"], rel=0.05)


@pytest.mark.parametrize("name", CASES)
def test_tensors_that_were_all_renamed_are_aligned_by_structure(name, verify):
    other = onnx.load(DATA / "precision" / name / "converted.onnx")
    kept = {
        each.name for each in (*other.graph.input, *other.graph.output, *other.graph.initializer)
    }
    # Shuffled, so that each name also means something else in the original.
    old = [name for node in other.graph.node for name in node.output if name not in kept]
    new = dict(zip(old, [*old[7:], *old[:7]], strict=True))
    for node in other.graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [new.get(each, each) for each in names]
    del other.graph.value_info[:]
    onnx.save(other, "renamed.onnx")
    check_case(name, verify(*case_words(name, "renamed.onnx"), "--fix", "mended.onnx"))


def network(gain=1):
    """A small CNN, whose second Conv has a gain on one channel that the third undoes."""
    text = """g (float[4,3,12,12] x) => (float[4,8] y) {
        [c1] a = Conv(x, w1) [r1] b = Relu(a)
        [pool] p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        [c2] c = Conv(p, w2) [r2] d = Relu(c) [c3] e = Conv(d, w3) [mean] f = GlobalAveragePool(e)
        [flat] h = Flatten(f) [fc] y = MatMul(h, w4) }"""
    w2, w3 = floats(8, 8, 3, 3, seed=2) / 4, floats(8, 8, 1, 1, seed=3)
    w2[0], w3[:, 0] = abs(w2[0]) * gain, w3[:, 0] / gain
    onnx.save(
        model(text, w1=floats(8, 3, 3, 3) / 2, w2=w2, w3=w3, w4=floats(8, 8, seed=4)), "m.onnx"
    )
    np.savez("in.npz", x=floats(4, 3, 12, 12, seed=5))
    return ["m.onnx", "--against", "q.onnx", "--inputs", "in.npz"]


def quantise(form, feeds, **more):
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    logging.disable(logging.WARNING)
    try:
        unsigned = {"activation_type": q.QuantType.QUInt8, "weight_type": q.QuantType.QUInt8}
        q.quantize_static("m.onnx", "q.onnx", Reader(), q.QuantFormat[form], **unsigned, **more)
    finally:
        logging.disable(logging.NOTSET)


def on_runtime(path):
    return oracle(onnx.load(path), dict(np.load("in.npz")))["y"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantised_cnn_passes_or_gets_a_list_that_its_quantiser_takes(form, verify):
    words = network()
    quantise(form, feeds := dict(np.load("in.npz")))
    report = verify(*words)
    assert report["ok"] and report["error"] == pytest.approx(
        true_error("m.onnx", "q.onnx", feeds, on_runtime), rel=0.3
    )
    network(gain=300)
    quantise(form, feeds)
    report = verify(*words, "--tolerance", "5%", "--fix", "mended.onnx")
    assert report["cause"] == "outlier" and {"c2", "c3"} <= set(report["keep"]) <= {
        "c2",
        "r2",
        "c3",
    }
    assert true_error("m.onnx", "mended.onnx", feeds, on_runtime) < 0.05
    assert any(
        kind in gs.load("mended.onnx").kinds() for kind in ("QLinearConv", "DequantizeLinear")
    )
    assert str(report["keep"]) in report["workaround_python"][0]
    quantise(form, feeds, nodes_to_exclude=report["keep"])
    assert true_error("m.onnx", "q.onnx", feeds, on_runtime) < 0.05


def test_a_calibration_on_too_small_numbers_is_clipping(verify):
    words = network()
    quantise("QDQ", {"x": np.load("in.npz")["x"] / 4})
    assert verify(*words)["cause"] == "clipping"
    assert "says little about calibration" in verify(*words[:3])["notes"][-1]


def test_the_list_for_float16_is_one_that_the_converter_takes(verify):
    from onnxconverter_common.float16 import convert_float_to_float16

    folder = DATA / "precision/norm-overflow"
    report = verify(*case_words("norm-overflow"))
    assert "hides this" in report["notes"][-1]
    scope = {
        "convert_float_to_float16": convert_float_to_float16,
        "model": onnx.load(folder / "model.onnx"),
    }
    onnx.save(eval(report["workaround_python"][0], scope), "again.onnx")
    assert verify(*case_words("norm-overflow", "again.onnx"))["ok"]


SQUARES = """g (T[4,8] x) => (T[4,1] y) {
    [up] a = Mul(x, k) [square] b = Mul(a, a)
    [mean] c = ReduceMean <axes = [1]> (b) [root] y = Sqrt(c) }"""


@pytest.mark.parametrize(("dtype", "is_sound"), [("float16", False), ("bfloat16", True)])
def test_narrow_inputs_and_outputs_are_fed_and_mended(dtype, is_sound, verify):
    import ml_dtypes

    narrow = np.dtype(getattr(ml_dtypes, dtype, dtype))
    onnx.save(model(SQUARES.replace("T[", "float["), k=np.float32(1000)), "m.onnx")
    onnx.save(model(SQUARES.replace("T[", f"{dtype}["), k=np.array(1000, narrow)), "h.onnx")
    report = verify("m.onnx", "--against", "h.onnx", "--fix", "mended.onnx")
    assert report["ok"] == is_sound and report["keep"] == (
        [] if is_sound else ["square", "mean", "root"]
    )
    x = floats(4, 8)
    (y,) = ReferenceEvaluator("mended.onnx").run(None, {"x": x.astype(narrow)})
    np.testing.assert_allclose(y.astype(float), 1000 * np.sqrt((x**2).mean(1, keepdims=True)), 0.03)


def test_a_float16_device_gets_the_same_answer_with_no_twin(verify):
    folder = DATA / "precision/norm-overflow"
    words = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--backend", "vpu"]
    report = verify(*words, "--fix", "mended.onnx")
    assert (report["cause"], report["ops"][0]) == ("overflow", "n90")
    assert (
        true_error(folder / "model.onnx", "mended.onnx", dict(np.load(folder / "inputs.npz")))
        < 0.01
    )
    assert verify(*words, *report["workaround"])["ok"]


def test_the_kept_ops_suit_every_set_of_inputs(verify):
    onnx.save(model(SQUARES.replace("T[", "float["), k=np.float32(1)), "m.onnx")
    onnx.save(model(SQUARES.replace("T[", "float16["), k=np.float16(1)), "h.onnx")
    np.savez("large.npz", x=floats(4, 8) * 1000)
    np.savez("small.npz", x=floats(4, 8))
    words = ["m.onnx", "--against", "h.onnx", "--inputs", "large.npz", "--inputs", "small.npz"]
    assert (
        verify(*words)["keep"] == ["square", "mean", "root"]
        and verify(*words[:3], *words[5:])["ok"]
    )


def test_models_that_cannot_be_aligned_get_a_sentence(verify):
    def chain(kind, dtype):
        names = ["x", *(f"{kind}{n}" for n in range(19)), "y"]
        body = " ".join(f"{b} = {kind}({a})" for a, b in pairwise(names))
        return model(f"g ({dtype}[9] x) => ({dtype}[9] y) {{ {body} }}")

    onnx.save(chain("Cos", "float"), "m.onnx")
    onnx.save(chain("Neg", "float16"), "h.onnx")
    report = verify("m.onnx", "--against", "h.onnx")
    assert not report["ok"] and (report["cause"], report["ops"], report["keep"]) == (None, [], [])
    assert "cannot be aligned" in report["notes"][-1]


def test_an_interrupted_search_keeps_its_best_set(cli, monkeypatch):
    trial = KeepSearch.trial

    def interrupting(search, kept):
        if search.best is not None:
            raise KeyboardInterrupt
        return trial(search, kept)

    monkeypatch.setattr(KeepSearch, "trial", interrupting)
    result = cli("verify", *case_words("norm-overflow"), "--fix", "mended.onnx")
    assert result.code == 130 and "interrupted" in result.out and "n90" in result.out
    folder = DATA / "precision/norm-overflow"
    assert (
        true_error(folder / "model.onnx", "mended.onnx", dict(np.load(folder / "inputs.npz")))
        < 0.01
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--against m.onnx --tolerance 1%", "no float16, bfloat16 or quantised twin"),
        ("--fix out.onnx", "apply to a conversion"),
        ("--against q.onnx --tolerance much", "such as 0.01 or 1%"),
        ("--against q.onnx --tolerance 1% --rtol 1", "give only one"),
        ("--against q.onnx --fix q.onnx", "one of the inputs"),
    ],
)
def test_bad_usage(words, cause, cli):
    network()
    quantise("QDQ", dict(np.load("in.npz")))
    result = cli("verify", "m.onnx", *words.split())
    assert result.code == 2 and cause in result.err


@pytest.mark.slow
def test_minilm_in_float16_is_sound_and_in_int8_is_led_by_its_output_layers(verify):
    ids = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]])
    np.savez("in.npz", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids)
    words = [minilm_file(), "--inputs", "in.npz", "--against"]
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(minilm_file()), keep_io_types=True), "half.onnx")
    assert verify(*words, "half.onnx")["error"] < 0.005
    report = verify(*words, minilm_file("model_quantized.onnx"), "--tolerance", "10%")
    assert report["cause"] == "outlier" and report["modules"][0].endswith("output.dense")
    assert report["error_with_keep"] <= 0.1 < report["error"] and len(report["keep"]) <= 12
