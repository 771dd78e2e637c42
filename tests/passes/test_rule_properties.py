"""Whatever the compiler does to a random graph, ONNX Runtime gives the same outputs after it.

GRAPHSCOPE_TEST_SEEDS=5000 searches further.
"""

import os
import pkgutil
from collections import Counter
from importlib import import_module

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.formats.onnx.writer import model_from_graph
from graphscope.passes import rules
from graphscope.passes.rules import RULES
from graphscope.rewrite.rules import Rule
from passes.random_graphs import RECIPES, random_model
from support import oracle

SEEDS = range(int(os.environ.get("GRAPHSCOPE_TEST_SEEDS", 150)))
MUST_FIRE = {
    "conv_affine": "conv-bn conv-mul conv-add",
    "gemm_affine": "gemm-bn gemm-mul gemm-add matmul-add transpose-gemm",
    "pad_window": "pad-conv pad-pool",
    "clamps": "relu-clip",
    "gelus": "gelu gelu-tanh",
    "hard_swishes": "hard-swish",
    "softmaxes": "softmax",
    "norms": "layer-norm rms-norm norm-mul norm-add",
    "transposes": "transpose-chain transpose-through neutral-transpose",
    "reshapes": "reshape-chain squeeze-chain neutral-reshape",
    "casts": "cast-chain cast-like neutral-cast",
    "neutrals": "neutral-operand neutral-dropout neutral-single neutral-slice neutral-pad",
    "duplicates": "duplicate take-branch",
    "shape_chains": "fold-shape reshape-target same-shape shorten-sizes",
    "conv_activations": "conv-activation",
}


def test_every_rule_has_a_recipe():
    assert {rule.name for rule in RULES} <= set(" ".join(MUST_FIRE.values()).split())


def test_every_rule_that_is_written_is_listed():
    files = pkgutil.iter_modules(rules.__path__, f"{rules.__name__}.")
    members = (each for file in files for each in vars(import_module(file.name)).values())
    written = {each.name for each in members if isinstance(each, Rule)}
    assert sorted(written) == sorted(rule.name for rule in RULES)


def assert_same(actual, expected, where):
    assert list(actual) == list(expected), where
    for name, array in expected.items():
        if array.dtype.kind == "f":
            largest = np.abs(array[np.isfinite(array)]).max(initial=1)
            atol = 1e-5 * min(float(largest), 1e3)
            np.testing.assert_allclose(actual[name], array, 2e-4, atol, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, where, strict=True)


def finite(outputs):
    """ONNX Runtime's MaxPool gives the lowest float for some windows of -inf, and numpy -inf."""
    return {name: np.nan_to_num(array, nan=np.nan) for name, array in outputs.items()}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.__name__)
def test_outputs_are_the_same_after_every_step(recipe):
    fired, valid = Counter(), 0
    for seed in SEEDS:
        proto, feeds = random_model(recipe, seed)
        try:
            expected = oracle(proto, feeds)
        except Exception:  # the random choices do not fit together
            continue
        valid += 1
        graph, text = gs.load(proto), onnx.printer.to_text(proto)
        trace = gs.record(graph, backends=["numpy"])
        assert trace.error is None, f"seed {seed}:\n{text}"
        for step in trace.steps:
            if step.outcome == "applied" and step.name not in ("assign", "merge", "merge-all"):
                fired[step.name] += 1
                where = f"seed {seed}, after step {step.number} ({step.name}):\n{text}"
                assert_same(oracle(model_from_graph(trace.at(step.number)), feeds), expected, where)
        where = f"seed {seed}, on numpy:\n{text}"
        assert_same(finite(gs.interpret(trace.at("end"))(feeds)), finite(expected), where)
    assert valid > 0.6 * len(SEEDS)
    assert [name for name in MUST_FIRE[recipe.__name__].split() if fired[name] < 3] == []
