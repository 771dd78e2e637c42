"""A DOT file's nodes, edges and clusters, with only the attributes that we show."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(slots=True)
class Node:
    id: str
    label: str = ""
    shape: str = ""
    color: str = ""
    cluster: int | None = None  # the innermost


@dataclass(slots=True)
class Edge:
    tail: str
    head: str
    label: str = ""
    headlabel: str = ""
    tailport: str = ""
    headport: str = ""
    style: str = ""


@dataclass(slots=True)
class Cluster:
    id: str
    parent: int | None
    label: str = ""


@dataclass
class Document:
    name: str
    directed: bool
    label: str = ""
    charset: str = ""
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)  # in the file's order
    clusters: list[Cluster] = field(default_factory=list)  # each after its parent
    graphs: int = 1  # in the file, of which this is the first
