"""Time `verify --reduce` on a fault buried in 200 ops, beside a `verify` that finds nothing."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx
from harness import medians, report, time_verb

LIVE = Path(__file__).parent.parent / "tests/data/live"


def bench_reduction(case: Path) -> bool:
    """Report how much longer reducing takes than a clean run; return whether that is in bounds.

    The clean run is of the same model through our compiler, which gets it right.
    """
    given = [case / "model.onnx", "--inputs", case / "inputs.npz"]
    with tempfile.TemporaryDirectory() as folder:
        reducing = partial(
            time_verb, "verify", *given, "--with", "onnxruntime", "--reduce", folder, code=1
        )
        clean, reduced = medians(3, partial(time_verb, "verify", *given), reducing)
        size = len(onnx.load(Path(folder, "model.onnx")).graph.node)
    detail = f"to {size} nodes in {reduced:.1f} s, against {clean:.1f} s"
    return report(f"reduce over verify, {case.name}", reduced / clean, detail, most=30)


if __name__ == "__main__":
    sys.exit(not all([bench_reduction(case) for case in sorted(LIVE.glob("*-buried"))]))
