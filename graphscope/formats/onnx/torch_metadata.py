"""Reads the module and the source line that `torch.onnx.export(dynamo=True)` notes on each node.

The notes are Python's `repr` of lists, and a traceback. They are matched, and never evaluated.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PureWindowsPath

from graphscope.ir.facts import SourceModule
from graphscope.ir.metadata import Metadata

_NAMES, _CLASSES = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.class_hierarchy"
_TRACEBACK = "pkg.torch.onnx.stack_trace"
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # on ops that compute symbolic sizes
_MAX_CHARACTERS = 1 << 16  # of one note; real ones have about a thousand
_MAX_ENTRIES, _MAX_NAME = 64, 1000

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_LIST = re.compile(rf"\s*+\[\s*+(?:{_STRING}\s*+(?:,\s*+|(?=\])))*+\]\s*+")
_FRAME = re.compile(r'(?m)^[ \t]*+File "([^"\r\n]{1,1000}+)", line ([0-9]{1,9})\b')
# Code that models call, in which a line tells the user nothing about their model.
_LIBRARY = re.compile(r"(torch|kernels)/|transformers/(?!models/)|<")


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
    frames = _frames(notes.get(_TRACEBACK, ""))
    parsed = {_NAMES: names, _CLASSES: classes, _TRACEBACK: frames}
    if not names or not classes or len(classes) != len(names):
        classes = ("",) * len(names or ())
    scopes = _scopes(names or (), classes)
    _, file, line = _model_frame(frames or (), classes)
    found = SourceModule(scopes, file, line) if scopes or file else None
    if bad := next((key for key, value in parsed.items() if value is None), None):
        raise MalformedMetadata(bad, found)
    return found


def exported_path(metadata: Metadata | None) -> str:
    """The whole path that a node's source file had on the exporting machine; empty if unknown."""
    notes = dict(metadata.props) if metadata else {}
    classes = _parse_list(notes.get(_CLASSES, "[]")) or ()
    return _model_frame(_frames(notes.get(_TRACEBACK, "")) or (), classes)[0]


def _parse_list(text: str) -> tuple[str, ...] | None:
    """Parse the `repr` of a list of strings, or return None."""
    if len(text) > _MAX_CHARACTERS or not _LIST.fullmatch(text):
        return None
    items = tuple(item[1:-1] for item in re.findall(_STRING, text))
    is_modest = len(items) <= _MAX_ENTRIES and all(len(item) <= _MAX_NAME for item in items)
    return items if is_modest else None


def _frames(text: str) -> list[tuple[str, str]] | None:
    """The file and line of each frame of a traceback, outermost first; None if it is not one."""
    frames = _FRAME.findall(text) if len(text) <= _MAX_CHARACTERS else []
    return frames if frames or not text.strip() else None


def _scopes(names: Sequence[str], classes: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Pair each module's name within its parent with its class. The last entry is the op itself."""
    if _NO_MODULE in names:
        return ()
    scopes, outer = list[tuple[str, str]](), ""
    for name, qualified_class in zip(names[:-1], classes, strict=False):
        if outer and not name.startswith(f"{outer}."):  # a module called from outside its parent
            scopes, outer = scopes[:1], ""
        if name and not scopes:
            scopes.append(("", ""))
        if name or not scopes:
            inner = name.removeprefix(f"{outer}.") if outer else name
            scopes.append((inner, qualified_class.rpartition(".")[2]))
        outer = name
    return tuple(scopes)


def _model_frame(frames: Sequence[tuple[str, str]], classes: Sequence[str]) -> tuple[str, str, int]:
    """The innermost frame in the model's own code: its whole path, short path and line."""
    files = tuple(each.rpartition(".")[0].replace(".", "/") + ".py" for each in classes)
    located = ((path, _short_path(path, files), int(line)) for path, line in reversed(frames))
    fallback = ("", "", 0)
    for frame in located:
        if not _LIBRARY.match(frame[1]):
            return frame
        fallback = frame  # a model that is all library code shows its outermost call
    return fallback


@lru_cache(maxsize=1024)
def _short_path(path: str, class_files: tuple[str, ...]) -> str:
    """A file's path from its top package, or else its bare name. It names no user's folder."""
    parsed = PureWindowsPath(path)  # which takes either kind of slash
    text = parsed.as_posix()
    if len(parts := re.split(r"(?:^|/)(?:site|dist)-packages/", text)) > 1:
        return parts[-1]
    if not parsed.anchor and ".." not in parsed.parts and not text.startswith("~"):
        return text
    return next((file for file in class_files if text.endswith(f"/{file}")), parsed.name)
