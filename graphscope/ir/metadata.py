"""A model's descriptive metadata: doc strings, properties and denotations.

It is carried from the file to an export. A trace never stores it, as it often holds source code and
absolute paths.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

StringPairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Metadata:
    """The descriptive fields of one ONNX message. Each kind of message has only some of them."""

    doc_string: str = ""
    props: StringPairs = ()
    attribute_docs: StringPairs = ()  # of a node
    denotation: str = ""  # of a value's type
    dim_denotations: tuple[str, ...] = ()
    # Of a value: each parameter's role, its tensor's name, and the Tensor if it is an initializer.
    quantization: tuple[tuple[str, str, Any], ...] = ()
    domain: str = ""  # of a model
    model_version: int = 0


def merge_metadata(sources: Iterable[Metadata | None]) -> Metadata | None:
    """Combine doc strings and properties. Where sources disagree, the first one wins."""
    present = [source for source in sources if source is not None]
    if len(present) < 2:
        return next(iter(present), None)
    props: dict[str, str] = {}
    for key, value in (pair for source in present for pair in source.props):
        props.setdefault(key, value)
    doc_string = next(filter(None, (source.doc_string for source in present)), "")
    return Metadata(doc_string, tuple(props.items()), present[0].attribute_docs)
