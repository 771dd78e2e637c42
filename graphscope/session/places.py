"""Finding modules, source lines, islands and tensors by name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from graphscope.base.wording import plural
from graphscope.draw.modules.cards import Subject
from graphscope.draw.scene.frame import Frame
from graphscope.ir.types import format_type


class Place(NamedTuple):
    """Something that a search found, and the op or module that shows it."""

    kind: str
    name: str
    note: str
    subject: Subject


def find_islands(frame: Frame, text: str) -> Iterator[Place]:
    """Yield the frame's island that has this label, such as `I109`."""
    if re.fullmatch(r"[Ii][0-9]{1,9}", text := text.strip()):
        for island in frame.model.islands.values():
            if island.number == int(text[1:]):
                note = f"island, {plural(len(island.ops), 'op')} on {island.backend}"
                yield Place("island", island.label, note, island.ops[0].id)


def find_modules(frame: Frame, text: str) -> Iterator[Place]:
    """Yield the modules whose path or class has each word, first those whose path ends in it."""
    words = text.casefold().replace("/", ".").strip(".").split()
    modules = [m for m in frame.modules.by_path.values() if m.parent and words]
    found = [m for m in modules if all(w in f"{m.path} {m.module_class}".casefold() for w in words)]
    for module in sorted(found, key=lambda each: not each.path.casefold().endswith(words[-1])):
        yield Place("module", module.path, f"module {module.module_class}".strip(), module)


def find_lines(frame: Frame, text: str) -> Iterator[Place]:
    """Yield the first op of each source line that has this text, such as `modeling_bert.py:19`."""
    seen = set()
    for op in frame.graph.ops() if ".py" in text else ():
        source = frame.modules.origin(op.id).source
        if source and source not in seen and text.strip() in str(source):
            seen.add(source)
            yield Place("line", str(source), f"source line of {op.kind}", op.id)


def find_tensors(frame: Frame, text: str) -> Iterator[Place]:
    """Yield the frame's values whose name has each word, with the op that writes or reads each."""
    graph, words = frame.graph, text.casefold().split()
    for value in graph.store.values.values() if words else ():
        if all(word in value.name.casefold() for word in words):
            op = graph.producer(value)
            shown = next(iter(graph.readers(value)), op) if graph.constant(value) else op
            yield Place("tensor", value.name, f"tensor {format_type(value.type)}", shown.id)
