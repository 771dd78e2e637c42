"""`graphscope dump`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import typer

from graphscope.base.errors import GraphscopeError, reraise
from graphscope.base.wording import plural
from graphscope.cli import options as shared
from graphscope.cli.destinations import STDOUT, chosen_format, require_file
from graphscope.cli.notes import note
from graphscope.cli.output import (
    json_bytes,
    refuse_binary_on_terminal,
    request_trace,
    text_bytes,
    text_width,
    write_output,
)
from graphscope.describe.json_reports import graph_report
from graphscope.draw.render import (
    default_picture_view,
    frame_to_file,
    frame_to_lines,
    op_ids_around,
)
from graphscope.draw.scene.frame import Frame
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.request.sources import Request, save
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import StepGraph, Trace
from graphscope.trace.query import find_stand_in


@shared.with_compile_options(default_source=True)
def dump(
    request: Request,
    dot: shared.Dot = False,
    svg: shared.Svg = False,
    png: shared.Png = False,
    text: shared.Text = False,
    json: shared.Json = False,
    onnx: Annotated[bool, typer.Option("--onnx", help="An ONNX model.")] = False,
    at: Annotated[str, typer.Option(metavar="STEP", help=shared.STEP_HELP)] = "end",
    view: Annotated[
        Literal["modules", "ops", "islands", "lanes"] | None,
        typer.Option(
            help="What to draw. By default ops, or modules in a large model's SVG or PNG."
        ),
    ] = None,
    module: shared.ModulePath = None,
    around: Annotated[
        str | None, typer.Option(metavar="OP", help="Draw only the ops near this one.")
    ] = None,
    each: Annotated[
        Literal["pass", "step"] | None,
        typer.Option(help="Write a file for each pass or step up to --at, in the folder -o."),
    ] = None,
    output: shared.Output = None,
) -> None:
    """Write the graph as it stands at a step."""
    flags = {"dot": dot, "svg": svg, "png": png, "text": text, "json": json, "onnx": onnx}
    if each:
        require_file(output, "--each writes a folder of numbered files")
    output = None if output == STDOUT else output
    file_format = chosen_format(flags, None if each else output)
    if each and output is None:
        raise GraphscopeError("--each writes numbered files, so name their folder with -o.")
    if module is not None and view not in (None, "modules"):
        raise GraphscopeError(f"--module opens a module, so it cannot go with --view {view}.")
    chooses_view = view is None and module is None and file_format in ("svg", "png") and not around
    view = view or ("ops" if module is None else "modules")
    if file_format == "onnx" and (around or view != "ops"):
        raise GraphscopeError("--onnx writes the whole model, so it takes no --around or --view.")
    refuse_binary_on_terminal(file_format, output)
    with request_trace(request) as trace:
        if chooses_view:
            view = default_picture_view(Frame(trace.at(at)))
        writer = _Dumper(trace, file_format, view, around, module)
        if each and output is not None:
            writer.write_each(_numbered_files(trace, each, trace.position(at)), output)
        else:
            writer.write(at, output)


def _numbered_files(trace: Trace, each: str, last: int) -> list[tuple[int, str, int | str]]:
    """Plan the files of `--each`: for each its number, the rest of its name, and its STEP."""
    places: list[tuple[int, str, int | str]] = [(0, "start", "start")]
    if each == "pass":
        runs = [run for run in trace.passes if run.end <= last]
        # A snapshot's name may be a number, which as a STEP would mean something else.
        ends = (run.end if run.inferred else run.name for run in runs)
        return places + [(n + 1, runs[n].name, end) for n, end in enumerate(ends)]
    for step in trace.steps[:last]:
        label = f"{trace.pass_of(step.number).name}-{step.name}-{step.outcome}"
        places.append((step.number, label.removesuffix("-applied"), step.number))
    return places


@dataclass(frozen=True)
class _Dumper:
    """Writes the graphs of one trace in one format and view."""

    trace: Trace
    file_format: str
    view: str
    around: str | None
    module: str | None

    @cached_property
    def _index(self) -> TraceIndex:
        return TraceIndex(self.trace)

    def write_each(self, places: Sequence[tuple[int, str, int | str]], folder: Path) -> None:
        """Write a numbered file for each place, and mention any left from an earlier run."""
        suffix = "txt" if self.file_format == "text" else self.file_format
        digits = max(4, len(str(places[-1][0])))
        files = {
            folder
            / f"{number:0{digits}}-{re.sub(r'[^A-Za-z0-9_-]', '_', label)[:100]}.{suffix}": at
            for number, label, at in places
        }
        with reraise(f"{folder}: cannot make the folder", OSError):
            folder.mkdir(parents=True, exist_ok=True)
        for path, at in files.items():
            self.write(at, path)
        note(f"wrote {plural(len(files), 'file')} to {folder}.")
        if stale := set(folder.glob(f"[0-9]*-*.{suffix}")) - files.keys():
            note(f"{folder} also holds {plural(len(stale), 'numbered file')} from before.")

    def write(self, at: int | str, output: Path | None) -> None:
        """Write the graph at a step to a file, or to stdout."""
        graph = self.trace.at(at)
        if self.file_format == "onnx" and output is not None:
            save(graph, output)
            return
        near = find_stand_in(self.trace, graph, self.around) if self.around else []
        write_output(self.render(graph, near, output), output, graph.source.files)

    def render(self, graph: Graph, near: Sequence[Op], output: Path | None) -> bytes:
        """The bytes of a graph in this format, cut to the surroundings of `near` if given."""
        frame = Frame.of_graph(graph)
        if self.view in ("modules", "islands") and isinstance(graph, StepGraph):
            if self.view == "modules" and graph.step is not None:  # closed modules bear its marks
                frame = Frame.at(self._index, graph.position)
            frame.placed_in(self._index, graph.position)
        if self.file_format == "onnx":
            from graphscope.formats.onnx.writer import export_model, needs_external_data

            if needs_external_data(graph):
                raise GraphscopeError("the model is too large for one file, so name one with -o.")
            return bytes(export_model(graph).SerializeToString())
        if self.file_format == "json":
            only = op_ids_around(frame, near) if near else None
            if self.module is not None:
                span = frame.table.span(frame.modules.find(self.module))
                only = set(frame.table.flow.ids[span].tolist())
            return json_bytes(graph_report(self.trace, frame, only))
        if self.file_format == "text":
            return text_bytes(
                frame_to_lines(frame, self.view, near, self.module, text_width()), output
            )
        return frame_to_file(frame, self.file_format, self.view, near, self.module)
