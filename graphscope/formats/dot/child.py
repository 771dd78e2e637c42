"""The child process in which Graphviz parses. It is run by its path, and imports none of ours.

Each line in is a DOT text as JSON, and each line out its nodes, edges and clusters.
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

TIMEOUT_SECONDS = 120


def main() -> None:
    import pygraphviz

    for line in sys.stdin:
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        # The constructor would take a text that it cannot recognise for the name of a file.
        graph = pygraphviz.AGraph().from_string(json.loads(line))
        print(json.dumps(_contents(pygraphviz.graphviz, graph.handle)), flush=True)
        graph.close()
        faulthandler.cancel_dump_traceback_later()


def _contents(gv: Any, root: Any) -> dict[str, Any]:
    """Through the bare bindings, which are several times faster than the objects on top."""

    def name(handle: Any) -> str:
        return _text(gv.agnameof(handle))

    def attrs(handle: Any, keys: tuple[bytes, ...]) -> list[str]:
        return [_text(gv.agget(handle, key)) for key in keys]

    clusters: list[Any] = []
    homes: dict[str, int] = {}
    pending: list[tuple[Any, int | None]] = [(root, None)]
    for graph, home in pending:  # outer ones first, so that the innermost keeps a node
        if graph is not root and name(graph).lower().startswith("cluster"):
            clusters.append([name(graph), *attrs(graph, (b"label",)), home])
            home = len(clusters) - 1
            homes |= {name(n): home for n in _each(gv.agfstnode, gv.agnxtnode, graph)}
        inner = _each(gv.agfstsubg, lambda _, last: gv.agnxtsubg(last), graph)
        pending += [(each, home) for each in inner]
    nodes, edges = [], []
    for node in _each(gv.agfstnode, gv.agnxtnode, root):
        key = name(node)
        nodes.append([key, *attrs(node, (b"label", b"shape", b"color")), homes.get(key)])
        for edge in _each(lambda g, n=node: gv.agfstout(g, n), gv.agnxtout, root):
            told = attrs(edge, (b"label", b"headlabel", b"tailport", b"headport", b"style"))
            edges.append((_place(edge), [key, name(gv.aghead(edge)), *told]))
    return {
        "name": name(root),
        "label": attrs(root, (b"label",))[0],
        "directed": bool(gv.agisdirected(root)),
        "nodes": nodes,
        "edges": [edge for _, edge in sorted(edges)],
        "clusters": clusters,
    }


def _each(first: Callable[..., Any], after: Callable[..., Any], graph: Any) -> Iterator[Any]:
    try:
        found = first(graph)
        while found is not None:
            yield found
            found = after(graph, found)
    except StopIteration:  # the bindings end some of their lists this way
        return


def _place(edge: Any) -> int:
    """Its place in the file, which is most tools' order of operands. Graphviz lists edges by
    their nodes, and the bindings lack its AGSEQ: the upper 28 bits of an object's first word."""
    return ctypes.c_uint32.from_address(int(edge)).value >> 4


def _text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


if __name__ == "__main__":
    main()
