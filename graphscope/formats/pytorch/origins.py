"""Turns the modules and the traceback that torch notes on a node into a SourceModule."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PureWindowsPath

from graphscope.ir.facts import SourceModule

Frames = Sequence[tuple[str, str]]  # the file and line of each, outermost first

MAX_NOTE_CHARACTERS = 1 << 16  # real notes have about a thousand
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # on ops that compute symbolic sizes
_FRAME = re.compile(r'(?m)^[ \t]*+File "([^"\r\n]{1,1000}+)", line ([0-9]{1,9})\b')
# Code that models call, in which a line tells the user nothing about their model.
_LIBRARY = re.compile(r"(torch|kernels)/|transformers/(?!models/)|<")


def source_module(
    names: Sequence[str], classes: Sequence[str], frames: Frames
) -> SourceModule | None:
    """The origin of a node in modules with these paths and classes, outermost first; or None."""
    scopes, (_, file, line) = _scopes(names, classes), model_frame(frames, classes)
    return SourceModule(scopes, file, line) if scopes or file else None


def parse_frames(text: str) -> Frames | None:
    """The frames of a traceback's text; None if it is not one."""
    frames = _FRAME.findall(text) if len(text) <= MAX_NOTE_CHARACTERS else []
    return frames if frames or not text.strip() else None


def _scopes(names: Sequence[str], classes: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Pair each module's name within its parent with its class."""
    if _NO_MODULE in names:
        return ()
    scopes, outer = list[tuple[str, str]](), ""
    for name, qualified_class in zip(names, classes, strict=False):
        if outer and not name.startswith(f"{outer}."):  # a module called from outside its parent
            scopes, outer = scopes[:1], ""
        if name and not scopes:
            scopes.append(("", ""))
        if name or not scopes:
            inner = name.removeprefix(f"{outer}.") if outer else name
            scopes.append((inner, qualified_class.rpartition(".")[2]))
        outer = name
    return tuple(scopes)


def model_frame(frames: Frames, classes: Sequence[str]) -> tuple[str, str, int]:
    """The innermost frame in the model's own code: its whole path, short path and line."""
    files = tuple(each.rpartition(".")[0].replace(".", "/") + ".py" for each in classes)
    located = ((path, short_path(path, files), int(line)) for path, line in reversed(frames))
    fallback = ("", "", 0)
    for frame in located:
        if not _LIBRARY.match(frame[1]):
            return frame
        fallback = frame  # a model that is all library code shows its outermost call
    return fallback


@lru_cache(maxsize=1024)
def short_path(path: str, class_files: tuple[str, ...] = ()) -> str:
    """A file's path from its top package, or else its bare name. It names no user's folder."""
    parsed = PureWindowsPath(path)  # which takes either kind of slash
    text = parsed.as_posix()
    if len(parts := re.split(r"(?:^|/)(?:site|dist)-packages/", text)) > 1:
        return parts[-1]
    if not parsed.anchor and ".." not in parsed.parts and not text.startswith("~"):
        return text
    return next((file for file in class_files if text.endswith(f"/{file}")), parsed.name)
