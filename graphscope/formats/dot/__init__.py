"""Reads any program's DOT file as a graph to look at. Its ops have no meaning, so it cannot run.

The text is parsed into a DotDocument, which gives a generic Sketch. The first `refine_*` function
that recognizes the program amends the sketch, and the Graph is built from that.
"""

from __future__ import annotations

import re

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError
from graphscope.formats.dot import compiler_dumps, gapi, runtime_dumps
from graphscope.formats.dot.build import build_graph
from graphscope.formats.dot.labels import label_lines, without_addresses
from graphscope.formats.dot.parser import parse_dot
from graphscope.formats.dot.sketch import make_sketch
from graphscope.ir.graph import Graph, Source

_REFINERS = (
    gapi.refine_gapi,
    runtime_dumps.refine_openvino,
    runtime_dumps.refine_opencv,
    compiler_dumps.refine_xla,
    compiler_dumps.refine_torch_fx,
    compiler_dumps.refine_relay,
    compiler_dumps.refine_control_flow,
    compiler_dumps.refine_gstreamer,
    compiler_dumps.refine_graphscope,
)
_CHARSET = re.compile(rb'charset"?\s*+=\s*+"?([\w-]++)')
# The values of `charset` that Graphviz knows, besides UTF-8.
_CHARSETS = {
    **dict.fromkeys(("latin1", "latin-1", "l1", "iso-ir-100"), "latin1"),
    **dict.fromkeys(("iso-8859-1", "iso_8859-1", "iso8859-1"), "latin1"),
    **dict.fromkeys(("big5", "big-5"), "big5"),
}


def read_dot(data: bytes, source: Source, *, labels: bool = True) -> Graph:
    """Read a DOT file as a graph. Without `labels`, the ops carry no DotNode facts."""
    where = str(source.files[0] if source.files else source.name)
    mention = _CHARSET.search(data)
    charset = mention[1].decode().lower() if mention else ""
    document = parse_dot(decode_text(data, declared=_CHARSETS.get(charset, "")), where)
    if document.charset.lower() != charset:  # that was in a label or a comment
        declared = _CHARSETS.get(document.charset.lower(), "")
        document = parse_dot(decode_text(data, declared=declared), where)
    if not document.nodes:
        raise GraphscopeError(f"{where}: the graph has no nodes.")
    sketch = make_sketch(document)
    any(refine(document, sketch) for refine in _REFINERS)
    title = without_addresses(", ".join(label_lines(document.label)[:2]) or document.name)
    return build_graph(sketch, title, source, labels=labels)
