"""The folder of a bug report: checking that it is safe to write, and writing it whole."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from graphscope.base.errors import GraphscopeError, reraise
from graphscope.base.files import refuse_overwrite

PICTURE = "model.svg"
REPORT_FILES = (  # of a model or of a script
    *("report.md", "test_repro.py", PICTURE),
    *("model.onnx", "against.onnx", "inputs.npz", "expected.npz", "inputs.pt"),
)
_EARLIER_INPUTS = re.compile(r"earlier\d+\.npz")


def check_report_folder(folder: Path, sources: Sequence[Path], more: Iterable[str] = ()) -> None:
    """Raise unless a report, with `more` files, can go in `folder` and leave `sources` alone."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise GraphscopeError(f"{folder}: --reduce takes a folder, and this is a file.")
    for path in (folder / name for name in (*REPORT_FILES, *_earlier_inputs(folder), *more)):
        refuse_overwrite(path, sources)
        if os.path.isdir(path):
            raise GraphscopeError(f"{path}: this is a folder, so choose another for --reduce.")


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose files move to `folder` only once all are written."""
    base = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    with reraise(f"{folder}: cannot write the report", OSError):
        with TemporaryDirectory(prefix=".graphscope-", dir=base) as scratch:
            (staged := Path(scratch, "report")).mkdir()
            try:
                yield staged
            except GraphscopeError as error:
                raise GraphscopeError(str(error).replace(str(staged), str(folder))) from None
            if (folder / "report.md").exists():
                _remove_earlier_report(folder)
            if base != folder:
                folder.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(folder)
                return
            try:
                _move_files(staged, folder)
            except KeyboardInterrupt:  # finish, or the folder would mix two reports
                _move_files(staged, folder)
                raise


def _move_files(staged: Path, folder: Path) -> None:
    for path in sorted(staged.iterdir()):
        path.replace(folder / path.name)


def _earlier_inputs(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("earlier*") if _EARLIER_INPUTS.fullmatch(path.name)]


def _remove_earlier_report(folder: Path) -> None:
    """Remove the files that only some reports have, since those may not be anonymous."""
    optional = (PICTURE, "against.onnx", "inputs.pt")
    for name in (*optional, *_earlier_inputs(folder)):
        (folder / name).unlink(missing_ok=True)
