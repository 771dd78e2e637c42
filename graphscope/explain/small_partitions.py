"""The fix of leaving QNN's smallest partitions on the CPU, as they are not worth their copies."""

from __future__ import annotations

import json

from graphscope.explain.fix_candidates import HEAVY_KINDS, FixCandidate
from graphscope.explain.fixes import Fix, FixResults
from graphscope.explain.partition import Partition
from graphscope.explain.plan.trials import Trial
from graphscope.external.compiler_process import ExternalCompilerFailed
from graphscope.external.providers.compilation import ProviderCompiler
from graphscope.external.providers.partitioner import LivePartitioner

_SMALL = 3  # ops
_MAX_LOST_WORK = 0.01


def leave_small_partitions(compiler: ProviderCompiler, trial: Trial) -> FixResults:
    """Try QNN's `op_affinity` on the kinds of op in a trial's small partitions."""
    before, partitioner = trial.partition, compiler.partitioner
    results = FixResults(before, [], None, 0, were_tried=False)
    if not isinstance(partitioner, LivePartitioner) or partitioner.name != "qnn":
        return results
    own = [each.ops for each in before.model.islands.values() if each.backend == before.device]
    small = [
        ops for ops in own if len(ops) <= _SMALL and all(op.kind not in HEAVY_KINDS for op in ops)
    ]
    if len(own) < 2 or not small or trial.error or before.work[0] < before.work[1]:
        return results
    kinds = sorted({op.kind for ops in small for op in ops})
    setting = json.dumps({"op_type": dict.fromkeys(kinds, "CPU")})
    model = compiler.edit(trial.options)
    try:
        answer = partitioner.answer(
            model.edits.graph,
            is_edited=model.is_edited,
            in_full=True,
            options={"op_affinity": setting},
        )
    except ExternalCompilerFailed:
        return results
    after = Partition.of(model.trace(answer), before.binding)
    lost = (after.work[1] - before.work[1]) / (sum(before.work) or 1)
    if not answer.failure and 0 < after.partitions < before.partitions and lost < _MAX_LOST_WORK:
        text = f"keep every {', '.join(kinds)} on the CPU, leaving {after.partitions:,} on qnn"
        candidate = FixCandidate(text, ("--option", f"op_affinity={setting}"), {})
        results.ranked.append(Fix(candidate, after.count, after.crossing_bytes()))
    return results
