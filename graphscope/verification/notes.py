"""The sentences that say who agreed with whom, and what a verdict does not prove."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from graphscope.backends.onnxruntime.known_faults import known_fault
from graphscope.base.wording import plural
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.numerics.tolerance import Difference
from graphscope.text.spans import join_first
from graphscope.verification.finding import Finding
from graphscope.verification.reference import ReferenceRun
from graphscope.verification.second_opinion import Dispute, SecondOpinion

_WORTH_A_NOTE = 1e-3  # a relative error that was put down to rounding
_PROVES_LITTLE = 0.1


def notes_on_agreement(runs: Sequence[ReferenceRun], opinion: SecondOpinion) -> Iterator[str]:
    """Yield what is to be said of runs in which no output was wrong."""
    first, graph = runs[0], runs[0].reference.ops.graph
    if random := first.leeway.random_outputs:
        yield f"These are random, so only their types were compared: {', '.join(random)}."
    if blank := [name for name, y in first.outputs.items() if _is_all_nan(y)]:
        yield f"These are NaN throughout, so they prove little: {', '.join(blank)}."
    for reason, names in _open_outputs(runs).items():
        yield f"ONNX leaves open {reason}, so that was not held against {join_first(names, 3)}."
    rounded = (each for run in runs for each in run.rounded.values())
    if worst := max(rounded, key=lambda each: each.relative_error, default=None):
        if worst.relative_error > _WORTH_A_NOTE:
            yield _rounding_note(graph, worst)
    for text in _departures_from_runtime(graph, graph.ops(), opinion):
        yield f"{text[0].upper()}{text[1:]}; numpy's result is the reference."
    for dispute in {each.op.name: each for each in opinion.outvoted}.values():
        yield f"numpy alone differs on {_label(dispute.op)}, and was outvoted."


def describe_coverage(baseline: ReferenceRun, opinion: SecondOpinion) -> str:
    """Say how many of the reference's ops a second implementation has checked."""
    ops = [op for op in baseline.reference.ops.graph.ops() if not op.bodies]
    checked = sum(op.name in opinion.checked for op in ops)
    if not checked:
        return ""
    return f"numpy checked ONNX Runtime's kernels on {checked:,} of {plural(len(ops), 'op')}."


def describe_opinions(finding: Finding, baseline: ReferenceRun, opinion: SecondOpinion) -> str:
    """Say which implementations stand behind the expected results of a finding's ops."""
    ops = [op for op in finding.ops if not op.bodies]
    graph = baseline.reference.ops.graph
    names = {op.name for op in ops}
    typed = [op for op in graph.ops() if op.name in names]
    if texts := list(_departures_from_runtime(graph, typed, opinion)):
        return f"{join_first(texts, 2)}; numpy's result is the reference"
    these = "this op" if len(ops) == 1 else "these ops"
    if unchecked := [op.name for op in typed if op.name not in opinion.checked]:
        return f"only one implementation could compute {join_first(unchecked, 3)} as the reference"
    return f"ONNX Runtime, unoptimised, and numpy agree on {these}" if typed else ""


def describe_dispute(dispute: Dispute) -> str:
    """Say how ONNX Runtime's kernel for an op departs from the others."""
    others = f"numpy and {dispute.sides_with_numpy}" if dispute.sides_with_numpy else "numpy"
    if dispute.difference.symptom == "error":
        return f"ONNX Runtime fails on {_label(dispute.op)}, which is valid and runs on numpy"
    return (
        f"on the same operands, ONNX Runtime's {_label(dispute.op)} differs from that of {others}"
    )


def quantisation_step(graph: Graph, output: str | None) -> float | None:
    """The step of the quantiser from which an output comes directly, if there is one."""
    for op in (graph.producer(each.inputs[0]) for each in graph.outputs() if each.name == output):
        if op.kind == "DequantizeLinear" and (scale := graph.constant(op.inputs[1])):
            return abs(float(scale.array().item())) or None if scale.size == 1 else None
    return None


def _departures_from_runtime(
    graph: Graph, ops: Iterable[Op], opinion: SecondOpinion
) -> Iterator[str]:
    """Yield why ONNX Runtime was not the reference for some of these ops, each reason once."""
    disputes, faults = {each.op.name: each for each in opinion.upheld}, dict[str, list[str]]()
    kinds = set[str]()
    for op in ops:
        if fault := known_fault(graph, op):
            faults.setdefault(fault.replace("onnxruntime", "ONNX Runtime"), []).append(op.name)
        elif op.name in disputes and op.kind not in kinds:
            kinds.add(op.kind)
            yield describe_dispute(disputes[op.name])
    yield from (f"{fault} ({join_first(names, 3)})" for fault, names in faults.items())


def _rounding_note(graph: Graph, difference: Difference) -> str:
    """Say that an output differs, but by no more than rounding explains."""
    error, name = difference.max_abs_error or 0, difference.output
    size = f"{error:.3g}"
    if step := quantisation_step(graph, name):
        size = plural(round(error / step), "quantisation step")
    text = f"{name} differs by up to {size} ({difference.relative_error:.2%} in all)"
    text += f", and rounding alone moves it by {difference.rounding:.3g}"
    weak = difference.relative_error > _PROVES_LITTLE
    return text + (". A small fault could hide behind that." if weak else ".")


def _open_outputs(runs: Sequence[ReferenceRun]) -> dict[str, list[str]]:
    """The outputs that differed only where the specification is open, by what is open."""
    found: dict[str, list[str]] = {}
    for name, reason in {k: v for run in runs for k, v in run.excused.items()}.items():
        found.setdefault(reason, []).append(name)
    return found


def _label(op: Op) -> str:
    return f"{op.name} ({op.kind})"


def _is_all_nan(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.size > 0 and bool((data != data).all())
