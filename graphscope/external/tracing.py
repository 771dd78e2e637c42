"""Another compiler's run as a trace."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from graphscope.backends.onnxruntime import nchwc
from graphscope.base.errors import GraphscopeError, one_line
from graphscope.compiler.driver import as_asked
from graphscope.compiler.options import ENDS, Options
from graphscope.external.compiler_process import Tool, ToolFailed
from graphscope.external.inferred_trace import InferredTrace
from graphscope.formats.dot import read_dot
from graphscope.ir.graph import Graph, Source
from graphscope.trace.model import Trace
from graphscope.trace.sections import Header


def trace_compiler(
    name: str,
    graph: Graph,
    options: Options,
    all_passes: bool = False,
    on_pass: Callable[[Trace], object] = id,
) -> Trace:
    with Tool(name) as tool:
        return trace_tool(tool, *handed_over(tool, graph, options), all_passes, on_pass)


def handed_over(tool: Tool, graph: Graph, options: Options) -> tuple[Graph, Path]:
    """The model with its ends as the options change them, and a file of it."""
    if name := next((name for name in options.given() if name not in ENDS), None):
        raise GraphscopeError(
            f"--with {tool.name} takes the place of our compiler, so of its options only "
            f"--shape, --output, --mean, --scale and --freeze apply, and not {name}."
        )
    asked = as_asked(graph, options)
    return asked, tool.file_for(asked, as_loaded=asked is graph)


def trace_tool(
    tool: Tool,
    graph: Graph,
    model: Path,
    all_passes: bool = False,
    on_pass: Callable[[Trace], object] = id,
) -> Trace:
    """`model` is the file of `graph`. Passes that changed nothing are kept only if asked for."""
    inferred: InferredTrace | None = None

    def begun(first: Graph) -> InferredTrace:
        options: dict[str, object] = {"compiler": tool.name, "compiler_version": tool.version}
        if tool.name == "onnxruntime":
            options[nchwc.BLOCK_SIZE_OPTION] = nchwc.block_size()
        return inferred or InferredTrace(first, Header(options, {}, {}))

    try:
        for name, file, note in tool.snapshots(model):
            try:
                snapshot = _read(Path(file), graph.source) if file else None
            except GraphscopeError as error:
                tool.require_room()
                cause = one_line(error).removeprefix(f"{graph.source.name}: ")
                raise ToolFailed(f"it left an invalid model ({cause})", name) from None
            inferred = begun(snapshot if snapshot and not name else graph)
            if name:
                inferred.add(name, snapshot, note, keep=all_passes and name != "remaining")
            on_pass(inferred.trace)
    except ToolFailed as failure:
        if failure.place == "loading":
            text = f"{tool.name} does not load it, even unoptimised: {failure}"
            raise GraphscopeError(f"{graph.source.name}: {text}.") from None
        inferred = begun(graph)
        inferred.fail(failure.place or tool.name, str(failure))
    return begun(graph).finish()


def _read(path: Path, source: Source) -> Graph:
    """Into memory, since the file is about to go. Its weights are not those of any source file."""
    if path.suffix == ".dot":
        return read_dot(path.read_bytes(), Source(source.name), labels=False)
    from graphscope.formats.onnx.parse import parse_model
    from graphscope.formats.onnx.reader import graph_from_model

    data = path.read_bytes()
    path.unlink()
    return graph_from_model(parse_model(data, source.name), Source(source.name))
