"""The grammar of DOT, with Graphviz's meaning.

Graphviz's own parser has no limits, drops the rest of a long `a -> b -> ...` without failing, and
refuses strings over 16 kB.
"""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import dataclass, field

from graphscope.base.limits import MAX_NESTING, MAX_OPS
from graphscope.formats.dot.document import Cluster, Document, Edge, Node
from graphscope.formats.dot.tokens import END, STRING, WORD, Tokens

_KEPT = {
    "graph": ("label", "charset", "cluster"),
    "node": ("label", "shape", "color"),
    "edge": ("label", "headlabel", "tailport", "headport", "style", "key"),
}
# A default, or the list after {a b} -> {c d}, gives one text to any number of nodes or edges.
_MAX_REPEATED = 32 * MAX_OPS
_TRUE = re.compile(r"(?is)true|yes|0*[1-9].*")  # as Graphviz reads a boolean
_Ends = list[tuple[str, str]]  # nodes, each with a port


@dataclass(slots=True)
class _Scope:
    """The graph or a subgraph. One with a name may be opened again."""

    name: str = ""
    outer: _Scope | None = None
    attributes: dict[str, str] = field(default_factory=dict)  # its own, and those it inherited
    cluster: int | None = None  # the innermost that it is, or is in
    own: dict[str, dict[str, str]] = field(default_factory=dict)  # the defaults that it sets
    nodes: dict[str, None] = field(default_factory=dict)
    inner: dict[str | int, _Scope] = field(default_factory=dict)

    @property
    def is_cluster(self) -> bool:
        flag = self.attributes.get("cluster", "")
        return self.name.lower().startswith("cluster") or _TRUE.fullmatch(flag) is not None


def parse_dot(text: str, where: str) -> Document:
    tokens = Tokens(text, where)
    document = _Parser(tokens, len(text)).parse()
    depth = 0
    while tokens.kind != END:
        document.graphs += tokens.kind == "{" and not depth
        depth += (tokens.kind == "{") - (tokens.kind == "}")
        tokens.advance()
    return document


class _Parser:
    def __init__(self, tokens: Tokens, size: int) -> None:
        self.tokens, self.is_strict = tokens, tokens.skip("strict")
        directed = not tokens.skip("graph") and bool(tokens.expect("digraph"))
        self.document = Document("" if tokens.kind == "{" else tokens.name(), directed)
        self.arrow = "->" if directed else "--"
        self.scopes = [_Scope()]
        self.defaults: dict[str, dict[str, str]] = {kind: {} for kind in _KEPT}
        self.places: dict[str, int] = {}  # in document.nodes
        self.subgraphs: list[_Scope] = []  # each after the one that holds it
        self.keyed: dict[tuple[str, ...], Edge] = {}
        self.counts = dict.fromkeys(("nodes", "edges", "subgraphs"), 0)
        self.text_left = size + _MAX_REPEATED

    def parse(self) -> Document:
        self.body()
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
                clusters.append(Cluster(scope.name, parent))
                self.assign(clusters[-1], {"label": scope.attributes.get("label", "")})
            for node in (self.document.nodes[self.places[name]] for name in scope.nodes):
                if depths[scope.cluster] > depths[node.cluster]:
                    node.cluster = scope.cluster

    def body(self) -> None:
        tokens = self.tokens
        tokens.expect("{")
        while not tokens.skip("}"):
            if (kind := tokens.kind) in _KEPT:
                tokens.advance()
                if tokens.kind != "[":
                    raise tokens.unexpected()
                self.set_defaults(kind, self.attributes())
            elif kind not in (WORD, STRING):
                self.statement(self.subgraph())
            else:
                name = tokens.name()
                if tokens.skip("="):
                    self.set_defaults("graph", {name: tokens.name()})
                else:
                    self.statement(self.node_list(name))
            tokens.skip(";")

    def attributes(self) -> dict[str, str]:
        tokens, found = self.tokens, {}
        while tokens.skip("["):
            while not tokens.skip("]"):
                name, _ = tokens.name(), tokens.expect("=")
                found[name] = tokens.name()
                if tokens.kind in (",", ";"):
                    tokens.advance()
        return found

    def set_defaults(self, kind: str, given: dict[str, str]) -> None:
        scope, kept = self.scopes[-1], _kept(kind, given)
        kept.pop("key", None)
        scope.own.setdefault(kind, {}).update(kept)
        self.defaults[kind].update(kept)
        if kind == "graph":
            scope.attributes.update(kept)

    def subgraph(self) -> _Scope:
        tokens, outer, defaults = self.tokens, self.scopes[-1], self.defaults
        name = tokens.name() if tokens.skip("subgraph") and tokens.kind != "{" else None
        if len(self.scopes) > MAX_NESTING:
            raise tokens.error(f"subgraphs nest more than {MAX_NESTING} deep, which is the limit")
        self.count("subgraphs")
        key = len(outer.inner) if name is None else name
        if (scope := outer.inner.get(key)) is None:
            scope = outer.inner[key] = _Scope(name or "", outer, dict(defaults["graph"]))
            self.subgraphs.append(scope)
        self.scopes.append(scope)
        self.defaults = {kind: each | scope.own.get(kind, {}) for kind, each in defaults.items()}
        self.body()
        self.defaults = defaults
        return self.scopes.pop()

    def node_list(self, name: str) -> _Ends:
        tokens, ends = self.tokens, []
        while True:
            self.mention(name)
            port = tokens.name() if tokens.skip(":") else ""
            ends.append((name, f"{port}:{tokens.name()}" if tokens.skip(":") else port))
            if not tokens.skip(","):
                return ends
            name = tokens.name()

    def mention(self, name: str) -> None:
        nodes, scope = self.document.nodes, self.scopes[-1]
        if self.places.setdefault(name, len(nodes)) == len(nodes):
            self.count("nodes")
            nodes.append(Node(name))
            self.assign(nodes[-1], self.defaults["node"])
        if len(self.scopes) > 1:
            scope.nodes[name] = None

    def statement(self, first: _Ends | _Scope) -> None:
        tokens, chain = self.tokens, [first]
        while tokens.skip(self.arrow):
            self.count("edges")
            is_node = tokens.kind in (WORD, STRING)
            chain.append(self.node_list(tokens.name()) if is_node else self.subgraph())
        given = self.attributes()
        if len(chain) > 1:
            given = _kept("edge", given)
            key = given.pop("key", None)
            for sides in itertools.pairwise(map(self.ends, chain)):
                self.count("edges", max(0, math.prod(map(len, sides)) - 1))
                for tail, head in itertools.product(*sides):
                    self.connect(tail, head, key, given)
        elif isinstance(first, list):
            given = _kept("node", given)
            for name, _ in first:
                self.assign(self.document.nodes[self.places[name]], given)

    def ends(self, operand: _Ends | _Scope) -> _Ends:
        if isinstance(operand, list):
            return operand
        scopes = [operand]
        for scope in scopes:
            scopes += scope.inner.values()
        names = [name for scope in scopes for name in scope.nodes]
        self.spend(len(scopes) + len(names))
        return [(name, "") for name in sorted(set(names), key=self.places.__getitem__)]

    def connect(
        self, tail: tuple[str, str], head: tuple[str, str], key: str | None, given: dict[str, str]
    ) -> None:
        """In a strict graph, and under one key, an edge that is written again is the same edge."""
        edge = new = Edge(tail[0], head[0])
        if self.is_strict or key is not None:
            pair = (tail[0], head[0]) if self.document.directed else sorted((tail[0], head[0]))
            edge = self.keyed.setdefault((*pair, "" if self.is_strict else str(key)), new)
        if edge is new:
            self.document.edges.append(edge)
            self.assign(edge, self.defaults["edge"])
        ports = (tail[1], head[1]) if edge.tail == tail[0] else (head[1], tail[1])
        self.assign(edge, {k: v for k, v in zip(("tailport", "headport"), ports, strict=True) if v})
        self.assign(edge, given)

    def assign(self, target: Node | Edge | Cluster, attributes: dict[str, str]) -> None:
        for name, text in attributes.items():
            self.spend(len(text))
            setattr(target, name, text)

    def spend(self, characters: int) -> None:
        self.text_left -= characters
        if self.text_left < 0:
            what = f"it repeats more than {_MAX_REPEATED:,} characters over its nodes and edges"
            raise self.tokens.error(f"{what}, which is the limit")

    def count(self, what: str, more: int = 1) -> None:
        self.counts[what] += more
        if self.counts[what] > MAX_OPS:
            raise self.tokens.error(f"it has more than {MAX_OPS:,} {what}, which is the limit")


def _kept(kind: str, attributes: dict[str, str]) -> dict[str, str]:
    return {name: attributes[name] for name in _KEPT[kind] if name in attributes}
