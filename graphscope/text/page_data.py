"""A page's blocks as JSON data, so that one process can write a page and another lay it out."""

from __future__ import annotations

from typing import Any

from graphscope.text.page import Field, Figure, Heading, Linked, Paragraph, Row, Table
from graphscope.text.spans import Span

_TYPES: dict[str, Any] = {
    each.__name__: each for each in (Span, Heading, Paragraph, Field, Row, Table, Figure, Linked)
}
_TYPE_KEY = "$type"


def to_data(item: Any) -> Any:
    """Convert blocks, or any part of one, to lists and dicts."""
    if type(item).__name__ in _TYPES:
        return {_TYPE_KEY: type(item).__name__, "fields": [to_data(field) for field in item]}
    return [to_data(each) for each in item] if isinstance(item, list | tuple | range) else item


def from_data(fields: dict[str, Any]) -> Any:
    """Turn a dict of `to_data` back into its block or span. This is for json's `object_hook`."""
    return _TYPES[fields[_TYPE_KEY]](*fields["fields"]) if _TYPE_KEY in fields else fields
