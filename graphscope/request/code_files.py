"""Finds, watches and opens the files that a request reads: its plugins, profiles and sources."""

from __future__ import annotations

import linecache
import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from graphscope.ir.steps import CodeLocation
from graphscope.request.inputs.matching import possible_input_files
from graphscope.request.sources import Request
from graphscope_samples import PLUGINS

_PACKAGE = Path(__file__).parent.parent


def files_read(request: Request, inputs: Sequence[str], against: str | None = None) -> list[Path]:
    """The files that a command names as its sources, which its output must not overwrite."""
    named = (request.source, request.weights, request.provider_log, against)
    paths = (Path(each) for each in named if each)
    return [*paths, *possible_input_files(inputs), *plugin_and_profile_files(request)]


def plugin_and_profile_files(request: Request) -> list[Path]:
    """The files of a request's plugins and device profiles."""
    specs = (*request.options.plugins, *request.options.backends)
    names = [os.fspath(spec) for spec in specs if isinstance(spec, str | os.PathLike)]
    paths = (
        PLUGINS.get(n.removeprefix("sample:"), Path(n)) if ":" in n else Path(n) for n in names
    )
    return [path for path in paths if os.path.isfile(path)]


def find_source_file(request: Request, place: CodeLocation) -> Path | None:
    """Find the file that a step's source names, among our own and the plugins'.

    A trace holds no folders, and may be a stranger's, so no other file counts.
    """
    if place.file.startswith("graphscope/"):
        path = (_PACKAGE.parent / place.file).resolve()
        return path if path.is_relative_to(_PACKAGE.resolve()) and path.is_file() else None
    plugins = [path for path in plugin_and_profile_files(request) if path.suffix == ".py"]
    near = [*plugins, *(path.parent / Path(place.file).name for path in plugins)]
    return next((path for path in near if path.name == place.file and path.is_file()), None)


def find_model_source(request: Request, file: str) -> Path | None:
    """Find one of a model's Python files: here, beside the model, or in an installed package."""
    beside = os.path.dirname(request.source)
    folders = (beside, ".", *sys.path) if request.is_script else (".", beside, *sys.path)
    paths = (Path(folder, file) for folder in folders if file.endswith(".py"))
    return next((path for path in paths if os.path.isfile(path)), None)


def source_line_text(request: Request, file: str, line: int) -> str:
    """The text of a line of a script that was just run, or of a file that it uses; else ""."""
    path = find_model_source(request, file) if request.is_script else None
    return linecache.getline(str(path), line).strip() if path else ""


def editor_command(path: Path, line: int) -> list[str]:
    """The command that opens $EDITOR at a line. Raises ValueError if its quotes do not match."""
    words = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL") or "") or ["vi"]
    name, file = Path(words[0]).name, str(path.absolute())
    if name in ("code", "codium"):
        return [*words, "--goto", f"{file}:{line}"]
    return (
        [*words, f"{file}:{line}"] if name in ("subl", "hx", "zed") else [*words, f"+{line}", file]
    )


class FileWatcher:
    """Notices when one of some files is saved."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stamps = {path: _stamp(path) for path in paths}

    def add(self, path: Path) -> None:
        """Watch one more file."""
        self._stamps.setdefault(path, _stamp(path))

    def saved(self) -> Path | None:
        """A file that has changed since the last call. Some editors remove it for a moment."""
        stamps = {path: _stamp(path) or was for path, was in self._stamps.items()}
        changed = next((path for path in stamps if stamps[path] != self._stamps[path]), None)
        self._stamps = stamps
        return changed


def _stamp(path: Path) -> tuple[int, int] | None:
    """A file's modification time and size, or None if it is missing."""
    try:
        return (status := path.stat()).st_mtime_ns, status.st_size
    except OSError:
        return None
