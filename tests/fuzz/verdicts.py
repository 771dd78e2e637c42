"""Look for false alarms of `verify` on random models. Exits with 1 if there is any.

The models hold traps, so other compilers do get many wrong. A finding counts as true if the
compiler fails, or if its outputs also differ clearly from those of onnx's reference evaluator.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from fuzz.cases import random_case
from graphscope.base.errors import GraphscopeError
from graphscope.external.adapters import COMPILERS
from graphscope.external.compiler_process import CompilerProcess
from graphscope.request.sources import Request
from graphscope.verification import setup
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings
from graphscope.verification.suspects.external_compiler import ExternalCompilerSuspect

OURS = "graphscope"
CLEARLY = {2: 2e-2, 4: 2e-4, 8: 2e-4}  # a relative difference, by the bytes of the narrowest float


class LastingProcess(CompilerProcess):
    def __exit__(self, *_):
        pass


@cache
def lasting_process(name):
    return LastingProcess(name)


def is_valid(seed):
    try:
        onnx.checker.check_model(random_case(seed).model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def verdict(compiler, seed):
    """One of "right", "true finding", "unconfirmed", "false alarm" and "not run", with details."""
    case = random_case(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(setup, "CompilerProcess", lambda name, _: lasting_process(name)),
        mock.patch.object(
            ExternalCompilerSuspect, "blame"
        ),  # which takes long, and changes nothing
    ):
        onnx.save(case.model, path := Path(folder, "model.onnx"))
        request = Request(str(path), compiler=None if compiler == OURS else compiler)
        np.savez(given := Path(folder, "inputs.npz"), **case.feeds)
        for inputs in ((), [str(given)]):  # many models take only the sizes that they were made for
            with Verification(request, inputs, None, VerifySettings()) as job:
                try:
                    job.run()
                except GraphscopeError:
                    continue
                if (finding := job.finding) is None:
                    return "right", ""
                return second_judge(case.model, job), f"{finding.difference.text}; {finding.inputs}"
    return "not run", ""


def second_judge(model, job):
    difference, baseline = job.finding.difference, job.baseline
    if difference.symptom not in ("values", "shape", "dtype"):
        return "true finding"
    try:
        expected = ReferenceEvaluator(model).run([difference.output], dict(baseline.feeds))[0]
    except Exception:
        return "unconfirmed"
    run = job.suspect.load(baseline.reference)
    actual = [run(feeds) for feeds in (*baseline.earlier_feeds, baseline.feeds)][-1][
        difference.output
    ]
    if difference.symptom != "values":
        is_same = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        return "false alarm" if is_same else "true finding"
    if actual.size != expected.size:
        return "unconfirmed"
    a, e = (np.ravel(each).astype(float) for each in (actual, expected))
    bound = CLEARLY.get(expected.itemsize, 0) if expected.dtype.kind == "f" else 0
    scale = np.median(np.abs(e[np.isfinite(e)])) if np.isfinite(e).any() else 0
    if not np.allclose(a, e, bound / 2, bound / 2 * scale, True):
        return "true finding"
    return "unconfirmed" if has_grouped_conv_transpose(model) else "false alarm"


def has_grouped_conv_transpose(model):
    """The evaluator gets that op wrong, as torch confirms, and onnxscript folds with it."""
    nodes = (node for node in model.graph.node if node.op_type == "ConvTranspose")
    return any(each.name == "group" and each.i > 1 for node in nodes for each in node.attribute)


def main():
    parser = argparse.ArgumentParser(prog="fuzz.verdicts", description=__doc__)
    parser.add_argument("compilers", nargs="*", default=[OURS, *COMPILERS])
    parser.add_argument("--count", type=int, default=2_000, help="models for each compiler")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="processes; one for each core by default")
    parser.add_argument("--show", action="store_true", help="list the true findings too")
    arguments, alarms = parser.parse_args(), 0
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    seeds = list(islice(filter(is_valid, count(arguments.seed)), arguments.count))
    for compiler in arguments.compilers:
        counts = Counter()
        with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
            verdicts = pool.map(partial(verdict, compiler), seeds, chunksize=10)
            for seed, (kind, text) in zip(seeds, verdicts, strict=True):
                counts[kind] += 1
                if kind in ("false alarm", "unconfirmed") or (arguments.show and text):
                    print(f"{compiler}, seed {seed}: {kind}: {text}", flush=True)
        print(f"{compiler}: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}", flush=True)
        alarms += counts["false alarm"]
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
