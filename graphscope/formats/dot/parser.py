"""Parses DOT, with the meaning that Graphviz gives it.

Graphviz's own parser has no limits, drops the rest of a long `a -> b -> ...` without failing, and
refuses strings over 16 kB.
"""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass, field

from graphscope.base.limits import MAX_NESTING, MAX_OPS
from graphscope.formats.dot.document import DotDocument, ParsedCluster, ParsedEdge, ParsedNode
from graphscope.formats.dot.tokens import END, STRING, WORD, DotTokens

_KEPT = {
    "graph": ("label", "charset", "cluster"),
    "node": ("label", "shape", "color"),
    "edge": ("label", "headlabel", "tailport", "headport", "style", "key"),
}
# A default, or the list after {a b} -> {c d}, gives one text to any number of nodes or edges.
_MAX_REPEATED = 32 * MAX_OPS
_TRUE = re.compile(r"(?is)true|yes|0*[1-9].*")  # as Graphviz reads a boolean
_Endpoints = list[tuple[str, str]]  # nodes, each with a port


@dataclass(slots=True)
class _Subgraph:
    """The attributes and members of the graph or a subgraph. A named one may be opened again."""

    name: str = ""
    outer: _Subgraph | None = None
    attributes: dict[str, str] = field(default_factory=dict)  # its own, and those it inherited
    cluster: int | None = None  # the innermost that it is, or is in
    own: dict[str, dict[str, str]] = field(default_factory=dict)  # the defaults that it sets
    nodes: dict[str, None] = field(default_factory=dict)
    inner: dict[str | int, _Subgraph] = field(default_factory=dict)

    @property
    def is_cluster(self) -> bool:
        flag = self.attributes.get("cluster", "")
        return self.name.lower().startswith("cluster") or _TRUE.fullmatch(flag) is not None


def parse_dot(text: str, where: str) -> DotDocument:
    """Parse the first graph in a DOT text, and count any others. `where` is named in errors."""
    tokens = DotTokens(text, where)
    document = _DotParser(tokens, len(text)).parse()
    depth = 0
    while tokens.kind != END:
        document.graphs += tokens.kind == "{" and not depth
        depth += (tokens.kind == "{") - (tokens.kind == "}")
        tokens.advance()
    return document


class _DotParser:
    """A recursive-descent parser for one graph, which limits how much the text may expand to."""

    def __init__(self, tokens: DotTokens, size: int) -> None:
        self.tokens, self.is_strict = tokens, tokens.skip("strict")
        directed = not tokens.skip("graph") and bool(tokens.expect("digraph"))
        self.document = DotDocument("" if tokens.kind == "{" else tokens.read_id(), directed)
        self.arrow = "->" if directed else "--"
        self.scopes = [_Subgraph()]
        self.defaults: dict[str, dict[str, str]] = {kind: {} for kind in _KEPT}
        self.node_indices: dict[str, int] = {}  # in document.nodes
        self.subgraphs: list[_Subgraph] = []  # each after the one that holds it
        self.keyed: dict[tuple[str, ...], ParsedEdge] = {}
        self.counts = dict.fromkeys(("nodes", "edges", "subgraphs"), 0)
        self.text_left = size + _MAX_REPEATED

    def parse(self) -> DotDocument:
        self.parse_body()
        attributes = self.scopes[0].attributes
        self.document.label = attributes.get("label", "")
        self.document.charset = attributes.get("charset", "")
        self.find_clusters()
        return self.document

    def find_clusters(self) -> None:
        """Put each node in its innermost cluster. This comes last, as `cluster=true` may."""
        clusters = self.document.clusters
        depths: dict[int | None, int] = {None: 0}
        for scope in self.subgraphs:
            parent = scope.cluster = scope.outer.cluster if scope.outer else None
            if scope.is_cluster:
                scope.cluster = len(clusters)
                depths[scope.cluster] = depths[parent] + 1
                clusters.append(ParsedCluster(scope.name, parent))
                self.assign(clusters[-1], {"label": scope.attributes.get("label", "")})
            for node in (self.document.nodes[self.node_indices[name]] for name in scope.nodes):
                if depths[scope.cluster] > depths[node.cluster]:
                    node.cluster = scope.cluster

    def parse_body(self) -> None:
        """Parse the statements between a pair of braces."""
        tokens = self.tokens
        tokens.expect("{")
        while not tokens.skip("}"):
            if (kind := tokens.kind) in _KEPT:
                tokens.advance()
                if tokens.kind != "[":
                    raise tokens.unexpected()
                self.set_defaults(kind, self.parse_attributes())
            elif kind not in (WORD, STRING):
                self.parse_statement(self.parse_subgraph())
            else:
                name = tokens.read_id()
                if tokens.skip("="):
                    self.set_defaults("graph", {name: tokens.read_id()})
                else:
                    self.parse_statement(self.parse_node_list(name))
            tokens.skip(";")

    def parse_attributes(self) -> dict[str, str]:
        """Parse any number of attribute lists in brackets, and merge them."""
        tokens, found = self.tokens, {}
        while tokens.skip("["):
            while not tokens.skip("]"):
                name, _ = tokens.read_id(), tokens.expect("=")
                found[name] = tokens.read_id()
                if tokens.kind in (",", ";"):
                    tokens.advance()
        return found

    def set_defaults(self, kind: str, given: dict[str, str]) -> None:
        """Set the current subgraph's default attributes for a "graph", "node" or "edge"."""
        scope, kept = self.scopes[-1], _kept_attributes(kind, given)
        kept.pop("key", None)
        scope.own.setdefault(kind, {}).update(kept)
        self.defaults[kind].update(kept)
        if kind == "graph":
            scope.attributes.update(kept)

    def parse_subgraph(self) -> _Subgraph:
        tokens, outer, defaults = self.tokens, self.scopes[-1], self.defaults
        name = tokens.read_id() if tokens.skip("subgraph") and tokens.kind != "{" else None
        if len(self.scopes) > MAX_NESTING:
            raise tokens.error(f"subgraphs nest more than {MAX_NESTING} deep, which is the limit")
        self.count("subgraphs")
        key = len(outer.inner) if name is None else name
        if (scope := outer.inner.get(key)) is None:
            scope = outer.inner[key] = _Subgraph(name or "", outer, dict(defaults["graph"]))
            self.subgraphs.append(scope)
        self.scopes.append(scope)
        self.defaults = {kind: each | scope.own.get(kind, {}) for kind, each in defaults.items()}
        self.parse_body()
        self.defaults = defaults
        return self.scopes.pop()

    def parse_node_list(self, name: str) -> _Endpoints:
        """Parse comma-separated nodes with their ports, of which the first `name` has been read."""
        tokens, found = self.tokens, []
        while True:
            self.declare_node(name)
            port = tokens.read_id() if tokens.skip(":") else ""
            found.append((name, f"{port}:{tokens.read_id()}" if tokens.skip(":") else port))
            if not tokens.skip(","):
                return found
            name = tokens.read_id()

    def declare_node(self, name: str) -> None:
        """Create a node if it is new, and make it a member of the current subgraph."""
        nodes, scope = self.document.nodes, self.scopes[-1]
        if self.node_indices.setdefault(name, len(nodes)) == len(nodes):
            self.count("nodes")
            nodes.append(ParsedNode(name))
            self.assign(nodes[-1], self.defaults["node"])
        if len(self.scopes) > 1:
            scope.nodes[name] = None

    def parse_statement(self, first: _Endpoints | _Subgraph) -> None:
        """Parse the rest of a node or edge statement, after its first operand."""
        tokens, chain = self.tokens, [first]
        while tokens.skip(self.arrow):
            self.count("edges")
            if tokens.kind in (WORD, STRING):
                chain.append(self.parse_node_list(tokens.read_id()))
            else:
                chain.append(self.parse_subgraph())
        given = self.parse_attributes()
        if len(chain) > 1:
            given = _kept_attributes("edge", given)
            key = given.pop("key", None)
            for sides in itertools.pairwise(map(self.endpoints, chain)):
                self.count("edges", max(0, math.prod(map(len, sides)) - 1))
                for tail, head in itertools.product(*sides):
                    self.connect(tail, head, key, given)
        elif isinstance(first, list):
            given = _kept_attributes("node", given)
            for name, _ in first:
                self.assign(self.document.nodes[self.node_indices[name]], given)

    def endpoints(self, operand: _Endpoints | _Subgraph) -> _Endpoints:
        """Return the nodes that one side of an edge statement stands for: a subgraph gives all."""
        if isinstance(operand, list):
            return operand
        scopes = [operand]
        for scope in scopes:
            scopes += scope.inner.values()
        names = [name for scope in scopes for name in scope.nodes]
        self.charge_text(len(scopes) + len(names))
        return [(name, "") for name in sorted(set(names), key=self.node_indices.__getitem__)]

    def connect(
        self, tail: tuple[str, str], head: tuple[str, str], key: str | None, given: dict[str, str]
    ) -> None:
        """Add an edge with the default and the given attributes.

        In a strict graph, and under one key, an edge that is written again is the same edge.
        """
        edge = new = ParsedEdge(tail[0], head[0])
        if self.is_strict or key is not None:
            pair = (tail[0], head[0]) if self.document.directed else sorted((tail[0], head[0]))
            edge = self.keyed.setdefault((*pair, "" if self.is_strict else str(key)), new)
        if edge is new:
            self.document.edges.append(edge)
            self.assign(edge, self.defaults["edge"])
        ports = (tail[1], head[1]) if edge.tail == tail[0] else (head[1], tail[1])
        self.assign(edge, {k: v for k, v in zip(("tailport", "headport"), ports, strict=True) if v})
        self.assign(edge, given)

    def assign(
        self, target: ParsedNode | ParsedEdge | ParsedCluster, attributes: dict[str, str]
    ) -> None:
        """Set attributes on a node, edge or cluster, counting their text against the limit."""
        for name, text in attributes.items():
            self.charge_text(len(text))
            setattr(target, name, text)

    def charge_text(self, characters: int) -> None:
        """Count characters against the limit on repeated text, and raise once it is passed."""
        self.text_left -= characters
        if self.text_left < 0:
            what = f"it repeats more than {_MAX_REPEATED:,} characters over its nodes and edges"
            raise self.tokens.error(f"{what}, which is the limit")

    def count(self, what: str, more: int = 1) -> None:
        """Count more nodes, edges or subgraphs, and raise once their limit is passed."""
        self.counts[what] += more
        if self.counts[what] > MAX_OPS:
            raise self.tokens.error(f"it has more than {MAX_OPS:,} {what}, which is the limit")


def _kept_attributes(kind: str, attributes: dict[str, str]) -> dict[str, str]:
    """Return only those attributes of a graph, node or edge that we use."""
    return {name: attributes[name] for name in _KEPT[kind] if name in attributes}
