"""Each trap that a rule comes near is refused once, for the reason that makes it a trap."""

import pytest

import graphscope as gs
from support import DATA, refusals

REASONS = {
    "cast-float-bool-float": ("cast-chain", "lossy-cast"),
    "cast-float-half-float": ("cast-chain", "lossy-cast"),
    "conv-add-rank5-bias": ("conv-add", "not-per-channel"),
    "conv-add-width-vector": ("conv-add", "not-per-channel"),
    "conv-bn-conv-shared": ("conv-bn", "shared-result"),
    "conv-mul-height-column": ("conv-mul", "not-per-channel"),
    "cse-random-draws": ("duplicate", "random"),
    "gelu-other-divisor": ("gelu", "wrong-constant"),
    "gelu-two-sources": ("gelu", "different-values"),
    "hardswish-default-alpha": ("hard-swish", "wrong-constant"),
    "if-captures-conv-output": ("conv-bn", "shared-result"),
    "layernorm-middle-axis": ("layer-norm", "axes"),
    "layernorm-no-keepdims": ("layer-norm", "keepdims"),
    "matmul-add-bias-adds-rows": ("matmul-add", "broadcasts"),
    "matmul-add-product-shared": ("matmul-add", "shared-result"),
    "matmul-add-rank3": ("matmul-add", "not-a-matrix"),
    "mul-ones-broadcasts": ("neutral-operand", "broadcasts"),
    "override-clip-bound": ("relu-clip", "overridable"),
    "override-zero-addend": ("neutral-operand", "overridable"),
    "pad-avgpool-own-padding": ("pad-pool", "own-padding"),
    "pad-negative-conv": ("pad-conv", "pad-negative"),
    "pad-reflect-conv": ("pad-conv", "pad-mode"),
    "pad-zero-maxpool": ("pad-pool", "pad-value"),
    "rmsnorm-scale-widens": ("norm-mul", "broadcasts"),
}


@pytest.mark.parametrize("name", REASONS)
def test_the_reason_is_recorded_once(name):
    trace = gs.record(gs.load(DATA / "traps" / name / "model.onnx"))
    refused = [(step.name, step.reason.code) for step in trace.steps if step.reason]
    assert refused.count(REASONS[name]) == 1


def test_everyday_mismatches_are_not_steps():
    assert refusals(gs.record(gs.load("sample:resnet"))) == []
