"""Builds a Graph from a sketch.

A Graph has no cycles, so an edge that closes one is cut into an Output and an Input.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphscope.base.errors import GraphscopeError, InvariantError, WeightsError
from graphscope.base.limits import MAX_OPS, op_limit_message
from graphscope.formats.builder import GraphBuilder
from graphscope.formats.dot.sketch import Sketch, SketchEdge, SketchOp
from graphscope.formats.postorder import postorder
from graphscope.ir.facts import Affinity, fact_fields
from graphscope.ir.graph import Graph, Source
from graphscope.ir.islands import IslandModel
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Island, Model, Op
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, static_shape
from graphscope.ops.dialects import DOT_DOMAIN, EDGE_LABELS, LOOPS_TO

_EdgesByNode = dict[str, list[SketchEdge]]
FAR_END = "far_end"  # on the Output and the Input that a cut edge ends in: the other op's name


@dataclass(frozen=True)
class DotNode:
    """A fact about an op: the DOT node that it was read from."""

    id: str
    label: tuple[str, ...]
    cluster: str = ""
    caption: str = ""  # what its box shows in place of the name
    merged: tuple[tuple[str, str], ...] = ()  # the other nodes that it stands for: id and role


def build_graph(sketch: Sketch, title: str, source: Source, *, labels: bool) -> Graph:
    """Build the Graph of a sketch. With `labels`, each op gets a DotNode fact."""
    return _DotBuilder(sketch, title, source).build(labels)


class _DotBuilder(GraphBuilder):
    """Writes the ops, values and islands of one sketch into a Graph."""

    def __init__(self, sketch: Sketch, title: str, source: Source) -> None:
        super().__init__(source)
        self.sketch = sketch
        self.values: dict[str, dict[str, int]] = {key: {} for key in sketch.ops}
        notes = [("note", note) for note in sketch.notes]
        props = [("title", title), ("tool", sketch.written_by), *notes]
        model = Model(((DOT_DOMAIN, 1),), 10, tuple(prop for prop in props if prop[1]))
        self.graph.store.write("model", ROOT, model)

    def build(self, labels: bool) -> Graph:
        """Add every node and island, and return the graph."""
        nodes, names = self.sketch.ops, Namer()
        entering: _EdgesByNode = {key: [] for key in nodes}
        leaving: _EdgesByNode = {key: [] for key in nodes}
        for edge in self.sketch.edges:
            entering[edge.target].append(edge)
            leaving[edge.source].append(edge)
        for key, node in nodes.items():
            # What a refiner takes for a graph input or output must be wired like one.
            if (len(entering[key]), bool(leaving[key])) != (1, False) and node.role == OUTPUT:
                node.role = ""
            ports = {*node.results, *(edge.port for edge in leaving[key])}
            if (entering[key] or len(ports) > 1) and node.role in (INPUT, CONSTANT):
                node.role = ""
        for node in sorted(nodes.values(), key=lambda node: bool(node.role)):
            node.name = node.name if node.role else names.unique(node.name)
            self.add_results(node, leaving[node.id])
        cut = _back_edges(entering, leaving)
        if len(nodes) + 2 * len(cut) > MAX_OPS:
            where = self.graph.source.name
            raise GraphscopeError(f"{where}: once its cycles are cut, {op_limit_message()}.")
        ops = {}
        for key, node in nodes.items():
            edges = sorted(entering[key], key=lambda k: (k.position is None, k.position or 0))
            inputs = [self.add_operand(edge, id(edge) in cut) for edge in edges]
            attrs = dict(node.attrs)
            if any(edge.label for edge in edges):
                attrs[EDGE_LABELS] = tuple(edge.label for edge in edges)
            if loops := [nodes[edge.target].kind for edge in leaving[key] if id(edge) in cut]:
                attrs[LOOPS_TO] = tuple(sorted(loops))
            ops[key] = self.add_node(node, inputs, attrs)
            if labels:
                details = (tuple(node.lines), node.cluster, node.caption, tuple(node.merged))
                self.write_fact(ops[key], DotNode(key, *details))
        self.add_islands(ops)
        return self.graph

    def add_results(self, node: SketchOp, leaving: list[SketchEdge]) -> None:
        """Add a value for each of a node's declared results and each port that an edge leaves."""
        results = dict(node.results)
        for port in sorted({edge.port for edge in leaving} - results.keys()):
            results[port] = ("", Type())
        for port, (name, type_) in (results or {"": ("", Type())}).items():
            default = f"{node.name}:{port}" if self.values[node.id] and port else node.name
            if node.role != OUTPUT:
                self.values[node.id][port] = self.write_new_value(name or default, type_).id

    def add_operand(self, edge: SketchEdge, is_cut: bool) -> int:
        """Return the value that an edge carries; a cut edge gets a new Output and Input for it."""
        value = self.values[edge.source][edge.port]
        if not is_cut:
            return value
        source, target = (self.sketch.ops[key].name for key in (edge.source, edge.target))
        original = self.graph.value(value)
        reentry = self.write_new_value(f"↺ {original.name}", original.type).id
        self.write_op(f"{source} ↺ {target}", OUTPUT, OWN_DOMAIN, [value], [], {FAR_END: target})
        self.write_op(f"{source} ↺ {target}", INPUT, OWN_DOMAIN, [], [reentry], {FAR_END: source})
        return reentry

    def add_node(self, node: SketchOp, inputs: list[int], attrs: dict[str, Any]) -> Op:
        """Add a node as an Input, Output or Constant if it has that role, or else as a DOT op."""
        outputs = list(self.values[node.id].values())
        if not node.role:
            return self.write_op(node.name, node.kind, DOT_DOMAIN, inputs, outputs, attrs)
        attrs = {}
        if node.role == CONSTANT:
            known = node.data is not None and Tensor.of(node.data)
            attrs["value"] = known or _missing_tensor(self.graph.value(outputs[0]).type)
        return self.write_op(node.name, node.role, OWN_DOMAIN, inputs, outputs, attrs)

    def add_islands(self, ops: dict[str, Op]) -> None:
        """Group the ops into the sketch's islands, unless those would form a cycle.

        The loops of a control-flow graph form such cycles.
        """
        island_keys = {op.id: self.sketch.ops[key].island for key, op in ops.items() if op.computes}
        if not any(island_keys.values()):
            return
        members: dict[str, list[Op]] = {}
        for op in (op for op in self.graph.ops() if island_keys[op.id]):
            members.setdefault(island_keys[op.id], []).append(op)
        without_islands = self.graph.copy()
        for number, (island_key, inside) in enumerate(members.items(), start=1):
            key, tag = next(self.ids), self.sketch.islands.get(island_key) or None
            island = Island(key, number, tuple(op.id for op in inside))
            self.graph.store.write("island", key, island)
            for op in inside:
                self.write_fact(op, Affinity(self.sketch.written_by or "cluster", tag))
        if _has_island_cycle(self.graph):
            self.graph = without_islands


def _has_island_cycle(graph: Graph) -> bool:
    """Whether the islands form a cycle, counting each op that is in none as its own island."""
    whole = graph.copy()
    for op in (op for op in graph.ops() if graph.fact(op, Affinity) is None):
        whole.store.write("fact", (op.id, Affinity.__name__), fact_fields(Affinity("")))
    try:
        IslandModel(whole).in_execution_order()
    except InvariantError:
        return True
    return False


def _back_edges(entering: _EdgesByNode, leaving: _EdgesByNode) -> set[int]:
    """Return the `id` of each edge that closes a cycle, in a depth-first walk from the entries."""
    starts = sorted(entering, key=lambda key: bool(entering[key]))
    order = postorder({key: [edge.target for edge in leaving[key]] for key in starts})
    edges = (edge for each in leaving.values() for edge in each)
    return {id(edge) for edge in edges if order[edge.target] >= order[edge.source]}


def _missing_tensor(type_: Type) -> Tensor:
    """Return a tensor whose data raises WeightsError, for a constant that the file only names.

    A tensor must have a type, so only the value can say that it is unknown.
    """

    def load() -> Array:
        raise WeightsError("a DOT file holds no weights.")

    return Tensor(type_.dtype or "uint8", static_shape(type_.shape) or (), load)
