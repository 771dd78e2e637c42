"""The folder that `verify --reduce` writes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from string import Template

from graphscope.debug.verify.compare import is_float
from graphscope.debug.verify.finding import Finding, Suspect
from graphscope.ir.errors import GraphscopeError, one_line
from graphscope.ir.files import read_bytes, refuse_overwrite, whole_file
from graphscope.views.explain_finding import finding_markdown
from graphscope.workspace.feeds import flattened, save_arrays

FILES = ("model.onnx", "inputs.npz", "expected.npz", "test_repro.py", "report.md", "against.onnx")
# Names from the model reach the test only through the .npz files.
_TEST = Template('''"""Fails for as long as the fault in report.md is there. Run it with pytest."""

import contextlib
import os
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
HERE = Path(__file__).resolve().parent
EXPECTED = dict(np.load(HERE / "expected.npz"))  # of the model as it is, with no optimisation

$run

def test_the_outputs_are_those_of_the_unoptimised_model():
    actual = run(str(HERE / "model.onnx"), dict(np.load(HERE / "inputs.npz")))$items
    for name, expected in EXPECTED.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], expected, rtol=$rtol, atol=$atol, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], expected, strict=True)
''')
_ITEMS = """
    sequences = {name: items for name, items in actual.items() if isinstance(items, list)}
    actual |= {f"{k}[{n}]": y for k, items in sequences.items() for n, y in enumerate(items)}"""


def check_folder(folder: Path, sources: Sequence[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise GraphscopeError(f"{folder}: --reduce takes a folder, and this is a file.")
    for name in FILES:
        refuse_overwrite(folder / name, sources)


def write_bug_report(
    folder: Path, suspect: Suspect, finding: Finding, *, anonymous: bool, rerun: bool = True
) -> list[str]:
    """Gives what could not be made anonymous. Without `rerun`, the suspect is not asked again."""
    from graphscope.debug.verify.anonymise import anonymise

    case, stayed = finding.smallest, list[str]()
    assert case is not None
    shows = partial(suspect.shows, finding)
    if anonymous:
        case, stayed = anonymise(case, lambda each: shows(each) is not None)
    difference = (shows(case) if rerun else None) or finding.difference
    expectation, (source, needed) = case.expectation, suspect.repro(case)
    steady = {k: y for k, y in expectation.outputs.items() if k not in expectation.random}
    expected = dict(flattened(steady))
    tolerances = (expectation.reference.tolerance(name) for name in expectation.outputs)
    tolerance = max(tolerances, key=lambda each: each.rtol)
    floors = (tolerance.floor(y) for y in expected.values() if is_float(y))
    numbers = {"rtol": f"{tolerance.rtol:g}", "atol": f"{max(floors, default=0):.2g}"}
    items = _ITEMS if expected.keys() - steady.keys() else ""
    test = _TEST.substitute(numbers, run=source, items=items)
    title = "against.onnx" if case.other else suspect.title
    files = {
        **{Path(path).name: read_bytes(Path(path)) for path in needed},
        **({"against.onnx": case.other.SerializeToString()} if case.other else {}),
        "model.onnx": case.model.SerializeToString(),
        "test_repro.py": (
            test if "contextlib." in test else test.replace("import contextlib\n", "")
        ).encode(),
        "report.md": finding_markdown(
            title, finding, difference, case, stayed if anonymous else None
        ).encode(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "report.md").exists():  # an earlier case's, which may not be anonymous
            (folder / "against.onnx").unlink(missing_ok=True)
    except OSError as error:
        raise GraphscopeError(f"{folder}: cannot make this folder ({one_line(error)}).") from None
    for name, data in files.items():
        with whole_file(folder / name) as file:
            file.write(data)
    save_arrays(dict(flattened(case.feeds)), folder / "inputs.npz")
    save_arrays(expected, folder / "expected.npz")
    return stayed
