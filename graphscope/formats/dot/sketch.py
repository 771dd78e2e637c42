"""The editable form of a DOT graph, between parsing and building the Graph."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Any

from graphscope.base.limits import MAX_RANK, MAX_TENSOR_BYTES
from graphscope.base.wording import plural
from graphscope.formats.dot.document import DotDocument, ParsedEdge, ParsedNode
from graphscope.formats.dot.labels import LabelField, label_fields, label_lines, without_addresses
from graphscope.formats.dot.tokens import HTML
from graphscope.ir.types import Array, Type

LABEL_TEXT = "text"  # the attribute that holds what a label says besides the kind and the name
_GENERATED = re.compile(r"(?i)(n|node|v|op|id)?_?[-\d.]*|[0-9a-f-]{16,}")
_COMPASS = re.compile(r"(^|:)([ns][ew]?|[ewc_])$")
_POSITION = re.compile(r"(?i)(?:(?:in|input|in_port|arg|operand)[ :_=]{0,2})?(\d{1,4})")
_DTYPE = re.compile(r"(?:torch\.)?(bf|bfloat|f|float|i|s|int|u|uint)(8|16|32|64)")
_LONGEST_NAME = 500  # a name is repeated for each port, and a title for each node
_FAMILIES = {"b": "bfloat", "f": "float", "i": "int", "s": "int", "u": "uint"}


@dataclass(slots=True)
class SketchOp:
    """A node that will become an op."""

    id: str
    kind: str
    name: str
    fields: list[LabelField]
    attrs: dict[str, Any] = field(default_factory=dict)
    role: str = ""  # Input, Output or Constant, if it is one
    cluster: str = ""
    island: str = ""  # a key of Sketch.islands
    caption: str = ""  # what its box shows in place of the name
    results: dict[str, tuple[str, Type]] = field(default_factory=dict)  # name and type, by port
    merged: list[tuple[str, str]] = field(default_factory=list)  # other nodes: id, and what it is
    data: Array | None = None

    @property
    def lines(self) -> list[str]:
        """The lines of the node's label, over all its fields."""
        return [line for each in self.fields for line in each.lines]

    def relabel(self, kind: str, name: str, text: list[str]) -> None:
        """Set the op's kind and name, and replace its attributes by the remaining label `text`."""
        self.kind = without_addresses(kind)[:_LONGEST_NAME] or "node"
        self.name = name[:_LONGEST_NAME]
        self.attrs = {LABEL_TEXT: without_addresses("\n".join(text))} if text else {}


@dataclass(slots=True)
class SketchEdge:
    """An edge that will make a result of `source` an operand of `target`, both given by node id."""

    source: str
    target: str
    port: str = ""  # of the source
    position: int | None = None  # among the target's operands
    label: str = ""


@dataclass
class Sketch:
    """The ops, edges and islands of a DOT graph, with notes to show to the user."""

    ops: dict[str, SketchOp]
    edges: list[SketchEdge]
    islands: dict[str, str]  # each one's name, or ""
    notes: list[str]
    written_by: str = ""


def make_sketch(document: DotDocument) -> Sketch:
    """Return the generic sketch of a document: an op for each node, an island for each cluster."""
    titles, paths = _cluster_names(document)
    ops = {node.id: _sketch_op(node) for node in document.nodes}
    for node in document.nodes:
        if node.cluster is not None:
            ops[node.id].cluster, ops[node.id].island = paths[node.cluster], str(node.cluster)
    ports = {(key, each.port): n for key, op in ops.items() for n, each in enumerate(op.fields)}
    edges = [_sketch_edge(edge, ports) for edge in document.edges if "invis" not in edge.style]
    used = {(edge.source, edge.port) for edge in edges if edge.port}
    for key, op in ops.items():
        for port, lines in (each for each in op.fields if (key, each.port) in used):
            op.results[port] = (f"{op.name}:{lines[0] if lines else port}", Type())
    notes = []
    if invisible := len(document.edges) - len(edges):
        notes.append(f"Left out: {plural(invisible, 'invisible edge')}.")
    if not document.directed:
        notes.append("Its edges have no direction, and are drawn as they are written.")
    if document.graphs > 1:
        notes.append(f"This is the first of the file's {document.graphs} graphs.")
    return Sketch(ops, edges, {str(n): title for n, title in enumerate(titles)}, notes)


def parse_type(dtype: str, dims: str | None) -> Type:
    """Parse a type from label text: a dtype such as `f32`, and dims such as `1,3,?` or `1 x 3`."""
    found = _DTYPE.fullmatch(dtype)
    name = _FAMILIES[found[1][0]] + found[2] if found else None
    if dtype in ("boolean", "pred", "torch.bool"):
        name = "bool"
    if name in ("float8", "bfloat8", "bfloat32", "bfloat64"):
        name = None
    if dims is None or "..." in dims:
        return Type(name)
    sizes = (size.strip() for size in re.split("[,×]| x ", dims))
    shape = tuple(int(s) if re.fullmatch(r"\d{1,18}", s) else None for s in sizes if s)
    # These are only words in a label, so what no tensor could be is left unknown.
    is_possible = len(shape) <= MAX_RANK and math.prod(filter(None, shape)) <= MAX_TENSOR_BYTES // 8
    return Type(name, shape if is_possible else None)


def _cluster_names(document: DotDocument) -> tuple[list[str], list[str]]:
    """Return the title of each cluster, and its path of titles from the outermost one."""
    titles: list[str] = []
    paths: list[str] = []
    for cluster in document.clusters:
        key, label, parent = cluster.id, cluster.label, cluster.parent
        inherited = document.label if parent is None else document.clusters[parent].label
        lines = label_lines(label) if label != inherited else []
        title = without_addresses(lines[0] if lines else re.sub("(?i)^cluster", "", key))
        titles.append(title.strip(" _")[:_LONGEST_NAME])
        outer = "" if parent is None else paths[parent][-200:]
        paths.append(" › ".join(filter(None, (outer, titles[-1]))))
    return titles, paths


def _sketch_op(node: ParsedNode) -> SketchOp:
    """Make the op for a node, taking its kind from the first line of its label.

    The name is the node's id, unless a program made that up.
    """
    key = node.id.removeprefix(HTML)
    is_record = node.shape.lower() in ("record", "mrecord")
    fields = label_fields(node.label or "\\N", key, record=is_record)
    # A field with a port is mostly a socket, and not the title.
    lines = [line for each in sorted(fields, key=lambda f: bool(f.port)) for line in each.lines]
    op = SketchOp(node.id, "", "", fields)
    op.relabel(lines[0] if lines else "", key, lines[1:])
    if node.label not in ("", "\\N") and _GENERATED.fullmatch(key):
        op.kind = "node" if lines[:1] == [key] else op.kind
        op.name = op.name if op.kind == "node" else op.kind
        op.caption = without_addresses(lines[1]) if len(lines) > 1 else ""
    op.name = without_addresses(op.name) or op.kind
    return op


def _sketch_edge(edge: ParsedEdge, ports: dict[tuple[str, str], int]) -> SketchEdge:
    """Make the sketch's edge, taking its operand position from its head port or its labels."""
    tail, head = (
        port if (key, port) in ports else _COMPASS.sub("", port)
        for key, port in ((edge.tail, edge.tailport), (edge.head, edge.headport))
    )
    label = without_addresses(", ".join(label_lines(edge.label)))
    position = ports.get((edge.head, head)) if head else None
    for text in (label, " ".join(label_lines(edge.headlabel)), head):
        if position is None and (stated := _POSITION.fullmatch(text)):
            position = int(stated[1])
    return SketchEdge(edge.tail, edge.head, tail, position, label)
