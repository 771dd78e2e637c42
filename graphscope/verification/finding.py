"""What `verify` finds, and the interface of the things that it checks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.modules.origins import Origin
from graphscope.numerics.tolerance import Difference
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids
from graphscope.verification.case import ReproCase
from graphscope.verification.reference import ModelRun, Reference, ReferenceRun

_RELATIVE_STEPS = {10: 2.0**-10, 16: 2.0**-7}  # of float16 and bfloat16, by ONNX's numbers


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
    replacements: Sequence[Op] = ()  # what a second model has in their place
    origins: Sequence[Origin] = ()  # their modules and source lines
    inputs: str = ""  # on which it shows, if they are seeded or its runs matter
    cause: str = ""  # more on the culprit
    opinions: str = ""  # which implementations stand behind the expected result
    workaround: Sequence[str] = ()  # our options, or the other compiler's passes to disable
    curing_options: Mapping[str, str] = field(default_factory=dict)  # the other compiler's
    workarounds_in_python: Sequence[Sequence[str]] = ()  # the lines of each, the best first
    quantisation_step: float | None = None  # of the wrong output
    intended: str | None = None  # why the difference is probably intended
    smallest_case: ReproCase | None = None  # the smallest so far that reproduces it
    is_reduced_partly: bool = False  # time ran out, so `ops` may hold some that play no part


class Suspect(ABC):
    """What `verify` checks against the reference: a compiler, a second model or saved tensors."""

    title: str  # its name in reports
    sources: Sequence[Path]  # the files of the models, which a report must not overwrite
    has_kernels = False  # of its own, so that its agreeing with ONNX Runtime counts for something
    standard = "as the untouched model gives"  # what it means that an output is right
    notes: Sequence[str] = ()  # for a verdict that finds nothing

    @property
    @abstractmethod
    def trace(self) -> Trace:
        """The trace that a finding's step belongs to."""

    @abstractmethod
    def load(self, reference: Reference) -> ModelRun:
        """Load it afresh. Only the run that was last loaded may be called."""

    @abstractmethod
    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Search for the cause of the finding's difference, and fill in the finding."""

    @abstractmethod
    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Shrink the model while the fault remains, and set `finding.smallest_case`."""

    def likely_ops(self, finding: Finding) -> Iterable[Sequence[Op]]:
        """Groups of the source's ops, any of which may show the fault by itself."""
        return [finding.ops]

    @abstractmethod
    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        """Return the case's difference if it has the finding's symptom and culprit, else None."""

    @abstractmethod
    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        """Return the Python source of the test's `load(path)`, and the files that it needs."""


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


def reason_if_intended(graph: Graph, difference: Difference, ops: Iterable[Op]) -> str | None:
    """Say why a difference in the graph's `ops` is probably intended; None if it is a fault.

    Optimisers drop roundings on purpose, which moves a result by less than a step of theirs.
    """
    if difference.symptom != "values" or difference.exceeds_range:
        return None
    for op in ops:
        scale = graph.constant(op.inputs[1]) if op.kind == "QuantizeLinear" else None
        if scale and (difference.max_abs_error or 0) <= np.abs(scale.array()).max():
            return "a round trip through a quantiser was dropped or moved, by under one step"
        step = _RELATIVE_STEPS.get(op.attr("to")) if op.kind == "Cast" else None
        if step and difference.relative_error <= step:
            return "a round trip through a narrow float was dropped, which only adds precision"
    return None
