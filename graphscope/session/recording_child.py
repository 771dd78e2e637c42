"""The child process of a Recording, which compiles and streams the trace to its parent."""

from __future__ import annotations

import os
import warnings
from functools import partial

from graphscope.base.errors import CompileError, GraphscopeError, GraphscopeWarning
from graphscope.compiler.driver import run_passes
from graphscope.external.tracing import trace_compiler
from graphscope.session.children import receive_request
from graphscope.trace.file.writer import IncrementalTraceWriter, TraceWriter
from graphscope.trace.model import Trace


def main() -> None:
    """Write the lines of the request's trace, with any warnings and errors between them."""
    request, channel = receive_request()

    def send_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, GraphscopeWarning):
            channel.put(["warning", str(message)])

    warnings.showwarning = send_warning
    writer = TraceWriter(channel.outgoing)
    try:
        if request.compiler is None:
            run_passes(request.graph(), request.pipeline, [writer])
        else:
            write = partial(Trace.write_to, follower=IncrementalTraceWriter(writer))
            graph, keep = request.graph(), request.all_passes
            write(trace_compiler(request.compiler, graph, request.options, keep, on_pass=write))
    except CompileError:
        pass  # the trace says why
    except GraphscopeError as error:
        channel.put(["error", str(error)])
    os._exit(0)  # freeing a large graph piece by piece takes seconds
