"""ONNX's own node tests, compiled and run on the numpy backend. `pytest -s` prints the figures."""

import tomllib
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphscope as gs

pytestmark = pytest.mark.slow

FAILURES = Path(__file__).with_name("node_test_failures.toml")


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):  # some cases overflow on purpose
        return collect_testcases(None)


def has_only_tensors(case):
    graph = case.model.graph
    return all(info.type.HasField("tensor_type") for info in (*graph.input, *graph.output))


def as_data(given):
    if isinstance(given, list):
        return [as_data(item) for item in given]
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    return None if given is None else np.asarray(given)


def assert_same(actual, expected, case):
    """With the tolerances of ONNX's own runner, but exact on integers."""
    assert type(actual) is type(expected)
    if expected is None:
        return
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, case)
    elif expected.dtype.kind in "OU":
        assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
    elif "float" in expected.dtype.name:
        assert actual.dtype == expected.dtype
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def fault_in(case):
    """None if the case passes. Help from another backend is a fault."""
    graph = case.model.graph
    try:
        program = gs.compile(gs.load(case.model), backends=["numpy"])
        if others := {island.backend for island in program.islands} - {"numpy"}:
            return f"it has islands on {sorted(others)}"
        for inputs, outputs in case.data_sets:
            feeds = {info.name: as_data(x) for info, x in zip(graph.input, inputs, strict=True)}
            for data in feeds.values():
                if isinstance(data, np.ndarray):
                    data.flags.writeable = False
            results = program.run(feeds)
            for info, expected in zip(graph.output, outputs, strict=True):
                assert_same(results[info.name], as_data(expected), case)
    except (AssertionError, gs.GraphscopeError) as error:
        return " ".join(str(error).split())[:200] or "the result differs"
    return None


def listed_failures():
    """The cases that must fail, and those that may."""
    certain, by_chance = set(), set()
    for group in tomllib.loads(FAILURES.read_text())["failure"]:
        assert group["reason"]
        (by_chance if group.get("random") else certain).update(group["cases"])
    return certain, by_chance


# One test, because every pytest-xdist worker that took a share would have to collect them all.
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_exactly_the_listed_node_tests_fail():
    cases = collect()
    certain, by_chance = listed_failures()
    faults = {case.name: fault for case in cases if (fault := fault_in(case))}
    failed = faults.keys() | by_chance
    on_tensors = {case.name for case in cases if has_only_tensors(case)}
    for what, names in ("on tensors", on_tensors), ("in all", {case.name for case in cases}):
        passed = len(names - failed)
        print(f"\n{what}: {passed} of {len(names)} pass on numpy ({passed / len(names):.1%})")

    assert by_chance <= on_tensors, "listed, but there is no such case"
    unlisted = {name: faults[name] for name in sorted(faults.keys() - certain - by_chance)}
    assert not unlisted, f"these fail, and {FAILURES.name} does not say why"
    assert not certain - faults.keys(), f"these do not fail: take them out of {FAILURES.name}"
    assert len(on_tensors - failed) >= 0.97 * len(on_tensors)
