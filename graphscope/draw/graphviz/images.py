"""Rendering DOT as SVG or PNG, with the Graphviz that pygraphviz bundles.

It runs in a child process: in ours it would hold the GIL, print font warnings over the screen,
and could exit the interpreter. It is given only DOT that we wrote, which names no file.
"""

from __future__ import annotations

import warnings

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.process.child import call_if_slow, run_child

QUIET_SECONDS = 10
TIMEOUT_SECONDS = 120
_ADVICE = "try --around OP or --view islands, or take the --dot text."
_FONT_NOISE = r"^Fontconfig |Pango-(WARNING|CRITICAL)"
# A long edge costs memory in every row that it crosses.
# AGraph(string=...) would take a `charset="..."` in a name for the text's encoding.
_CHILD = """
import contextlib, resource, sys, pygraphviz
with contextlib.suppress(ValueError):  # the limit is lower already
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
graph = pygraphviz.AGraph()
graph.read(sys.stdin.buffer)
if sys.argv[1] == "png":
    graph.graph_attr["dpi"] = "144"
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render_image(dot: str, image_format: str, where: str) -> bytes:
    """Render DOT text as `svg` or `png`, or return it as `dot`. `where` begins any message."""
    if image_format == "dot":
        return dot.encode()
    slow = f"Graphviz is still laying it out, and gets {TIMEOUT_SECONDS} seconds; {_ADVICE}"
    with call_if_slow(QUIET_SECONDS, warnings.warn, f"{where}: {slow}", GraphscopeWarning):
        image, status = run_child(_CHILD, image_format, stdin=dot.encode(), seconds=TIMEOUT_SECONDS)
    if status.timed_out_after:
        raise GraphscopeError(f"{where}: Graphviz took over {TIMEOUT_SECONDS} seconds; {_ADVICE}")
    if status.code or not image:
        cause = status.describe(ignore=_FONT_NOISE)
        raise GraphscopeError(f"{where}: Graphviz failed ({cause}); {_ADVICE}")
    return image
