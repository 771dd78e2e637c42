"""What `verify` found: in words, as JSON, and as a report for a bug tracker."""

from __future__ import annotations

import math
import platform
import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphscope.describe.json_reports import SCHEMA
from graphscope.ir.types import plural
from graphscope.numerics.tolerance import Difference
from graphscope.text.markup import to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.verify.case import Case
from graphscope.verify.finding import Finding
from graphscope.verify.reference import Expectation

_HEADLINES = {
    "values": "Wrong values",
    "shape": "Wrong shape",
    "dtype": "Wrong dtype",
    "error": "It fails",
    "crash": "It crashes",
}
_ROLES = {
    "rule": "the rule {}",
    "pass": "the pass {}",
    "kernel": "a kernel of {}",
    "backend": "the backend {}, though each op is right alone",
    "compiler": "{}, though each op is right alone",
    "suspect": "probably the pass {}: each op is right alone, and this is the first to merge them",
    "model": "{}",
}
_LABEL_WIDTH = 12


def explain_finding(page: Page, title: str, finding: Finding, look: str) -> None:
    """`look` is the command that opens the trace."""
    difference, field = finding.difference, partial(page.field, label_width=_LABEL_WIDTH)
    page.row(Span(f"✗ {_HEADLINES[difference.symptom]}", "bad!"), Span(f"  from {title}"))
    page.paragraph(f"{difference.text}.", lead=Span("  "))
    page.gap()
    if finding.role != "model":
        field("culprit", culprit_phrase(finding), "text!")
    if finding.step is not None and finding.role != "model":
        source = finding.step.source if finding.role == "rule" else None
        place = f", at {source}" if source else ""
        field("step", f"{finding.step.number}, in {finding.pass_name}{place}")
    if finding.ops:
        names = [f"{op.name} ({op.kind})" for op in finding.ops]
        more = f", and {len(names) - 12:,} more" if len(names) > 12 else ""
        field("region" if finding.role == "model" else "ops", ", ".join(names[:12]) + more)
    if difference.max_abs_error is not None:
        field("error", f"up to {difference.max_abs_error:.4g}")
    if finding.intended:
        field("intended?", f"Probably: {finding.intended}.", "changed")
    if finding.role != "model":
        page.command(workaround_phrase(finding), "workaround", label_width=_LABEL_WIDTH)
    if finding.step is not None and look:
        at = "" if finding.role == "model" else f" --at {finding.step.number}"
        page.command(look + at, "to look", label_width=_LABEL_WIDTH)


def explain_right(page: Page, title: str, expectation: Expectation, trials: int) -> None:
    outputs, random = expectation.outputs, expectation.random
    sets = f", on {plural(trials, 'set')} of inputs" if trials else ""
    text = f"{plural(len(outputs), 'output')} as the untouched model gives{sets}"
    page.paragraph(f"{title}: {text}", lead=Span("✓ Right  ", "good!"))
    if random:
        page.paragraph(f"These are random, so only their types were compared: {', '.join(random)}.")
    if blank := [name for name, y in outputs.items() if _is_all_nan(y)]:
        page.paragraph(f"These are NaN throughout, so they prove little: {', '.join(blank)}.")


def _is_all_nan(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.size > 0 and bool((data != data).all())


def culprit_phrase(finding: Finding) -> str:
    if len(finding.culprits) > 1:
        return f"{' + '.join(finding.culprits)}, together"
    return _ROLES[finding.role].format(*finding.culprits) if finding.culprits else "not found"


def workaround_phrase(finding: Finding) -> str:
    words = list(finding.workaround)
    if not words:
        return "none was found"
    return shlex.join(words) if words[0].startswith("--") else f"disable {' and '.join(words)}"


def finding_report(finding: Finding | None) -> dict[str, Any]:
    if finding is None:
        return {"schema": SCHEMA, "ok": True}
    difference, error = finding.difference, finding.difference.max_abs_error
    return {
        "schema": SCHEMA,
        "ok": False,
        "symptom": difference.symptom,
        "text": difference.text,
        "output": difference.output,
        "culprits": list(finding.culprits),
        "pass": finding.pass_name,
        "probably_intended": finding.intended is not None,
        "step": finding.step and finding.step.number,
        "ops": [op.name for op in finding.ops],
        # JSON has no infinity.
        "max_abs_error": error and min(error, sys.float_info.max),
        "workaround": list(finding.workaround),
    }


def finding_markdown(
    title: str, finding: Finding, difference: Difference, case: Case, stayed: Sequence[str] | None
) -> str:
    """`stayed` is None unless the case was made anonymous."""
    import onnx
    import onnx.printer

    kinds = list(dict.fromkeys(re.sub(r"\W", "_", node.op_type) for node in case.nodes))
    culprit = "" if finding.role == "model" else f" ({' + '.join(finding.culprits)})"
    page, size = Page(), plural(len(case.nodes), "op")
    page.paragraph(f"A model of {size} does not give what it gives unoptimised:")
    page.figure([[Span(difference.text)]])
    if finding.role != "model":
        page.field("Culprit", culprit_phrase(finding))
    if finding.workaround and not finding.workaround[0].startswith("--"):
        page.field("Workaround", workaround_phrase(finding))
    if finding.intended:
        page.field("Probably intended", finding.intended)
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    page.field("Versions", f"{title}, onnx {onnx.__version__}, {system}")
    if stayed is not None:
        but = f", but for {', '.join(stayed)}" if stayed else ""
        page.paragraph(f"Names, weights and inputs were replaced{but}.")
    page.heading("To reproduce")
    page.command("pytest test_repro.py", "Beside model.onnx, inputs.npz and expected.npz, run")
    page.paragraph("The expected values are ONNX Runtime's with every optimisation off.")
    page.heading("The model, without its larger tensors")
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for tensor in (each for each in model.graph.initializer if math.prod(each.dims) > 16):
        empty = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        tensor.CopyFrom(empty)
    lines = onnx.printer.to_text(model).splitlines()
    page.figure([[Span(line[:200])] for line in [*lines[:60], *["…"] * (len(lines) > 60)]])
    headline = _HEADLINES[difference.symptom].lower()
    return to_markdown(page, f"{title}: {headline} on {', '.join(kinds[:6])}{culprit}")
