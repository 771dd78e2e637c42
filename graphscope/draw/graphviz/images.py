"""SVG and PNG, by the Graphviz that pygraphviz bundles.

It runs in a child process: in ours it would hold the GIL, print font warnings over the screen,
and could exit the interpreter. It is given only DOT that we wrote, which names no file.
"""

from __future__ import annotations

import re
import signal
import subprocess
import sys
import threading
import warnings

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, one_line

QUIET_SECONDS = 10
TIMEOUT_SECONDS = 120
_ADVICE = "try --around OP or --view islands, or take the --dot text."
_FONT_NOISE = re.compile(r"^Fontconfig |Pango-(WARNING|CRITICAL)")
# A long edge costs memory in every row that it crosses. The alarm is for when we have been killed.
# AGraph(string=...) would take a `charset="..."` in a name for the text's encoding.
_CHILD = f"""
import contextlib, resource, signal, sys, pygraphviz
signal.alarm({TIMEOUT_SECONDS + 5})
with contextlib.suppress(ValueError):  # the limit is lower already
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
graph = pygraphviz.AGraph()
graph.read(sys.stdin.buffer)
if sys.argv[1] == "png":
    graph.graph_attr["dpi"] = "144"
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render_image(dot: str, image_format: str, where: str) -> bytes:
    """The picture as `svg` or `png`; or, as `dot`, the text itself."""
    if image_format == "dot":
        return dot.encode()
    command = [sys.executable, "-P", "-c", _CHILD, image_format]
    slow = (
        f"{where}: Graphviz is still laying it out, and gets {TIMEOUT_SECONDS} seconds; {_ADVICE}"
    )
    reminder = threading.Timer(QUIET_SECONDS, warnings.warn, (slow, GraphscopeWarning))
    reminder.daemon = True
    try:
        reminder.start()
        child = subprocess.run(
            command, input=dot.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        text = f"{where}: Graphviz took over {TIMEOUT_SECONDS} seconds; {_ADVICE}"
        raise GraphscopeError(text) from None
    finally:
        reminder.cancel()
    if child.returncode or not child.stdout:
        raise GraphscopeError(f"{where}: Graphviz {_failure(child)}; {_ADVICE}")
    return child.stdout


def _failure(child: subprocess.CompletedProcess[bytes]) -> str:
    """Say how Graphviz ended. Its last line on stderr may be no more than a font warning."""
    if child.returncode == -signal.SIGKILL:
        return "was killed, as happens when memory runs out"
    if child.returncode < 0:
        return f"was stopped by a signal ({str(signal.strsignal(-child.returncode)).lower()})"
    lines = child.stderr.decode(errors="replace").splitlines()
    errors = [line for line in lines if line.strip() and not _FONT_NOISE.search(line)]
    return f"failed ({one_line(errors[-1]) if errors else f'exit code {child.returncode}'})"
