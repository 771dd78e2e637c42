"""Compiles, runs and exports a case, and compares the outputs with unoptimised ONNX Runtime's."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import graphscope as gs
from fuzz.cases import random_case
from fuzz.profiles import kinds_in
from graphscope.compiler.driver import Observer, compile_pipeline
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import plan
from support import oracle

FLOAT16_MAX = 65504


@dataclass(frozen=True)
class Verdict:
    seed: int
    compared: bool  # False if ONNX Runtime does not run the model
    applied: Sequence[str] = ()  # the names of the compiler's steps
    fault: str | None = None


class AppliedSteps(Observer):
    def __init__(self):
        self.names = []

    def step(self, step):
        if step.outcome == "applied":
            self.names.append(step.name)


def check_seed(seed):
    case = random_case(seed)
    try:
        expected = oracle(case.model, case.feeds)
    except Exception:  # the random choices do not fit together
        return Verdict(seed, compared=False)
    with tempfile.TemporaryDirectory() as folder:
        return Verdict(seed, True, *check_case(case, expected, Path(folder)))


def check_case(case, expected, folder):
    """The names of the steps that were applied, and the first fault or None."""
    for name, text in case.profiles.items():
        (folder / f"{name}.toml").write_text(text)
    backends = [folder / f"{b}.toml" if b in case.profiles else b for b in case.backends]
    steps, doing = AppliedSteps(), "compiling"
    try:
        # This is gs.compile with an observer. gs.record beside it would take twice as long.
        pipeline = plan(Options(backends=backends, fusion=case.fusion))
        program = compile_pipeline(gs.load(case.model), pipeline, [steps])
        doing = "running"
        assert_same(program.run(case.feeds), expected, case.model, case.float16)
        doing = "exporting"
        gs.save(program.graph, folder / "exported.onnx")
        if passes_checker(case.model):
            onnx.checker.check_model(folder / "exported.onnx", full_check=True)
        doing = "running the exported model"
        assert_same(
            oracle(folder / "exported.onnx", case.feeds), expected, case.model, case.float16
        )
    except Exception as error:
        return steps.names, f"{doing}: {type(error).__name__}: {str(error).strip()}"
    return steps.names, None


def passes_checker(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_same(actual, expected, model, float16=False):
    """Names, types, shapes and integers must be equal, and floats equal but for rounding."""
    assert list(actual) == list(expected), f"the outputs are {list(actual)}"
    for name, wanted in expected.items():
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(actual[name], wanted, name, strict=True)
            continue
        found, wanted = (with_infinities(each, model, float16) for each in (actual[name], wanted))
        # An element may be the small difference of two as large as its neighbours.
        scale = float(np.abs(wanted[np.abs(wanted) < FLOAT16_MAX]).max(initial=1))
        rtol, atol = (1e-2, 1e-2) if float16 else (1e-4, 1e-5)
        np.testing.assert_allclose(found, wanted, rtol, atol * scale, err_msg=name, strict=True)


def with_infinities(array, model, float16):
    """The array with an infinity for each extreme number that may rightly be one."""
    array = np.array(array)
    if float16:  # it overflows sooner, and a Clip with no bound stops at its own largest number
        array[np.abs(array) >= FLOAT16_MAX] *= np.inf
    if "MaxPool" in kinds_in(model.graph) and array.dtype.kind == "f":
        # For a window of nothing but -inf, ONNX Runtime sometimes gives the lowest finite number.
        array[array == np.finfo(array.dtype).min] = -np.inf
    return array
