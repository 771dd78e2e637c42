"""OpenCV G-API: ops and data are both nodes, and the island model is drawn beside them."""

from __future__ import annotations

import re

from graphscope.formats.dot.document import Document
from graphscope.formats.dot.labels import without_addresses
from graphscope.formats.dot.sketch import Item, Link, Sketch, type_of
from graphscope.ir.records import INPUT, OUTPUT
from graphscope.ir.types import Type

_DATA = re.compile(r"G(?:Mat|Scalar|Array|Opaque|Frame)P?_(\d{1,9})")
_MAT = re.compile(r"(\d+)([USF])C(\d+)(p?) (\d+)x(\d+)")
_PORT = re.compile(r"(?:in|out)_port: (\d{1,9})")


def read_gapi(document: Document, sketch: Sketch) -> bool:
    items = sketch.items
    data = {key: item for key, item in items.items() if _DATA.fullmatch(key)}
    wires = [(link, int(port[1])) for link in sketch.links if (port := _PORT.match(link.label))]
    others = [link for link in sketch.links if not _PORT.match(link.label)]
    if not wires or any((link.source in data) == (link.target in data) for link, _ in wires):
        return False
    if any("slot:" not in link.source + link.target for link in others):
        return False
    sketch.tool, sketch.links = "G-API", []
    writers: dict[str, Item] = {}
    for link, _ in sorted(wires, key=lambda wire: wire[1]):
        if link.target in data:
            writers[link.target] = op = items[link.source]
            op.results[link.target] = (link.target, _type(data[link.target]))
            op.merged.append((link.target, "value"))
    for key in data.keys() - writers.keys():
        writers[key], data[key].role = data[key], INPUT
        data[key].results[key] = (key, _type(data[key]))
    for link, position in (wire for wire in wires if wire[0].source in data):
        sketch.links.append(Link(writers[link.source].id, link.target, link.source, position))
    ops = {key: items[key] for link, _ in wires for key in (link.source, link.target)}
    ops = {key: item for key, item in ops.items() if key not in data}
    for op in ops.values():
        kernel = without_addresses(op.id)
        op.restate(kernel.rpartition(".")[2], kernel, [])
        op.attrs["kernel"], op.caption = kernel, ", ".join(op.results)
    # By the names of the data, since the order of the lines follows the addresses.
    kept = [*ops.values(), *(item for item in data.values() if item.role)]
    sketch.items = {item.id: item for item in sorted(kept, key=lambda item: list(item.results))}
    _add_outputs(sketch, writers, others)
    _fold_island_model(document, sketch, [key for key in items if key not in data], writers)
    return True


def _add_outputs(sketch: Sketch, writers: dict[str, Item], model: list[Link]) -> None:
    """What nothing reads; and what has a slot, though no other island reads it."""
    read = {link.port for link in sketch.links}
    unread_slots = {link.target for link in model} - {link.source for link in model}
    for name in sorted(writers):
        if not writers[name].role and (name not in read or f"slot:{name}" in unread_slots):
            writers[name].merged.remove((name, "value"))
            sketch.items[name] = Item(name, OUTPUT, name, [], role=OUTPUT)
            sketch.links.append(Link(writers[name].id, name, name))


def _fold_island_model(
    document: Document, sketch: Sketch, keys: list[str], writers: dict[str, Item]
) -> None:
    """We derive slots and islands from the ops, so their nodes are only noted."""
    names = {str(n): each.id[len("cluster ") :] for n, each in enumerate(document.clusters)}
    sketch.islands = {n: "" if name.startswith("island_#") else name for n, name in names.items()}
    hosts = {names[item.island]: item for item in sketch.items.values() if item.island}
    hosts |= {f"slot:{name}": writer for name, writer in writers.items()}
    for item in sketch.items.values():
        item.cluster = names.get(item.island, "")
    for key in (key for key in keys if key not in sketch.items):
        host = hosts.get(key) or next(iter(sketch.items.values()))
        host.merged.append((key, "slot" if key.startswith("slot:") else "island"))


def _type(item: Item) -> Type:
    found = _MAT.fullmatch(item.lines[-1] if item.lines else "")
    if not found:
        return Type()
    bits, family, channels, planar, width, height = found.groups()
    dims = (channels, height, width) if planar else (height, width, channels)
    return type_of(family.lower() + bits, ",".join(dims))
