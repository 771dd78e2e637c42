"""Recognizes the DOT dumps of OpenCV G-API.

Ops and data are both nodes there, and the island model is drawn beside them.
"""

from __future__ import annotations

import re

from graphscope.formats.dot.document import DotDocument
from graphscope.formats.dot.labels import without_addresses
from graphscope.formats.dot.sketch import Sketch, SketchEdge, SketchOp, parse_type
from graphscope.ir.records import INPUT, OUTPUT
from graphscope.ir.types import Type

_DATA = re.compile(r"G(?:Mat|Scalar|Array|Opaque|Frame)P?_(\d{1,9})")
_MAT = re.compile(r"(\d+)([USF])C(\d+)(p?) (\d+)x(\d+)")
_PORT = re.compile(r"(?:in|out)_port: (\d{1,9})")


def refine_gapi(document: DotDocument, sketch: Sketch) -> bool:
    """If this is a G-API dump, turn its data nodes into values and its clusters into islands."""
    nodes = sketch.ops
    data = {key: node for key, node in nodes.items() if _DATA.fullmatch(key)}
    wires = [(edge, int(port[1])) for edge in sketch.edges if (port := _PORT.match(edge.label))]
    others = [edge for edge in sketch.edges if not _PORT.match(edge.label)]
    if not wires or any((edge.source in data) == (edge.target in data) for edge, _ in wires):
        return False
    if any("slot:" not in edge.source + edge.target for edge in others):
        return False
    sketch.written_by, sketch.edges = "G-API", []
    producers: dict[str, SketchOp] = {}
    for edge, _ in sorted(wires, key=lambda wire: wire[1]):
        if edge.target in data:
            producers[edge.target] = op = nodes[edge.source]
            op.results[edge.target] = (edge.target, _parse_mat_type(data[edge.target]))
            op.merged.append((edge.target, "value"))
    for key in data.keys() - producers.keys():
        producers[key], data[key].role = data[key], INPUT
        data[key].results[key] = (key, _parse_mat_type(data[key]))
    for edge, position in (wire for wire in wires if wire[0].source in data):
        producer = producers[edge.source]
        sketch.edges.append(SketchEdge(producer.id, edge.target, edge.source, position))
    ops = {key: nodes[key] for edge, _ in wires for key in (edge.source, edge.target)}
    ops = {key: node for key, node in ops.items() if key not in data}
    for op in ops.values():
        kernel = without_addresses(op.id)
        op.relabel(kernel.rpartition(".")[2], kernel, [])
        op.attrs["kernel"], op.caption = kernel, ", ".join(op.results)
    # By the names of the data, since the order of the lines follows the addresses.
    kept = [*ops.values(), *(node for node in data.values() if node.role)]
    sketch.ops = {node.id: node for node in sorted(kept, key=lambda node: list(node.results))}
    _add_outputs(sketch, producers, others)
    _fold_island_model(document, sketch, [key for key in nodes if key not in data], producers)
    return True


def _add_outputs(sketch: Sketch, producers: dict[str, SketchOp], others: list[SketchEdge]) -> None:
    """Add a graph output for each value with no consumer, or with a slot that no island reads.

    `others` are the edges of the island model.
    """
    consumed = {edge.port for edge in sketch.edges}
    unread_slots = {edge.target for edge in others} - {edge.source for edge in others}
    for name in sorted(producers):
        if not producers[name].role and (name not in consumed or f"slot:{name}" in unread_slots):
            producers[name].merged.remove((name, "value"))
            sketch.ops[name] = SketchOp(name, OUTPUT, name, [], role=OUTPUT)
            sketch.edges.append(SketchEdge(producers[name].id, name, name))


def _fold_island_model(
    document: DotDocument, sketch: Sketch, keys: list[str], producers: dict[str, SketchOp]
) -> None:
    """Name the islands, and note each slot or island node on an op instead of drawing it.

    We derive slots and islands from the ops.
    """
    names = {str(n): each.id[len("cluster ") :] for n, each in enumerate(document.clusters)}
    sketch.islands = {n: "" if name.startswith("island_#") else name for n, name in names.items()}
    hosts = {names[node.island]: node for node in sketch.ops.values() if node.island}
    hosts |= {f"slot:{name}": producer for name, producer in producers.items()}
    for node in sketch.ops.values():
        node.cluster = names.get(node.island, "")
    for key in (key for key in keys if key not in sketch.ops):
        host = hosts.get(key) or next(iter(sketch.ops.values()))
        host.merged.append((key, "slot" if key.startswith("slot:") else "island"))


def _parse_mat_type(node: SketchOp) -> Type:
    """Parse the type of a GMat from the last line of its label, such as `8UC3 640x480`."""
    found = _MAT.fullmatch(node.lines[-1] if node.lines else "")
    if not found:
        return Type()
    bits, family, channels, planar, width, height = found.groups()
    dims = (channels, height, width) if planar else (height, width, channels)
    return parse_type(family.lower() + bits, ",".join(dims))
