"""Rendering many DOT texts at once, as SVG elements that are small enough to put in a page."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from graphscope.base.errors import GraphscopeError
from graphscope.draw.graphviz.images import TIMEOUT_SECONDS
from graphscope.process.child import run_child

_CHILD = """
import json, sys, tempfile, pygraphviz
pictures = []
for dot in json.load(sys.stdin):
    with tempfile.TemporaryFile() as file:
        file.write(dot.encode())
        file.seek(0)
        graph = pygraphviz.AGraph()
        graph.read(file)
    pictures.append(graph.draw(format="svg", prog="dot").decode())
json.dump(pictures, sys.stdout)
"""
_TAG = re.compile(r"<[^<>]*>")  # Graphviz escapes both brackets in all text
_NEEDLESS = re.compile(r"(?s)<!--.*?-->|<title>.*?</title>|\n")
_NEEDLESS_IN_TAG = re.compile(
    r' (?:id|xmlns(?::xlink)?|xml:space|font-family)="[^"]*"| text-anchor="start"|(?<=\.\d)\d'
)


def render_inline(dots: Sequence[str], where: str) -> list[str]:
    """Render each DOT text as an `<svg>` with no ids and no font. `where` begins any message."""
    output, status = run_child(_CHILD, stdin=json.dumps(dots).encode(), seconds=TIMEOUT_SECONDS)
    if status.code:
        raise GraphscopeError(f"{where}: Graphviz failed ({status.describe()}).")
    elements = (
        _NEEDLESS.sub("", svg[svg.index("<svg") :].replace("\n ", " "))
        for svg in json.loads(output)
    )
    return [_TAG.sub(lambda tag: _NEEDLESS_IN_TAG.sub("", tag[0]), svg) for svg in elements]
