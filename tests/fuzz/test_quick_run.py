"""A short run of the fuzzer, and that it notices faults. `make fuzz` is the long run."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fuzz.cases import Case, random_case
from fuzz.compare import assert_same, check_case
from fuzz.search import RULE_NAMES, Summary, describe_fault, verdicts
from graphscope.rewrite import guards
from support import REPO, floats, model, oracle

FOLDING_STEPS = ["fold", "fold-shape", "duplicate", "take-branch"]
DEVICE_STEPS = ["merge", "map", "convert"]


def test_random_models_keep_their_outputs_and_every_rule_fires():
    summary = Summary()
    for verdict in verdicts(300):
        assert verdict.fault is None, describe_fault(verdict)
        summary.add(verdict)
    wanted = (*RULE_NAMES, *FOLDING_STEPS, *DEVICE_STEPS)
    assert [name for name in wanted if not summary.applied[name]] == []
    assert summary.skipped < summary.compared / 4


def test_a_seed_stands_for_one_case_in_every_process():
    code = "from fuzz.cases import random_case; print(*map(random_case, range(40)))"
    env = os.environ | {"PYTHONHASHSEED": "1", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=REPO / "tests", env=env, capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == " ".join(str(random_case(s)) for s in range(40)).strip()


def test_a_rule_that_lacks_a_guard_is_a_fault(monkeypatch, tmp_path):
    proto = model("g (float[8] x) => (float[8] y) { s = HardSigmoid(x)  y = Mul(x, s) }")
    case = Case(proto, {"x": floats(8)}, {}, [], "onepass", float16=False)
    expected = oracle(proto, case.feeds)
    assert check_case(case, expected, tmp_path)[1] is None
    monkeypatch.setattr(guards, "require_close", lambda *arguments: None)
    for each in (case, replace(case, float16=True)):
        applied, fault = check_case(each, expected, tmp_path)
        assert "hard-swish" in applied and fault.startswith("running: AssertionError")


@pytest.mark.parametrize(
    "wrong",
    [
        np.float32([1.001, 3e38]),  # a large neighbour does not widen the tolerance
        np.float32([1, np.inf]),
        np.float32([np.nan, 3e38]),
        np.float32([[1, 3e38]]),
        np.float64([1, 3e38]),
    ],
)
def test_outputs_that_differ_by_more_than_rounding_are_told_apart(wrong):
    proto = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    with pytest.raises(AssertionError):
        assert_same({"y": wrong}, {"y": np.float32([1, 3e38])}, proto)
