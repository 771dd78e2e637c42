import numpy as np
import pytest

import graphscope as gs
from support import assert_outputs, floats, model, oracle, refusals

X = {"x": floats(2, 4, 5, 5, seed=9)}


def conv_bn(body, inputs="", outputs="", **weights):
    statistics = {name: floats(4, seed=n, low=0.5) for n, name in enumerate("sbmv")}
    text = f"g (float[2,4,5,5] x{inputs}) => (float[2,4,?,?] y{outputs}) {{ {body} }}"
    return model(text, **({"w": floats(4, 4, 3, 3)} | statistics | weights))


@pytest.mark.parametrize(
    ("conv", "weights"),
    [
        ("Conv(x, w)", {}),
        ("Conv <strides = [2, 2], pads = [1, 0, 1, 0]> (x, w, c)", {"c": floats(4)}),
        ("Conv <group = 4> (x, w)", {"w": floats(4, 1, 3, 3)}),
    ],
)
def test_folds(conv, weights):
    proto = conv_bn(f"t = {conv} y = BatchNormalization <epsilon = 0.9> (t, s, b, m, v)", **weights)
    program = gs.compile(gs.load(proto))
    assert program.graph.kinds() == ["Conv"]
    assert_outputs(program.run(X), oracle(proto, X))


def test_a_shared_weight_is_left_alone():
    body = "t = Conv(x, w) y = BatchNormalization(t, s, b, m, v) z = Conv <strides = [2, 2]> (x, w)"
    proto = conv_bn(body, outputs=", float[2,4,2,2] z")
    program = gs.compile(gs.load(proto))
    assert program.graph.kinds() == ["Conv", "Conv"]
    assert_outputs(program.run(X), oracle(proto, X))


PLAIN = "t = Conv(x, w) y = BatchNormalization(t, s, b, m, v)"


@pytest.mark.parametrize(
    ("code", "proto"),
    [
        ("shared-result", conv_bn(PLAIN, outputs=", float[2,4,3,3] t")),
        ("overridable", conv_bn(PLAIN, inputs=", float[4] m")),
        ("not-constant", conv_bn(PLAIN.replace("m, v", "given, v"), inputs=", float[4] given")),
        ("not-finite", conv_bn(PLAIN, v=np.full(4, -1, np.float32))),
        (
            "training",
            conv_bn(
                "t = Conv(x, w) y, p, q = BatchNormalization <training_mode = 1> (t, s, b, m, v)"
            ),
        ),
    ],
)
def test_refuses_once_with_its_reason(code, proto):
    trace = gs.record(gs.load(proto))
    assert trace.at("end").kinds() == ["Conv", "BatchNormalization"]
    assert [reason.code for reason in refusals(trace)] == [code]
