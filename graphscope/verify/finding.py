"""What `verify` finds, and the interface of the things that it checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.modules.origins import Origin
from graphscope.numerics.tolerance import Difference
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids
from graphscope.verify.case import ReproCase
from graphscope.verify.reference import ReferenceRun


@dataclass
class Finding:
    """A wrong result, and what is known of its cause.

    It is filled in as the search goes on, so an interrupted search still reports what it found.
    """

    difference: Difference
    culprits: Sequence[str] = ()  # names of rules, passes or backends, as specific as known
    culprit_kind: str = ""  # "rule", "pass", "kernel" and so on; `page` has them all
    pass_name: str | None = None
    step: Step | None = None
    ops: Sequence[Op] = ()  # of the source model
    origins: Sequence[Origin] = ()  # their modules and source lines
    workaround: Sequence[str] = ()
    intended: str | None = None  # why the difference is probably intended
    smallest_case: ReproCase | None = None  # the smallest so far that reproduces it


class Suspect(Protocol):
    """What `verify` checks against the reference: a compiler, or a second model."""

    @property
    def title(self) -> str:
        """Its name in reports."""

    @property
    def sources(self) -> Sequence[Path]:
        """The files of the models, which a report must not overwrite."""

    @property
    def trace(self) -> Trace:
        """The trace that a finding's step belongs to."""

    def check(self, baseline: ReferenceRun) -> Difference | None:
        """Run it on the baseline's inputs, and return how its outputs differ, if they do."""

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Search for the cause of the finding's difference, and fill in the finding."""

    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Shrink the model while the fault remains, and set `finding.smallest_case`."""

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        """Return the case's difference if it has the finding's symptom and culprit, else None."""

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        """Return the Python source of the test's `run(path, feeds)`, and the files it needs."""


def source_ops(trace: Trace, step: Step) -> list[Op]:
    """Return the ops of the source model from which the step's ops derive."""
    provenance = trace.lineage.provenance
    subjects = [trace.known_ops[key] for key in subject_ids(step) if key in trace.known_ops]
    if not any(op.computes for op in subjects):  # an output was given another value
        before = trace.at(step.number - 1)
        outputs = (before.op(op.id) for op in subjects if op in before)
        subjects = [before.producer(value) for op in outputs for value in op.inputs]
    found = {each.id: each for op in subjects if op.computes for each in provenance.sources(op)}
    return sorted(found.values(), key=lambda op: (op.rank, op.id))


def reason_if_intended(difference: Difference, ops: Iterable[Op]) -> str | None:
    """Say why a difference in `ops` is probably intended, or return None if it is a fault.

    Optimisers drop or move roundings on purpose.
    """
    beyond_rounding = difference.exceeds_range and not difference.ill_conditioned
    if difference.symptom != "values" or beyond_rounding:
        return None
    for op in ops:
        if "QuantizeLinear" in op.kind or op.kind in ("DequantizeLinear", "FakeQuantize"):
            return "quantised ops were merged or run as integer kernels, which round differently"
        if op.kind == "Cast" and op.attr("to") in _NARROW_FLOATS:
            return "a round trip through a narrow float was dropped, which only adds precision"
    if difference.ill_conditioned:
        return "the model amplifies rounding: merely rounding its own numbers changes it as much"
    return None


_NARROW_FLOATS = (10, 16)  # ONNX's numbers for float16 and bfloat16
