"""The steps of decomposing a graph, and of the passes that rewrite it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from graphscope.external.inductor.events import Decomposed, Node, Rewritten
from graphscope.external.inductor.fx_editor import FxEditor
from graphscope.ir.names import short_kind
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Op
from graphscope.ir.steps import Step


def decomposition_steps(
    editor: FxEditor, event: Decomposed, inputs: Sequence[str]
) -> Iterator[Step]:
    """Replace each of Dynamo's nodes by the ATen nodes that were traced from it.

    `inputs` names the inputs of Dynamo's graph, in order. The steps are yet to be numbered.
    """
    old, editor.names = editor.names, {}
    pending = {op.name: op for op in sorted(editor.graph.ops(ROOT), key=lambda op: op.id)}
    places = {str(index): old[name] for index, name in enumerate(inputs)}
    for node in event.nodes:
        if node.kind in (INPUT, CONSTANT) and node.traced_from in places:
            editor.names[node.name] = places[node.traced_from]
        elif node.kind == OUTPUT and node.name in old:
            editor.names[node.name] = old[node.name]
    nodes = {node.name: node for node in event.nodes}

    def put(node: Node, rank: int | None) -> Op:
        for name, _ in node.operands:  # a constant or a gradient comes with its first reader
            if name not in editor.names:
                editor.put(nodes[name])
        return editor.put(node, rank)

    def drop(name: str) -> Step:
        op = editor.graph.op(pending.pop(name).id)
        editor.remove(op, op.inputs[:1])
        return Step(0, f"drop {short_kind(op.kind)}", "applied", (op.id,), editor.take_changes())

    computing = (node for node in event.nodes if node.kind not in (INPUT, CONSTANT, OUTPUT))
    for name, group in groupby(computing, lambda node: node.traced_from):
        if name not in pending:
            made = [put(node, None) for node in group]
            title = (
                "write back"
                if all(short_kind(op.kind) == "copy_" for op in made)
                else "backward"
                if not name
                else "trace"
            )
            yield Step(0, title, "applied", (), editor.take_changes())
            continue
        while (first := next(iter(pending))) != name:
            yield drop(first)
        source = pending.pop(name)
        made = [put(node, source.rank) for node in group]
        ends = [op for op in made if not any(map(editor.graph.is_used, op.outputs))]
        results = [value for op in ends for value in op.outputs]
        editor.remove(source, results if len(results) == len(source.outputs) else made[-1].outputs)
        veto = f"decomp:{kind}" if (kind := event.decompositions.get(name)) else None
        yield Step(
            0, short_kind(source.kind), "applied", (source.id,), editor.take_changes(), veto=veto
        )
    for name in list(pending):
        yield drop(name)
    for node in event.nodes:
        if node.name not in editor.names or node.kind == OUTPUT:
            put(node, None)
    for op in editor.graph.outputs():
        if op.id not in editor.names.values():
            editor.remove(op)
    if changes := tuple(each for each in editor.take_changes() if each.before != each.after):
        yield Step(0, "outputs", "applied", (), changes)


def rewrite_step(
    editor: FxEditor, name: str, nodes: Sequence[Node], removed: Sequence[str]
) -> Step:
    """Add or change these nodes and remove those, in one step that is yet to be numbered."""
    gone = [editor.op(each) for each in removed]
    changed = editor.ids_of(node.name for node in nodes)
    # Readers that are only rewired are not what the step is about, unless it has nothing else.
    about = tuple(op.id for op in gone if op.computes) or changed
    rank = min((editor.graph.op(key).rank for key in about), default=None)
    for node in nodes:
        editor.put(node, rank)
    for each, op in zip(removed, gone, strict=True):
        editor.remove(op)
        del editor.names[each]
    return Step(0, name, "applied", about, editor.take_changes())


def regions(editor: FxEditor, event: Rewritten) -> list[tuple[list[Node], list[str]]]:
    """Split a pass's changes into those that touch each other, before or after it."""
    import networkx

    names = [*(node.name for node in event.nodes), *event.removed]
    touching = networkx.empty_graph(names)
    by_id = {editor.names[name]: name for name in names if name in editor.names}
    for key, name in by_id.items():
        producers = editor.graph.producers(editor.graph.op(key))
        touching.add_edges_from((name, by_id[op.id]) for op in producers if op.id in by_id)
    for node in event.nodes:
        touching.add_edges_from((node.name, name) for name, _ in node.operands if name in touching)
    parts = list(networkx.connected_components(touching))
    part_of = {name: n for n, part in enumerate(parts) for name in part}
    found: list[tuple[list[Node], list[str]]] = [([], []) for _ in parts]
    for node in event.nodes:
        found[part_of[node.name]][0].append(node)
    for name in event.removed:
        found[part_of[name]][1].append(name)
    return found
