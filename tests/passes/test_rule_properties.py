"""Whatever the compiler does to a random graph, ONNX Runtime gives the same outputs after it.

GRAPHSCOPE_TEST_SEEDS=5000 searches further.
"""

import os
import pkgutil
from collections import Counter
from contextlib import contextmanager
from importlib import import_module

import onnx
import pytest

import graphscope as gs
from fuzz.compare import assert_same
from graphscope.formats.onnx.writer import model_from_graph
from graphscope.passes import rules
from graphscope.passes.rules import RULES
from graphscope.rewrite.rules import Rule
from passes.random_graphs import RECIPES, random_model
from support import oracle

pytestmark = pytest.mark.slow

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
    "standard_norms": "norm-mul norm-add",
    "integers": "neutral-operand relu-clip",
    "transposes": "transpose-chain transpose-through neutral-transpose",
    "reshapes": "reshape-chain squeeze-chain neutral-reshape",
    "casts": "cast-chain cast-like neutral-cast",
    "neutrals": "neutral-operand neutral-dropout neutral-single neutral-slice neutral-pad",
    "duplicates": "duplicate take-branch",
    "constant_chains": "fold",
    "quantised": "",  # Q and DQ ops stay as they are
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


@contextmanager
def noting(where):
    try:
        yield
    except Exception as error:
        error.add_note(where)
        raise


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
                with noting(f"seed {seed}, after step {step.number} ({step.name}):\n{text}"):
                    actual = oracle(model_from_graph(trace.at(step.number)), feeds)
                    assert_same(actual, expected, proto)
        with noting(f"seed {seed}, on numpy:\n{text}"):
            assert_same(gs.interpret(trace.at("end"))(feeds), expected, proto)
    assert valid > 0.6 * len(SEEDS)
    assert [name for name in MUST_FIRE[recipe.__name__].split() if fired[name] < 3] == []
