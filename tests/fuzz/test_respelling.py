"""Random models keep their outputs when rewrites are carried back to their own files."""

import random
import warnings
import zlib

import onnx
import pytest

import graphscope as gs
from fuzz.cases import random_case
from fuzz.compare import assert_same, passes_checker
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import plan
from graphscope.explain.partition import Partition
from graphscope.explain.plan.trials import OwnTrials
from graphscope.formats.onnx.edited import SourceFile
from graphscope.ir.binding import SizeBinding
from graphscope.passes.respelling import REWRITES
from graphscope.trace.recorder import record_pipeline
from support import oracle

COUNT = 200


def refuse_most(graph, op):
    return gs.Refusal("unsupported-op", "no") if zlib.crc32(op.name.encode()) % 4 else None


def respell_in_source(source, target, rewrites):
    """Write the model with these rewrites carried back, and return those that were applied."""
    device = gs.Backend(name="picky", check=refuse_most, build=gs.interpret)
    graph, pipeline = gs.load(source), plan(Options(backends=[device]))
    trace = record_pipeline(graph, pipeline)
    partitioner = OwnTrials(trace, pipeline, Partition.of(trace, SizeBinding()))
    with warnings.catch_warnings(action="ignore"):
        trial = partitioner.trial(Options(backends=[device], rewrites=rewrites))
    SourceFile(graph).save(trial.source(), target)
    return set(trial.respelt)


@pytest.mark.parametrize("half", [0, 1])
def test_random_models_keep_their_outputs(tmp_path, half):
    names, applied = [each.name for each in REWRITES if each.is_exact], set()
    source, target = tmp_path / "source.onnx", tmp_path / "fixed.onnx"
    for seed in range(half, COUNT, 2):
        case = random_case(seed)
        try:
            expected = oracle(case.model, case.feeds)
        except Exception:  # the random choices do not fit together
            continue
        onnx.save(case.model, source)
        try:
            applied |= respell_in_source(source, target, random.Random(seed).sample(names, 30))
            assert passes_checker(onnx.load(target)) or not passes_checker(case.model)
            assert_same(oracle(target, case.feeds), expected, case.model, case.float16)
        except Exception as error:
            pytest.fail(f"seed {seed}: {error!r}\n{case}")
    assert len(applied) >= 12
