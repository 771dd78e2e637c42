"""A DOT file's nodes, edges and clusters, with only the attributes that we show."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(slots=True)
class ParsedNode:
    """A node of a DOT file."""

    id: str
    label: str = ""
    shape: str = ""
    color: str = ""
    cluster: int | None = None  # the innermost


@dataclass(slots=True)
class ParsedEdge:
    """An edge of a DOT file, from the node `tail` to the node `head`."""

    tail: str
    head: str
    label: str = ""
    headlabel: str = ""
    tailport: str = ""
    headport: str = ""
    style: str = ""


@dataclass(slots=True)
class ParsedCluster:
    """A cluster subgraph. `parent` is an index into the document's clusters."""

    id: str
    parent: int | None
    label: str = ""


@dataclass
class DotDocument:
    """The first graph of a DOT file."""

    name: str
    directed: bool
    label: str = ""
    charset: str = ""
    nodes: list[ParsedNode] = field(default_factory=list)
    edges: list[ParsedEdge] = field(default_factory=list)  # in the file's order
    clusters: list[ParsedCluster] = field(default_factory=list)  # each after its parent
    graphs: int = 1  # in the file, of which this is the first
