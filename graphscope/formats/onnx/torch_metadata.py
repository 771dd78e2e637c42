"""Reads the module and the source line that `torch.onnx.export(dynamo=True)` notes on each node.

The notes are Python's `repr` of lists, and a traceback. They are matched, and never evaluated.
"""

from __future__ import annotations

import re

from graphscope.formats.pytorch.origins import (
    MAX_NOTE_CHARACTERS,
    model_frame,
    parse_frames,
    source_module,
)
from graphscope.ir.facts import SourceModule
from graphscope.ir.metadata import Metadata

_NAMES, _CLASSES = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.class_hierarchy"
_TRACEBACK = "pkg.torch.onnx.stack_trace"
_MAX_ENTRIES, _MAX_NAME = 64, 1000

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_LIST = re.compile(rf"\s*+\[\s*+(?:{_STRING}\s*+(?:,\s*+|(?=\])))*+\]\s*+")


class MalformedMetadata(ValueError):
    """A note cannot be read. The message is its key, and `rest` is what the other notes say."""

    def __init__(self, key: str, rest: SourceModule | None) -> None:
        super().__init__(key)
        self.rest = rest


def read_source_module(metadata: Metadata | None) -> SourceModule | None:
    """Return the module and line in a node's metadata, or None if it has neither.

    Raises MalformedMetadata if a note is malformed or huge.
    """
    notes = dict(metadata.props) if metadata else {}
    if _NAMES not in notes and _TRACEBACK not in notes:
        return None
    names, classes = (_parse_list(notes.get(key, "[]")) for key in (_NAMES, _CLASSES))
    frames = parse_frames(notes.get(_TRACEBACK, ""))
    parsed = {_NAMES: names, _CLASSES: classes, _TRACEBACK: frames}
    if not names or not classes or len(classes) != len(names):
        classes = ("",) * len(names or ())
    found = source_module((names or ())[:-1], classes, frames or ())  # the last is the op itself
    if bad := next((key for key, value in parsed.items() if value is None), None):
        raise MalformedMetadata(bad, found)
    return found


def exported_path(metadata: Metadata | None) -> str:
    """The whole path that a node's source file had on the exporting machine; empty if unknown."""
    notes = dict(metadata.props) if metadata else {}
    classes = _parse_list(notes.get(_CLASSES, "[]")) or ()
    return model_frame(parse_frames(notes.get(_TRACEBACK, "")) or (), classes)[0]


def _parse_list(text: str) -> tuple[str, ...] | None:
    """Parse the `repr` of a list of strings, or return None."""
    if len(text) > MAX_NOTE_CHARACTERS or not _LIST.fullmatch(text):
        return None
    items = tuple(item[1:-1] for item in re.findall(_STRING, text))
    is_modest = len(items) <= _MAX_ENTRIES and all(len(item) <= _MAX_NAME for item in items)
    return items if is_modest else None
