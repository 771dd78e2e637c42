"""The child of a Recording: compiles, and writes the trace to its standard output."""

from __future__ import annotations

import json
import os
import warnings
from functools import partial

from graphscope.base.errors import CompileError, GraphscopeError, GraphscopeWarning
from graphscope.compiler.driver import run_passes
from graphscope.external.tracing import trace_compiler
from graphscope.session.children import serve
from graphscope.trace.file.writer import TraceFollower, TraceWriter
from graphscope.trace.model import Trace


def main() -> None:
    request, _, pipe = serve()

    def aside(kind: str, text: object) -> None:
        pipe.write(json.dumps([kind, str(text)]).encode() + b"\n")
        pipe.flush()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, GraphscopeWarning):
            aside("warning", message)

    warnings.showwarning = show
    try:
        if request.compiler is None:
            run_passes(request.graph(), request.pipeline, [TraceWriter(pipe)])
        else:
            write = partial(Trace.write_to, follower=TraceFollower(TraceWriter(pipe)))
            graph = request.graph()
            keep = request.all_passes
            write(trace_compiler(request.compiler, graph, request.options, keep, on_pass=write))
    except CompileError:
        pass  # the trace says why
    except GraphscopeError as error:
        aside("error", error)


if __name__ == "__main__":
    main()
    os._exit(0)  # freeing a large graph piece by piece takes seconds
