"""Every version of an op, on seeded random operands and attributes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import graphscope as gs
from ops.draw import Draw
from ops.op_calls import MAKERS
from support import oracle

pytestmark = pytest.mark.slow

TRIALS = 40
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-6}


def compare(kind, opset, seed):
    """Check one random call against ONNX Runtime, or return False if that refuses the call."""
    proto, feeds = MAKERS[kind, opset](Draw(kind, opset, seed))
    try:
        expected = oracle(proto, feeds)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        return False
    for array in feeds.values():
        array.flags.writeable = False
    actual = gs.interpret(gs.load(proto))(feeds)
    call = f"seed {seed}: {onnx.printer.to_text(proto.graph)}"
    for name, wanted in expected.items():
        if tolerance := TOLERANCES.get(wanted.dtype.name):
            np.testing.assert_allclose(
                actual[name], wanted, tolerance, tolerance, err_msg=call, strict=True
            )
        else:
            np.testing.assert_array_equal(actual[name], wanted, call, strict=True)
    return True


@pytest.mark.parametrize(("kind", "opset"), MAKERS)
def test_a_kernel_agrees_with_onnx_runtime(kind, opset):
    compared = sum(compare(kind, opset, seed) for seed in range(TRIALS))
    assert compared >= TRIALS // 5, "ONNX Runtime refused too many calls for this to be a test"
