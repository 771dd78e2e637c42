"""The child of a Recording: compiles, and writes the trace to its standard output."""

from __future__ import annotations

import json
import os
import sys
import threading
from pathlib import Path

from graphscope.compiler.driver import run_passes
from graphscope.compiler.options import Options
from graphscope.ir.errors import CompileError, GraphscopeError
from graphscope.ir.names import printable
from graphscope.trace.writer import TraceWriter
from graphscope.workspace.sources import Request


def main() -> int:
    job = json.loads(sys.argv[1])
    request = Request(
        job["source"], Options(**job["options"]), job["weights"] and Path(job["weights"])
    )
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # whatever a pass or a library prints must not land in the trace
        try:
            run_passes(request.graph(), request.pipeline, [TraceWriter(pipe)])
        except CompileError:
            return 3  # the trace says why
        except GraphscopeError as error:
            print(f"\n{printable(str(error))}", file=sys.stderr)
            return 2
    return 0


def _leave_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main())
