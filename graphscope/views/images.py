"""SVG and PNG, by the Graphviz that pygraphviz bundles.

It runs in a child process: in ours it would hold the GIL, print font warnings over the screen,
and could exit the interpreter.
"""

from __future__ import annotations

import subprocess
import sys

from graphscope.ir.errors import GraphscopeError, one_line

TIMEOUT_SECONDS = 120
_CHILD = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
if sys.argv[1] == "png":
    graph.graph_attr["dpi"] = "144"
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render_image(dot: str, image_format: str, where: str) -> bytes:
    """The picture as `svg` or `png`; or, as `dot`, the text itself."""
    if image_format == "dot":
        return dot.encode()
    command = [sys.executable, "-P", "-c", _CHILD, image_format]
    advice = "try --around OP or --view islands, or take the --dot text."
    try:
        child = subprocess.run(
            command, input=dot.encode(), capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        text = f"{where}: Graphviz took over {TIMEOUT_SECONDS} seconds; {advice}"
        raise GraphscopeError(text) from None
    if child.returncode or not child.stdout:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = one_line(last_line) if last_line else f"exit code {child.returncode}"
        raise GraphscopeError(f"{where}: Graphviz failed ({cause}); {advice}")
    return child.stdout
