"""Each rewrite of --rewrite removes what it is for, and keeps ONNX Runtime's outputs."""
# ruff: noqa: E501  (a case reads best on one line)

import re

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.formats.onnx.writer import export_model
from graphscope.passes.respelling import REWRITES
from support import assert_outputs, floats, model, oracle, refusals

X, IMAGE, ROWS = "float[2,3,4] x", "float[1,4,6,5] x", "float[2,4,9] x"
ANY = (9, 13, 18)
WEIGHTS = {
    "w": floats(4, 4, 2, 3),
    "w1": floats(4, 4, 3),
    "matrix": floats(5, 4),
    "v4": floats(4, low=0.5, high=2),
    "u4": floats(4, seed=1),
    "v5": floats(5),
    "m34": floats(3, 4),
    "slopes": floats(3, 1),
    "gates": floats(1, 8, 4),
    "state": floats(1, 8, 2),
    "two": np.int64(2),
    "three": np.float32(3),
    "half": np.float32(0.5),
    "minus": np.int64(-1),
    "run": np.int64([1, 2]),
    "edges": np.int64([0, 0, 2, 1, 0, 0, 1, 3]),
    "six": np.int64([2, 2, 3, 2, 2, 2]),
    "flat": np.int64([8, 12]),
    "cells": np.int64([[1, 2], [0, -1]]),
    "every": np.int64([[[0], [1]]]),
    "scale": np.float32(0.02),
    "zero": np.uint8(128),
    "zero8": np.int8(-3),
    "table": np.arange(-6, 6, dtype=np.int8).reshape(3, 4),
    "root2": np.float32(2**0.5),
    "one": np.float32(1),
}
QDQ = "q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)"
TABLE = "t = DequantizeLinear(table, scale, zero8)"
ERF = "a = Div(x, root2) [r] e = Erf(a) b = Add(e, one)"
WINDOWS = "a = Reshape(x, six) [r] t = Transpose<perm={}>(a) y = Reshape(t, flat)"
EQUATIONS = {
    "bqd,bkd->bqk": "x, b",
    "bqd,bqe->edq": "x, b",
    "abc,abc->": "x, b",
    "...qd,...kd->...qk": "x, b",
    "...d,kd": "x, matrix",
    "abc,kc,k->ba": "x, matrix, v5",
    "abc->ca": "x",
    "abc,k->kcba": "x, v5",
}

# The rewrite, the input, the ops of which the device refuses the one named `r`, and the opsets.
CASES = [
    ("expand-hard-swish", X, "[r] y = HardSwish(x)", (14,)),
    ("expand-hard-sigmoid", X, "[r] y = HardSigmoid(x)", ANY),
    ("expand-hard-sigmoid", X, "[r] y = HardSigmoid<alpha=0.5, beta=0.1>(x)", (13,)),
    ("expand-prelu", X, "[r] y = PRelu(x, slopes)", ANY),
    ("expand-prelu", X, "s = Abs(x) [r] y = PRelu(x, s)", (13,)),
    ("expand-prelu", X, "[r] y = LeakyRelu<alpha=1.5>(x)", (13,)),
    ("expand-gelu", X, "[r] y = Gelu(x)", (20,)),
    ("expand-gelu", X, '[r] y = Gelu<approximate="tanh">(x)', (20,)),
    ("expand-softsign", X, "[r] y = Softsign(x)", ANY),
    ("expand-celu", X, "[r] y = Celu<alpha=2.0>(x)", (12,)),
    ("expand-selu", X, "[r] y = Selu(x)", ANY),
    ("expand-elu", X, "[r] y = Elu<alpha=0.7>(x)", ANY),
    ("expand-mish", X, "[r] y = Mish(x)", (18,)),
    ("expand-softplus", X, "[r] y = Softplus(x)", ANY),
    ("expand-swish", X, "[r] y = Swish<alpha=1.7>(x)", (24,)),
    ("expand-thresholded-relu", X, "[r] y = ThresholdedRelu<alpha=0.3>(x)", (13,)),
    ("expand-shrink", X, "[r] y = Shrink<bias=0.2, lambd=1.0>(x)", (13,)),
    ("tanh-as-sigmoid", X, "[r] y = Tanh(x)", ANY),
    ("expand-softmax", X, "[r] y = Softmax<axis=1>(x)", ANY),
    ("expand-softmax", X, "[r] y = LogSoftmax(x)", ANY),
    ("approximate-gelu", X, "[r] y = Gelu(x)", (20,)),
    ("div-as-mul", X, "[r] y = Div(x, v4)", ANY),
    ("sub-as-add", X, "[r] y = Sub(x, v4)", ANY),
    ("sub-as-add", X, "[r] y = Sub(v4, x)", (13,)),
    ("sub-as-add", X, "[r] y = Neg(x)", (13,)),
    ("pow-as-mul", X, "[r] y = Pow(x, three)", ANY),
    ("pow-as-mul", X, "a = Abs(x) [r] y = Pow(a, half)", (13,)),
    ("reciprocal-as-div", X, "[r] y = Reciprocal(x)", ANY),
    ("abs-as-relu", X, "[r] y = Abs(x)", ANY),
    ("two-operands", X, "a = Exp(x) [r] y = Mean(x, a, x)", ANY),
    ("expand-gemm", "float[4,2] x", "[r] y = Gemm<alpha=2.0, beta=0.5, transA=1, transB=1>(x, matrix, v5)", ANY),
    ("expand-trilu", X, "[r] y = Trilu(x)", (14,)),
    ("expand-trilu", X, "[r] y = Trilu<upper=0>(x, minus)", (14,)),
    ("drop-defaults", X, '[r] "", y = LSTM<hidden_size=2, activations=["Sigmoid", "Tanh", "Tanh"]>(x, gates, state)', (14,)),
    ("drop-defaults", IMAGE, "[r] y = Conv<group=1>(x, w)", ANY),
    ("float-exponent", X, "[r] y = Pow(x, two)", (13,)),
    ("fold-gemm-scales", "float[2,5] x", "[r] y = Gemm<alpha=2.0, beta=0.5>(x, matrix, v4)", ANY),
    ("fold-gemm-scales", "float[2,3] x", f"{TABLE} [r] y = Gemm<alpha=2.0>(x, t)", (13,)),
    ("fold-dilation", IMAGE, "[r] y = Conv<dilations=[3, 2], pads=[1, 0, 1, 2]>(x, w)", ANY),
    ("fold-dilation", IMAGE, "[r] y = ConvTranspose<dilations=[2, 2], strides=[2, 1]>(x, w)", (13,)),
    ("explicit-pads", IMAGE, '[r] y = Conv<auto_pad="SAME_LOWER", strides=[1, 2]>(x, w)', ANY),
    ("explicit-pads", IMAGE, '[r] y = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[2, 3]>(x)', ANY),
    ("flatten-layer-norm", X, "[r] y = LayerNormalization<axis=1>(x, m34, v4)", (17,)),
    ("clip-as-min-max", X, "[r] y = Clip(x, half, three)", (13,)),
    ("clip-as-min-max", X, "[r] y = Clip<min=0.0>(x)", (9,)),
    *(("expand-einsum", X, f'b = Tanh(x) [r] y = Einsum<equation="{e}">({EQUATIONS[e]})', (12, 18)) for e in EQUATIONS),
    *(
        ("low-rank-transpose", "float[4,24] x", WINDOWS.format(perm), (13,))
        for perm in ([0, 1, 3, 2, 4, 5], [5, 3, 1, 0, 2, 4], [3, 4, 5, 0, 1, 2], [5, 4, 3, 2, 1, 0])
    ),
    *(("pad-as-concat", IMAGE, f'[r] y = Pad<mode="{m}">(x, edges)', (19,)) for m in ("wrap", "reflect", "edge")),
    ("pad-as-concat", IMAGE, "[r] y = Pad(x, edges, three)", (13,)),
    ("pad-as-concat", "float[1,2,n] x", '[r] y = Pad<mode="reflect", pads=[0, 0, 2, 0, 0, 3]>(x)', (9,)),
    ("split-as-slices", ROWS, "[r] a, b, c = Split<axis=-1>(x) y = Concat<axis=0>(c, a, b)", (11, 13)),
    ("split-as-slices", ROWS, "[r] a, b = Split<axis=2, num_outputs=2>(x) y = Concat<axis=2>(b, a)", (18,)),
    ("gather-as-slice", X, "[r] y = Gather<axis=1>(x, minus)", ANY),
    ("gather-as-slice", X, "[r] y = Gather<axis=-1>(x, run)", (13,)),
    ("gather-nd-as-gather", X, "[r] y = GatherND(x, cells)", (13,)),
    ("gather-nd-as-gather", X, "[r] y = GatherND(x, every)", (13,)),
    ("as-reshape", X, "[r] y = Flatten<axis=2>(x)", ANY),
    ("expand-depth-to-space", "float[2,8,2,3] x", '[r] y = DepthToSpace<blocksize=2, mode="CRD">(x)', (13,)),
    ("expand-depth-to-space", "float[2,8,2,3] x", "[r] y = DepthToSpace<blocksize=2>(x)", ANY),
    ("expand-depth-to-space", "float[2,3,4,6] x", "[r] y = SpaceToDepth<blocksize=2>(x)", ANY),
    ("as-2d", ROWS, "[r] y = Conv<pads=[1, 2], strides=[2], dilations=[2]>(x, w1, v4)", ANY),
    ("as-2d", ROWS, "[r] y = ConvTranspose<strides=[2], output_padding=[1]>(x, w1)", (13,)),
    ("as-2d", ROWS, "[r] y = AveragePool<kernel_shape=[3], pads=[1, 0]>(x)", (13,)),
    ("int32", X, "i = Cast<to=7>(x) [r] j = Mul(i, two) y = Cast<to=1>(j)", ANY),
    ("int32", X, "i = Cast<to=7>(x) [r] j = Clip(i, minus, two) y = Gather(v4, j)", (13,)),
    ("expand-layer-norm", X, "[r] y = LayerNormalization<epsilon=0.1>(x, v4, u4)", (17, 18)),
    ("expand-layer-norm", X, "[r] y = RMSNormalization<axis=1>(x, m34)", (23,)),
    ("expand-instance-norm", IMAGE, "[r] y = InstanceNormalization(x, v4, u4)", ANY),
    ("expand-group-norm", IMAGE, "[r] y = GroupNormalization<num_groups=2>(x, v4, u4)", (21,)),
    ("expand-batch-norm", IMAGE, "[r] y = BatchNormalization(x, u4, v4, u4, v4)", ANY),
    *(
        ("expand-reduce", X, f"a = Exp(x) [r] y = Reduce{kind}<axes=[0, -1], keepdims=0>(a)", (11, 13))
        for kind in ("L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    ),
    ("expand-reduce", X, "[r] y = ReduceL2(x, run)", (18,)),
    ("expand-lp-norm", X, "[r] y = LpNormalization<axis=1>(x)", (13,)),
    ("expand-lp-norm", X, "[r] y = LpNormalization<p=1>(x)", (13,)),
    ("reduce-as-pool", IMAGE, "[r] y = ReduceMean<axes=[2, 3], keepdims=0>(x)", (9, 13)),
    ("mean-as-sum", X, "[r] y = ReduceMean(x)", ANY),
    ("sum-as-mean", X, "[r] y = ReduceSum(x, run)", (13, 18)),
    ("reduce-as-matmul", X, "[r] y = ReduceMean<axes=[-1], keepdims=0>(x)", (13,)),
    ("min-as-max", X, "[r] y = ReduceMin<axes=[1]>(x)", (13,)),
    ("global-pool-as-pool", IMAGE, "[r] y = GlobalAveragePool(x)", ANY),
    ("unsigned-weights", X, f"{QDQ} {TABLE} [r] y = Mul(d, t)", (13,)),
    ("unsigned-weights", X, f"{QDQ} t = DequantizeLinear(table, scale) [r] m = Mul(d, t) y = Add(m, t)", (13,)),
    ("qdq-gather", X, "s = Sigmoid(x) i = Cast<to=7>(s) [r] g = Gather(table, i) y = DequantizeLinear(g, scale, zero8)", (13,)),
    ("fuse-gelu", X, f"{ERF} m = Mul(x, b) y = Mul(m, half)", (13, 20)),
    ("fuse-gelu", X, f"{ERF} h = Mul(half, x) y = Mul(b, h)", (13,)),
    ("fuse-gelu", X, f"{ERF} h = Mul(b, half) y = Mul(x, h)", (13,)),
    (
        "fuse-qdq-gelu",
        X,
        "a = Div(x, root2) [r] e = Erf(a) q = QuantizeLinear(e, scale, zero) "
        "d = DequantizeLinear(q, scale, zero) b = Add(d, one) m = Mul(x, b) y = Mul(m, half)",
        (13,),
    ),
]  # fmt: skip


def build(signature, body, opset):
    words = set(re.findall(r"\w+", body))
    weights = {name: np.asarray(data) for name, data in WEIGHTS.items() if name in words}
    return model(f"g ({signature}) => (y) {{ {body} }}", opset, ir=10, **weights)


def respell(proto, *rewrites):
    """Compile a model for a device that refuses only the op named `r`, with no other rewriting."""

    def check(graph, op):
        return gs.Refusal("unsupported-op", "no") if op.name == "r" else None

    device = gs.Backend(name="picky", check=check, build=gs.interpret)
    return gs.record(gs.load(proto), backends=[device], disable=["simplify"], rewrites=rewrites)


@pytest.mark.parametrize(
    ("name", "signature", "body", "opset"),
    [(*case, opset) for *case, opsets in CASES for opset in opsets],
)
def test_a_rewrite_keeps_the_outputs(name, signature, body, opset):
    source = build(signature, body, opset)
    trace = respell(source, name)
    assert trace.status == "ok", trace.error
    assert [s.name for s in trace.steps if s.outcome == "applied"].count(name) == 1
    result = export_model(trace.at("respell"))
    onnx.checker.check_model(result, full_check=True)
    sizes = [d.dim_value or 7 for d in source.graph.input[0].type.tensor_type.shape.dim]
    feeds = {"x": floats(*sizes, low=-4, high=4)}
    slack = {"approximate-gelu": 5e-4, "fuse-qdq-gelu": 0.03}.get(name, 1e-5)
    assert_outputs(oracle(result, feeds), oracle(source, feeds), atol=slack)


def test_every_rewrite_has_a_case():
    assert {case[0] for case in CASES} == {each.name for each in REWRITES}


def test_high_ranks_go_and_so_do_the_reshapes_that_made_them():
    source = build("float[4,24] x", WINDOWS.format([5, 3, 1, 0, 2, 4]), 13)
    graph = respell(source, "low-rank-transpose").at("end")
    assert max(len(graph.value(op.outputs[0]).shape) for op in graph.ops()) == 4


def test_only_refused_ops_are_respelt():
    source = build(X, "a = Softsign(x) [r] y = Softsign(a)", 13)
    assert respell(source, "expand-softsign").at("end").kinds() == ["Softsign", "Abs", "Add", "Div"]


@pytest.mark.parametrize(
    ("name", "signature", "body", "code"),
    [
        ("div-as-mul", X, "a = Exp(x) [r] y = Div(x, a)", "not-constant"),
        ("div-as-mul", "int64[2] x", "[r] y = Div(x, two)", "dtype"),
        ("expand-einsum", "float[3,3] x", '[r] y = Einsum<equation="ii->i">(x)', "axes"),
        ("as-reshape", "float[n,3,4] x", "[r] y = Flatten(x)", "unknown-shape"),
        ("pad-as-concat", "float[1,1,1,2] x", '[r] y = Pad<mode="wrap">(x, edges)', "pad-too-wide"),
    ],
)
def test_a_form_that_would_be_wrong_is_refused_with_its_reason(name, signature, body, code):
    with pytest.warns(UserWarning, match=f"--rewrite {name} does nothing"):
        trace = respell(build(signature, body, 19), name)
    assert [reason.code for reason in refusals(trace, "respell")] == [code]


def test_a_rewrite_takes_what_another_made_in_either_order(tmp_path):
    profile = tmp_path / "d.toml"
    profile.write_text('name = "d"\n[ops]\nRelu={}\nMul={}\nAdd={}\nDiv={}')
    graph = gs.load(build(X, "y = Softsign(x)", 13))
    for names in (["expand-softsign", "abs-as-relu"], ["abs-as-relu", "expand-softsign"]):
        kinds = gs.compile(graph, backends=[profile], rewrites=names).graph.kinds()
        assert set(kinds) == {"Relu", "Mul", "Add", "Div"}


def test_an_unknown_rewrite_is_named(cli):
    result = cli("log", "sample:inception", "--rewrite", "expand-softmx")
    assert result.code == 2 and "did you mean 'expand-softmax'" in result.err
