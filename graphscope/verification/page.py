"""What `verify` found: in words, as JSON, and as a report for a bug tracker."""

from __future__ import annotations

import math
import platform
import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA, place_report
from graphscope.ir.islands import backend_of
from graphscope.ir.records import ROOT
from graphscope.text.markup import to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first, join_names
from graphscope.trace.model import Trace
from graphscope.verification.finding import Finding, Suspect

HEADLINES = {
    "values": "Wrong values",
    "shape": "Wrong shape",
    "dtype": "Wrong dtype",
    "error": "It fails",
    "crash": "It crashes",
    "hang": "It hangs",
}
_CULPRIT_PHRASES = {
    "rule": "the rule {}",
    "pass": "the pass {}",
    "kernel": "a kernel of {}",
    "backend": "the backend {}, though each op is right alone",
    "compiler": "{}, though each op is right alone",
    "guess": "probably the pass {}: each op is right alone, and this is the first to merge them",
    "tool": "{} itself",
    "declaration": "the model's false declared shape for {}",
    "tensor": "{} is the first to differ",
    "model": "{}",
}
LABEL_WIDTH = 12
_PARTLY_REDUCED = "The search for the fewest ops ran out of time; --reduce DIR takes it to the end."


def explain_finding(page: Page, title: str, finding: Finding, command: str) -> None:
    """Write a finding on `page`. `command` opens the trace, or is empty to offer none."""
    difference, field = finding.difference, partial(page.field, label_width=LABEL_WIDTH)
    page.row(Span(f"✗ {HEADLINES[difference.symptom]}", "bad!"), Span(f"  from {title}"))
    page.paragraph(f"{difference.text}.", lead=Span("  "))
    page.gap()
    is_comparison = finding.culprit_kind in ("model", "tensor")  # so nothing can be turned off
    if finding.inputs:
        field("inputs", finding.inputs)
    if finding.culprit_kind != "model" and (finding.culprits or not is_comparison):
        field("culprit", culprit_phrase(finding), "text!")
    if finding.cause:
        field("cause", finding.cause)
    if finding.step is not None and not is_comparison:
        source = finding.step.source if finding.culprit_kind == "rule" else None
        place = f", at {source}" if source else ""
        field("step", f"{finding.step.number}, in {finding.pass_name}{place}")
    if finding.replacements:
        made = join_names([f"{op.name} ({op.kind})" for op in finding.replacements])
        field("culprit", f"{made}, in {title}", "text!")
    _explain_ops(page, finding, "replaces" if finding.replacements else "ops")
    if finding.is_reduced_partly:
        field("note", _PARTLY_REDUCED, "soft")
    if difference.max_abs_error is not None:
        field("error", _error_phrase(finding))
    if finding.opinions:
        field("checked", finding.opinions)
    if finding.intended:
        field("intended?", f"Probably: {finding.intended}.", "changed")
    if not is_comparison:
        _explain_workarounds(page, finding)
    if finding.step is not None and command:
        at = "" if is_comparison else f" --at {finding.step.number}"
        page.command(command + at, "to look", label_width=LABEL_WIDTH)


def _explain_ops(page: Page, finding: Finding, label: str) -> None:
    """Write the finding's ops, the If or Loop that they are in, and their modules and lines."""
    field = partial(page.field, label_width=LABEL_WIDTH)
    is_nested = any(op.body != ROOT for op in finding.ops)
    around = [op for op in finding.ops if op.bodies and is_nested]
    for name, ops in ((label, [op for op in finding.ops if op not in around]), ("inside", around)):
        if ops:
            names = [f"{op.name} ({op.kind})" for op in ops]
            is_long = name == "replaces" and len(ops) > 4
            field(
                name,
                f"{len(ops):,} ops, from {names[0]} to {names[-1]}"
                if is_long
                else join_names(names),
            )
    for name, texts in zip(("module", "source"), _modules_and_lines(finding), strict=True):
        if texts:
            field(name, join_first(texts, 3))


def _error_phrase(finding: Finding) -> str:
    """Give the size of the error, beside what rounding can do."""
    difference, step = finding.difference, finding.quantisation_step
    error = difference.max_abs_error or 0
    text = f"up to {error:.4g}"
    if step and step <= error < math.inf:
        text += f", which is {plural(round(error / step), 'quantisation step')}"
    if difference.rounding:
        text += f"; rounding alone moves it by {difference.rounding:.2g}"
    return text


def _explain_workarounds(page: Page, finding: Finding) -> None:
    """Write each workaround: as our options, or as lines of the other tool's Python."""
    if not finding.workarounds_in_python:
        page.command(workaround_phrase(finding), "workaround", label_width=LABEL_WIDTH)
    for number, lines in enumerate(finding.workarounds_in_python):
        for label, line in zip_longest(["or" if number else "workaround"], lines, fillvalue=""):
            page.command(line, label, label_width=LABEL_WIDTH)


def _modules_and_lines(finding: Finding) -> tuple[list[str], list[str]]:
    """The modules of a finding's ops, and their source lines, each once."""
    modules = dict.fromkeys(each.module for each in finding.origins if each.module)
    return list(modules), list(dict.fromkeys(str(e.source) for e in finding.origins if e.source))


def explain_no_difference(
    page: Page, suspect: Suspect, outputs: int, sets: int, notes: Sequence[str]
) -> None:
    """Write on `page` that all outputs matched. `sets` counts the sets of seeded inputs, if any."""
    inputs = f", on {plural(sets, 'set')} of inputs" if sets else ""
    text = f"{suspect.title}: {plural(outputs, 'output')} {suspect.standard}{inputs}"
    page.paragraph(text, lead=Span("✓ Right  ", "good!"))
    for note in notes:
        page.paragraph(note)


def provider_share(trace: Trace) -> tuple[str, int, int]:
    """An execution provider's name, the number of ops that it takes, and the number of all."""
    graph, provider = trace.at("end"), next(iter(trace.header.backends))
    ops = graph.ops(ROOT)
    return provider, sum(backend_of(graph, op) == provider for op in ops), len(ops)


def explain_provider_share(page: Page, trace: Trace) -> None:
    """Write how many of a model's ops an execution provider ran, if it did not run them all."""
    provider, taken, count = provider_share(trace)
    if taken < count:
        text = f"{provider} ran {taken:,} of {plural(count, 'op')}, and the CPU the rest"
        page.paragraph(f"{text}; `why` gives the reasons.", "changed")


def culprit_phrase(finding: Finding) -> str:
    """Name the culprit in words, such as "the rule fold-scale"."""
    if not finding.culprits:
        return "not found"
    if len(finding.culprits) > 1:
        return f"{' + '.join(finding.culprits)}, together"
    return _CULPRIT_PHRASES[finding.culprit_kind].format(*finding.culprits)


def workaround_phrase(finding: Finding) -> str:
    """Give the workaround as command-line options, or as the passes to disable."""
    words = list(finding.workaround)
    if not words:
        return "none was found"
    return shlex.join(words) if words[0].startswith("--") else f"disable {' and '.join(words)}"


def verdict_json(finding: Finding | None, notes: Sequence[str]) -> dict[str, Any]:
    """Build the object that `verify --json` prints; `finding` is None if all is right."""
    if finding is None:
        return {"schema": SCHEMA, "ok": True, "notes": list(notes)}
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
        "modules": _modules_and_lines(finding)[0],
        "source": place_report(
            next((each.source for each in finding.origins if each.source), None)
        ),
        # JSON has no infinity.
        "max_abs_error": error and min(error, sys.float_info.max),
        "workaround": list(finding.workaround),
        "workaround_options": dict(finding.curing_options),
        "workaround_python": ["\n".join(lines) for lines in finding.workarounds_in_python],
        "inputs": finding.inputs or None,
        "notes": [text for text in (finding.cause, finding.opinions, *notes) if text]
        + [_PARTLY_REDUCED] * finding.is_reduced_partly,
    }


def finding_markdown(title: str, finding: Finding, revealed: Sequence[str] | None) -> str:
    """Render a finding and its smallest case as a Markdown bug report.

    `revealed` lists what could not be anonymised; it is None if that was not asked for.
    """
    import onnx
    import onnx.printer

    case, difference = finding.smallest_case, finding.difference
    assert case is not None
    kinds = list(dict.fromkeys(re.sub(r"\W", "_", node.op_type) for node in case.nodes))
    culprit = "" if finding.culprit_kind == "model" else f" ({' + '.join(finding.culprits)})"
    page, size = Page(), plural(len(case.nodes), "op")
    page.paragraph(f"A model of {size} does not give what it gives unoptimised:")
    page.figure([[Span(difference.text)]])
    if finding.culprit_kind != "model":
        page.field("Culprit", culprit_phrase(finding))
    for lines in finding.workarounds_in_python:
        page.command("; ".join(lines), "Workaround")
    if case.earlier_feeds:
        page.paragraph("It shows only after the loaded model has run on other inputs.")
    if finding.intended:
        page.field("Probably intended", finding.intended)
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    page.field("Versions", f"{title}, onnx {onnx.__version__}, {system}")
    if revealed is not None:
        but = f", but for {', '.join(revealed)}" if revealed else ""
        page.paragraph(f"Names, weights and inputs were replaced{but}.")
    page.heading("To reproduce")
    page.command("pytest test_repro.py", "Beside model.onnx, inputs.npz and expected.npz, run")
    oracle = "numpy's" if case.baseline.reference.needs_numpy else "ONNX Runtime's"
    page.paragraph(f"The expected values are {oracle}, with every optimisation off.")
    page.heading("The model, without its larger tensors")
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for tensor in (each for each in model.graph.initializer if math.prod(each.dims) > 16):
        empty = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        tensor.CopyFrom(empty)
    text = onnx.printer.to_text(model).splitlines()
    page.figure([[Span(line[:200])] for line in [*text[:60], *["…"] * (len(text) > 60)]])
    headline = HEADLINES[difference.symptom].lower()
    return to_markdown(page, f"{title}: {headline} on {', '.join(kinds[:6])}{culprit}")
