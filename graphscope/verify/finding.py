"""What `verify` finds, and the suspects that it questions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.numerics.tolerance import Difference
from graphscope.trace.lineage.history import provenance_of
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids
from graphscope.verify.case import Case
from graphscope.verify.reference import Expectation


@dataclass
class Finding:
    """Filled in as the search goes on, so that an interrupted one still tells what it knows."""

    difference: Difference
    culprits: Sequence[str] = ()  # the innermost names known
    role: str = ""  # what sort of thing they are
    pass_name: str | None = None
    step: Step | None = None
    ops: Sequence[Op] = ()  # of the source model
    workaround: Sequence[str] = ()
    intended: str | None = None  # why it probably is
    smallest: Case | None = None  # that shows it, so far


class Suspect(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def sources(self) -> Sequence[Path]:
        """The files of the models, which a report must not replace."""

    @property
    def trace(self) -> Trace:
        """That a finding's step is one of."""

    def check(self, expectation: Expectation) -> Difference | None: ...

    def blame(self, finding: Finding, expectation: Expectation) -> None:
        """Fill in the finding."""

    def reduce(self, finding: Finding, expectation: Expectation) -> None:
        """Fill in `smallest`."""

    def shows(self, finding: Finding, case: Case) -> Difference | None:
        """How the case goes wrong, if the same culprit gives it the same symptom."""

    def repro(self, case: Case) -> tuple[str, Sequence[str]]:
        """The source of `run(path, feeds)`, and the files that it needs beside it."""


def source_ops(trace: Trace, step: Step) -> list[Op]:
    """Those of the model itself that the step's ops stand for."""
    provenance = provenance_of(trace, step.number)
    subjects = [trace.known_ops[key] for key in subject_ids(step) if key in trace.known_ops]
    if not any(op.computes for op in subjects):  # an output was given another value
        before = trace.at(step.number - 1)
        ends = (before.op(op.id) for op in subjects if op in before)
        subjects = [before.producer(value) for op in ends for value in op.inputs]
    found = {each.id: each for op in subjects if op.computes for each in provenance.sources(op)}
    return sorted(found.values(), key=lambda op: (op.rank, op.id))


def probable_intent(difference: Difference, ops: Iterable[Op]) -> str | None:
    """Optimisers drop or move roundings on purpose."""
    if difference.symptom != "values" or (difference.gross and not difference.amplified):
        return None
    for op in ops:
        if "QuantizeLinear" in op.kind or op.kind in ("DequantizeLinear", "FakeQuantize"):
            return "quantised ops were merged or run as integer kernels, which round differently"
        if op.kind == "Cast" and op.attr("to") in _NARROW_FLOATS:
            return "a round trip through a narrow float was dropped, which only adds precision"
    if difference.amplified:
        return "the model amplifies rounding: it moves as far when its own numbers are rounded"
    return None


_NARROW_FLOATS = (10, 16)  # ONNX's numbers for float16 and bfloat16
