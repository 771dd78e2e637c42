"""Loads a plugin from a Python file. Nothing is ever loaded unless it is named."""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
import types
from collections.abc import Iterable
from pathlib import Path

from graphscope.base.errors import GraphscopeError, brief_error, did_you_mean
from graphscope.base.files import read_bytes
from graphscope.plugin import Plugin
from graphscope_samples import PLUGINS

PluginSpec = str | os.PathLike[str] | Plugin


def load_plugins(specs: Iterable[PluginSpec]) -> list[Plugin]:
    """Load each plugin once, however often it is named."""
    return [load_plugin(spec) for spec in dict.fromkeys(specs)]


def load_plugin(spec: PluginSpec) -> Plugin:
    """Run a plugin's file or `sample:NAME`, and return the Plugin that it defines."""
    if isinstance(spec, Plugin):
        return spec
    path = Path(spec)
    if (name := os.fspath(spec)).startswith("sample:"):
        if (key := name.removeprefix("sample:")) not in PLUGINS:
            raise GraphscopeError(f"{name}: there is no such plugin; {did_you_mean(key, PLUGINS)}")
        path = PLUGINS[key]
    source, file = read_bytes(path), str(path.resolve())
    # dataclasses looks a class's module up by name, and the file may be called json.py.
    digest = hashlib.sha256(os.fsencode(file)).hexdigest()[:12]
    module = types.ModuleType(f"_graphscope_plugin_{digest}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    if (folder := os.path.dirname(file)) not in sys.path:
        sys.path.append(folder)  # last, so that its neighbours import but shadow nothing
    try:
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        raise GraphscopeError(_describe_load_error(path, file, error)) from error
    plugin = getattr(module, "plugin", None)
    if not isinstance(plugin, Plugin):
        raise GraphscopeError(f"{path}: it must define `plugin = graphscope.Plugin(api=1, ...)`.")
    return plugin


def _describe_load_error(path: Path, file: str, error: BaseException) -> str:
    """Write the message for a plugin file that raised, with the line at fault."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    cause = brief_error(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, cause = [error.lineno], error.msg
    if not isinstance(error, GraphscopeError):
        cause = f"{type(error).__name__}: {cause}"
    return f"{path}{f':{lines[-1]}' if lines else ''}: the plugin does not load ({cause})."
