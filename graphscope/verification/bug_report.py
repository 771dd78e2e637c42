"""The folder that `verify --reduce` writes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import Template

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import read_bytes
from graphscope.base.wording import printable
from graphscope.draw.graphviz.images import render_image
from graphscope.draw.render import default_picture_view, frame_to_captioned_dot
from graphscope.draw.scene.frame import Frame
from graphscope.external.inferred_trace import with_types
from graphscope.numerics.tolerance import is_float
from graphscope.request.output_files import flatten_outputs, save_arrays
from graphscope.verification.case import ReproCase
from graphscope.verification.finding import Finding, Suspect
from graphscope.verification.page import culprit_phrase, finding_markdown
from graphscope.verification.report_folder import (
    PICTURE,
    REPORT_FILES,
    check_report_folder,
    staged_folder,
)

# Names from the model reach the test only through the .npz files, or as literals from `ascii`.
_TEST = Template('''"""Fails for as long as the fault in report.md is there. Run it with pytest."""

import contextlib
import os
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
HERE = Path(__file__).resolve().parent
ESCAPED = $escaped  # the names that the .npz files spell differently


def arrays(file):
    return {ESCAPED.get(name, name): data for name, data in np.load(HERE / file).items()}


EXPECTED = arrays("expected.npz")  # of the model as it is, with no optimisation

$run

def test_the_outputs_are_those_of_the_unoptimised_model():
    run = load(str(HERE / "model.onnx"))$earlier
    actual = run(arrays("inputs.npz"))$items
    for name, expected in EXPECTED.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], expected, rtol=$rtol, atol=$atol, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], expected, strict=True)
''')
_FLATTEN_SEQUENCES = """
    sequences = {name: items for name, items in actual.items() if isinstance(items, list)}
    actual |= {f"{k}[{n}]": y for k, items in sequences.items() for n, y in enumerate(items)}"""


def write_bug_report(
    folder: Path, suspect: Suspect, finding: Finding, *, anonymous: bool, rerun: bool = True
) -> list[str]:
    """Write the finding's smallest case to `folder`, with a test and a Markdown report.

    Returns a phrase for each thing that could not be made anonymous. Without `rerun`, the report
    describes the whole model's difference, which saves running the suspect again.
    """
    from graphscope.verification.anonymise import anonymise

    case, revealed = finding.smallest_case, list[str]()
    assert case is not None
    reproduces = partial(suspect.reproduces, finding)
    if anonymous:
        case, revealed = anonymise(case, lambda each: reproduces(each) is not None)
    difference = (reproduces(case) if rerun else None) or finding.difference
    baseline, (source, needed) = case.baseline, suspect.repro_source(case)
    deterministic = {
        k: y for k, y in baseline.outputs.items() if k not in baseline.leeway.random_outputs
    }
    feeds, expected = dict(flatten_outputs(case.feeds)), dict(flatten_outputs(deterministic))
    escaped = {printable(name): name for name in (*feeds, *expected) if not name.isprintable()}
    tolerances = (baseline.reference.tolerance(name) for name in baseline.outputs)
    tolerance = max(tolerances, key=lambda each: each.rtol)
    atols = (tolerance.atol_for(y) for y in expected.values() if is_float(y))
    numbers = {"rtol": f"{tolerance.rtol:g}", "atol": f"{max(atols, default=0):.2g}"}
    items = _FLATTEN_SEQUENCES if expected.keys() - deterministic.keys() else ""
    earlier = {f"earlier{n}.npz": each for n, each in enumerate(case.earlier_feeds, start=1)}
    numbers["earlier"] = "".join(f'\n    run(arrays("{name}"))' for name in earlier)
    test = _TEST.substitute(numbers, run=source, items=items, escaped=ascii(escaped))
    if "contextlib." not in test:
        test = test.replace("import contextlib\n", "")
    title = "against.onnx" if case.other else suspect.title
    shown = replace(finding, difference=difference, smallest_case=case)
    if anonymous and finding.culprit_kind == "declaration":  # those hold the names of values
        shown = replace(shown, culprits=["a value"], workarounds_in_python=())
    picture = _draw(case, shown) if rerun else b""
    report = finding_markdown(title, shown, revealed if anonymous else None)
    report += f"\n![The model, with what goes wrong]({PICTURE})\n" * bool(picture)
    files = {
        **_read_support_files(folder, [Path(path) for path in needed]),
        **({"against.onnx": case.other.SerializeToString()} if case.other else {}),
        "model.onnx": case.model.SerializeToString(),
        "test_repro.py": test.encode(),
        "report.md": report.encode(),
        **({PICTURE: picture} if picture else {}),
    }
    check_report_folder(folder, [*suspect.sources, *map(Path, needed)], [*files, *earlier])
    with staged_folder(folder) as staged:
        for name, data in files.items():
            (staged / name).write_bytes(data)
        for name, each in earlier.items():
            save_arrays(dict(flatten_outputs(each)), staged / name)
        save_arrays(feeds, staged / "inputs.npz")
        save_arrays(expected, staged / "expected.npz")
    return revealed


def _draw(case: ReproCase, finding: Finding) -> bytes:
    """A picture of the case that says what is wrong, or nothing if it cannot be drawn."""
    with suppress(GraphscopeError):
        graph = with_types(case.graph)
        frame, names = Frame(graph), {op.name for op in finding.ops}
        wrong = [op.id for op in graph.ops() if op.name in names] or [op.id for op in graph.ops()]
        culprit = "" if finding.culprit_kind == "model" else f" Culprit: {culprit_phrase(finding)}."
        verdict = f"{finding.difference.text}.{culprit}"
        dot = frame_to_captioned_dot(
            frame, default_picture_view(frame), verdict=verdict, wrong_ops=wrong
        )
        return render_image(dot, "svg", PICTURE)
    return b""


def _read_support_files(folder: Path, needed: Sequence[Path]) -> dict[str, bytes]:
    """Read the plugins and profiles that the test needs and `folder` does not hold yet."""
    if clash := next((path for path in needed if path.name in REPORT_FILES), None):
        raise GraphscopeError(f"{clash}: the report has a file of this name, so rename it.")
    elsewhere = (p for p in needed if os.path.realpath(p) != os.path.realpath(folder / p.name))
    return {path.name: read_bytes(path) for path in elsewhere}
