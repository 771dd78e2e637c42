"""A sketch as a Graph. A Graph has no cycles, so an edge that closes one is cut in two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphscope.base.errors import GraphscopeError, InvariantError, WeightsError
from graphscope.base.limits import MAX_OPS, too_many_ops
from graphscope.formats.builder import GraphBuilder
from graphscope.formats.dot.sketch import Item, Link, Sketch
from graphscope.formats.postorder import postorder
from graphscope.ir.facts import Affinity, fact_fields
from graphscope.ir.graph import Graph, Source
from graphscope.ir.islands import IslandModel
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Body, Island, Model, Op
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, static_shape
from graphscope.ops.dialects import DOT_DOMAIN, EDGE_LABELS, LOOPS_TO

FAR_END = "far_end"  # on the Output and the Input that a cut edge ends in: the other op's name


@dataclass(frozen=True)
class DotNode:
    """The node that an op was read from."""

    id: str
    label: tuple[str, ...]
    cluster: str = ""
    caption: str = ""  # what its box shows in place of the name
    merged: tuple[tuple[str, str], ...] = ()  # the other nodes that it stands for: id and role


def build_graph(sketch: Sketch, title: str, source: Source, *, labels: bool) -> Graph:
    return _Builder(sketch, title, source).build(labels)


class _Builder(GraphBuilder):
    def __init__(self, sketch: Sketch, title: str, source: Source) -> None:
        super().__init__(source)
        self.sketch = sketch
        self.values: dict[str, dict[str, int]] = {key: {} for key in sketch.items}
        props = [("title", title), ("tool", sketch.tool), *(("note", n) for n in sketch.notes)]
        model = Model(((DOT_DOMAIN, 1),), 10, tuple(prop for prop in props if prop[1]))
        self.graph.store.write("body", ROOT, Body(ROOT, source.name))
        self.graph.store.write("model", ROOT, model)

    def build(self, labels: bool) -> Graph:
        items, names = self.sketch.items, Namer()
        entering: dict[str, list[Link]] = {key: [] for key in items}
        leaving: dict[str, list[Link]] = {key: [] for key in items}
        for link in self.sketch.links:
            entering[link.target].append(link)
            leaving[link.source].append(link)
        for key, item in items.items():
            # What a dialect takes for an end of the graph must be wired like one.
            if (len(entering[key]), bool(leaving[key])) != (1, False) and item.role == OUTPUT:
                item.role = ""
            ports = {*item.results, *(link.port for link in leaving[key])}
            if (entering[key] or len(ports) > 1) and item.role in (INPUT, CONSTANT):
                item.role = ""
        for item in sorted(items.values(), key=lambda item: bool(item.role)):
            item.name = item.name if item.role else names.unique(item.name)
            self.add_results(item, leaving[item.id])
        cut = _back_edges(entering, leaving)
        if len(items) + 2 * len(cut) > MAX_OPS:
            where = self.graph.source.name
            raise GraphscopeError(
                f"{where}: with an input and an output for each cycle, {too_many_ops()}."
            )
        ops = {}
        for key, item in items.items():
            links = sorted(entering[key], key=lambda k: (k.position is None, k.position or 0))
            inputs = [self.operand(link, id(link) in cut) for link in links]
            attrs = dict(item.attrs)
            if any(link.label for link in links):
                attrs[EDGE_LABELS] = tuple(link.label for link in links)
            if loops := [items[link.target].kind for link in leaving[key] if id(link) in cut]:
                attrs[LOOPS_TO] = tuple(sorted(loops))
            ops[key] = self.add_item(item, inputs, attrs)
            if labels:
                told = (tuple(item.lines), item.cluster, item.caption, tuple(item.merged))
                self.write_fact(ops[key], DotNode(key, *told))
        self.add_islands(ops)
        return self.graph

    def add_results(self, item: Item, leaving: list[Link]) -> None:
        results = dict(item.results)
        for port in sorted({link.port for link in leaving} - results.keys()):
            results[port] = ("", Type())
        for port, (name, type_) in (results or {"": ("", Type())}).items():
            default = f"{item.name}:{port}" if self.values[item.id] and port else item.name
            if item.role != OUTPUT:
                self.values[item.id][port] = self.write_new_value(name or default, type_).id

    def operand(self, link: Link, is_cut: bool) -> int:
        value = self.values[link.source][link.port]
        if not is_cut:
            return value
        source, target = (self.sketch.items[key].name for key in (link.source, link.target))
        original = self.graph.value(value)
        again = self.write_new_value(f"↺ {original.name}", original.type).id
        self.write_op(f"{source} ↺ {target}", OUTPUT, OWN_DOMAIN, [value], [], {FAR_END: target})
        self.write_op(f"{source} ↺ {target}", INPUT, OWN_DOMAIN, [], [again], {FAR_END: source})
        return again

    def add_item(self, item: Item, inputs: list[int], attrs: dict[str, Any]) -> Op:
        outputs = list(self.values[item.id].values())
        if not item.role:
            return self.write_op(item.name, item.kind, DOT_DOMAIN, inputs, outputs, attrs)
        attrs = {}
        if item.role == CONSTANT:
            known = item.data is not None and Tensor.of(item.data)
            attrs["value"] = known or _absent(self.graph.value(outputs[0]).type)
        return self.write_op(item.name, item.role, OWN_DOMAIN, inputs, outputs, attrs)

    def add_islands(self, ops: dict[str, Op]) -> None:
        """Unless they form a cycle, as the loops of a control-flow graph do."""
        homes = {op.id: self.sketch.items[key].island for key, op in ops.items() if op.computes}
        if not any(homes.values()):
            return
        members: dict[str, list[Op]] = {}
        for op in (op for op in self.graph.ops() if homes[op.id]):
            members.setdefault(homes[op.id], []).append(op)
        plain = self.graph.copy()
        for number, (home, inside) in enumerate(members.items(), start=1):
            key, tag = next(self.ids), self.sketch.islands.get(home) or None
            island = Island(key, number, tuple(op.id for op in inside))
            self.graph.store.write("island", key, island)
            for op in inside:
                self.write_fact(op, Affinity(self.sketch.tool or "cluster", tag))
        if _has_island_cycle(self.graph):
            self.graph = plain


def _has_island_cycle(graph: Graph) -> bool:
    """Counting each op that is in no island as one."""
    whole = graph.copy()
    for op in (op for op in graph.ops() if graph.fact(op, Affinity) is None):
        whole.store.write("fact", (op.id, Affinity.__name__), fact_fields(Affinity("")))
    try:
        IslandModel(whole).in_execution_order()
    except InvariantError:
        return True
    return False


def _back_edges(entering: dict[str, list[Link]], leaving: dict[str, list[Link]]) -> set[int]:
    """The `id` of each link that a depth-first walk finds going up. It starts at the entries."""
    starts = sorted(entering, key=lambda key: bool(entering[key]))
    order = postorder({key: [link.target for link in leaving[key]] for key in starts})
    links = (link for each in leaving.values() for link in each)
    return {id(link) for link in links if order[link.target] >= order[link.source]}


def _absent(type_: Type) -> Tensor:
    """A tensor must have a type, so only the value can say that it is unknown."""

    def load() -> Array:
        raise WeightsError("a DOT file holds no weights.")

    return Tensor(type_.dtype or "uint8", static_shape(type_.shape) or (), load)
