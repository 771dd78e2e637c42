"""Any tool's DOT file as a graph to look at. Its ops have no meaning, so it cannot be run."""

from __future__ import annotations

from graphscope.formats.dot import dialects, gapi, networks
from graphscope.formats.dot.build import build_graph
from graphscope.formats.dot.labels import lines_of, without_addresses
from graphscope.formats.dot.parser import parse_dot
from graphscope.formats.dot.sketch import sketch_of
from graphscope.ir.errors import GraphscopeError
from graphscope.ir.graph import Graph, Source

_DIALECTS = (
    gapi.read_gapi,
    networks.read_openvino,
    networks.read_opencv,
    dialects.read_xla,
    dialects.read_torch_fx,
    dialects.read_relay,
    dialects.read_control_flow,
    dialects.read_gstreamer,
    dialects.read_graphscope,
)


def read_dot(text: str, source: Source, *, labels: bool = True) -> Graph:
    """Without `labels`, the ops carry no DotNode facts."""
    where = str(source.files[0] if source.files else source.name)
    document = parse_dot(text, where)
    if not document.nodes:
        raise GraphscopeError(f"{where}: the graph has no nodes.")
    sketch = sketch_of(document)
    any(read(document, sketch) for read in _DIALECTS)
    title = without_addresses(", ".join(lines_of(document.label)[:2]) or document.name)
    return build_graph(sketch, title, source, labels=labels)
