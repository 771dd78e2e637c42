"""A folder of numbered snapshots as a trace."""

from __future__ import annotations

import re
from pathlib import Path

from graphscope.foreign.inferred import InferredTrace
from graphscope.foreign.replay import detached
from graphscope.formats import read_model
from graphscope.ir.errors import GraphscopeError, one_line
from graphscope.ir.graph import Source
from graphscope.trace.model import Header, Trace

_SUFFIXES = (".dot", ".onnx", ".xml")


def trace_folder(folder: Path, *, all_passes: bool = False) -> Trace:
    """The first file is the start, and each later one the end of a pass that is named after it."""
    try:
        visible = [p for p in folder.iterdir() if p.is_file() and not p.name.startswith(".")]
    except OSError as error:
        raise GraphscopeError(f"{folder}: cannot read it ({one_line(error)}).") from None
    files = sorted((p for p in visible if p.suffix.lower() in _SUFFIXES), key=_natural)
    if not files:
        raise GraphscopeError(f"{folder}: the folder has no {', '.join(_SUFFIXES)} files.")
    first = read_model(files[0])
    # No one file is the trace's source, so a saved trace holds all of its weights itself.
    for op in list(first._tables["op"].values()):
        first._write("op", op.id, detached(op))
    first._source = Source(folder.resolve().name, None, (*files, *first._source.files))
    inferred = InferredTrace(first, Header({}, {}, {}))
    for path in files[1:]:
        inferred.add(path.stem, read_model(path), keep=all_passes)
    return inferred.finish()


def _natural(path: Path) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name))]
