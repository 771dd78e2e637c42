"""Reading a folder of numbered snapshots as a trace."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from graphscope.base.errors import GraphscopeError, reraise
from graphscope.base.files import is_inside
from graphscope.compare.patcher import with_loaded_weights
from graphscope.external.inferred_trace import TraceBuilder
from graphscope.formats import read_model
from graphscope.formats.unsupported import SAVED_MODEL_HINT
from graphscope.ir.graph import Source
from graphscope.trace.model import Trace

_SUFFIXES = (".dot", ".gv", ".onnx", ".xml")


def trace_folder(folder: Path, *, all_passes: bool = False) -> Trace:
    """Build a trace that starts at a folder's first file, with a pass named after each other."""
    files = _snapshots_in(folder)
    first = read_model(files[0])
    # No one file is the trace's source, so a saved trace holds all of its weights itself.
    for op in list(first.store.ops.values()):
        first.store.write("op", op.id, with_loaded_weights(op))
    sources = list(first.source.files)
    first.source = Source(folder.resolve().name)
    inferred = TraceBuilder(first)
    for path in files[1:]:
        snapshot = read_model(path)
        sources += snapshot.source.files
        inferred.add_snapshot(path.stem, snapshot, keep=all_passes)
    trace = inferred.finish()
    trace.source = replace(trace.source, files=tuple(sources))
    return trace


def _snapshots_in(folder: Path) -> list[Path]:
    """List a folder's model and DOT files in order; raise if there are none, or one links out."""
    with reraise(f"{folder}: cannot read it", OSError):
        visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    named = [path for path in visible if path.suffix.lower() in _SUFFIXES]
    if link := next((path for path in named if not is_inside(path, folder)), None):
        text = "it links to outside its folder, so it is not read; if you trust it, copy it in"
        raise GraphscopeError(f"{link}: {text}.")
    if any(path.name in ("saved_model.pb", "saved_model.pbtxt") for path in visible) and not named:
        raise GraphscopeError(f"{folder}: this is {SAVED_MODEL_HINT}.")
    if not (files := [path for path in named if not os.path.isdir(path)]):
        raise GraphscopeError(f"{folder}: the folder has no {', '.join(_SUFFIXES)} files.")
    return sorted(files, key=_natural_order)


def _natural_order(path: Path) -> list[str | int]:
    """A sort key that puts 9.onnx before 10.onnx."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name))]
