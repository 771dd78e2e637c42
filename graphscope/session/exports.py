"""Saving what the TUI shows. The file's suffix chooses the format."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import write_bytes
from graphscope.draw.render import (
    frame_to_file,
    frame_to_lines,
)
from graphscope.draw.scene.frame import Frame
from graphscope.request.sources import save
from graphscope.text.spans import plain_text
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import Trace

FORMATS = {
    ".svg": "a picture",
    ".png": "a picture",
    ".dot": "Graphviz text",
    ".gv": "Graphviz text",
    ".onnx": "the model at this step",
    ".txt": "a text drawing",
    ".gstrace": "the whole trace",
}


def export_step(
    trace: Trace,
    position: int,
    path: Path,
    view: str,
    around: int | None,
    module: str | None = None,
) -> None:
    """Write the graph at a position, or the whole trace, in the format of the path's suffix.

    Pictures mark what the step changed, as the screen does. With `around`, they show only the
    neighbourhood of that op. The modules view shows the one whose path is `module`.
    """
    if path.suffix not in FORMATS:
        raise GraphscopeError(f"{path}: choose a suffix from {', '.join(FORMATS)}.")
    if path.suffix == ".gstrace":
        return trace.save(path)
    graph = trace.at(position)
    if path.suffix == ".onnx":
        return save(graph, path)
    step = trace.steps[position - 1] if position else None
    frame = Frame(graph, trace.at(max(0, position - 1)), step)
    if view in ("modules", "islands"):
        frame.placed_in(TraceIndex(trace), position)
    near = [graph.op(around)] if around is not None and around in graph else []
    if path.suffix == ".txt":
        data = plain_text(frame_to_lines(frame, view, near, module)).encode()
    else:
        file_format = path.suffix[1:].replace("gv", "dot")
        data = frame_to_file(frame, file_format, "ops" if view == "lanes" else view, near, module)
    write_bytes(path, data, graph.source.files)


def unused_file_name(source: str, label: str, suffix: str) -> str:
    """Make a file name from a source and a label that is not yet taken in the working folder."""
    stem = re.sub(r"[^\w-]+", "-", f"{Path(source.removeprefix('sample:')).stem}-{label}")[:100]
    names = (f"{stem.strip('-')}{f'-{n}' * (n > 1)}{suffix}" for n in count(1))
    return next(name for name in names if not Path(name).exists())
