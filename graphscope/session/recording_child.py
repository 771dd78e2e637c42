"""The child process of a Recording, which compiles and streams the trace to its parent."""

from __future__ import annotations

import gc
import io
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from graphscope.base.errors import CompileError, GraphscopeError, GraphscopeWarning
from graphscope.base.garbage import FEW_COLLECTIONS
from graphscope.compiler.driver import run_passes
from graphscope.process.channel import Channel
from graphscope.session.children import receive_request
from graphscope.session.shared_trace import hold_until_exit, save_shared_trace
from graphscope.trace.file.writer import IncrementalTraceWriter, TraceWriter
from graphscope.trace.model import Trace

_MAX_LINE = 1000  # characters


class _Printed(io.StringIO):
    """A text stream that sends each line to the parent, between the trace's own."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel, self._unfinished = channel, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._channel.put(["printed", line[:_MAX_LINE]])
        os.write(2, text.encode(errors="replace"))  # where the parent looks if this process dies
        return len(text)


def main() -> None:
    """Write the lines of the request's trace, with any warnings and errors between them."""
    gc.set_threshold(FEW_COLLECTIONS)
    request, channel = receive_request()

    def send_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, GraphscopeWarning):
            channel.put(["warning", str(message)])

    warnings.showwarning = send_warning
    sys.stdout = sys.stderr = _Printed(channel)
    writer = TraceWriter(channel.outgoing)
    try:
        if request.uses_our_compiler:
            run_passes(request.graph(), request.pipeline, [writer])
        else:
            hold_until_exit(folder := Path(tempfile.gettempdir()))
            write = partial(Trace.write_to, follower=IncrementalTraceWriter(writer))
            write(trace := request.trace(on_pass=write))
            channel.outgoing.close()  # so the TUI does not wait for the saving
            # The weights of a sample, or those that --weights names, could not be found again.
            if request.weights is None and os.path.isfile(request.source):
                save_shared_trace(folder, trace)
    except CompileError:
        pass  # the trace says why
    except GraphscopeError as error:
        channel.put(["error", str(error)])
    os._exit(0)  # freeing a large graph piece by piece takes seconds
