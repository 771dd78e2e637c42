"""The built-in backends, and finding a backend by name or by profile file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from graphscope.backends.built_in import BuiltIn
from graphscope.backends.hosts import HOSTS
from graphscope.backends.opencl import OPENCL
from graphscope.backends.openvino import OPENVINO
from graphscope.backends.profile import parse_profile
from graphscope.base.errors import GraphscopeError, suggestion
from graphscope.base.files import read_bytes
from graphscope.plugin import Backend

BackendSpec = str | os.PathLike[str] | Backend


def builtin_backends() -> list[Backend]:
    files = sorted(resources.files(__name__).joinpath("profiles").iterdir(), key=lambda f: f.name)
    profiles = (parse_profile(file.read_bytes(), file.name) for file in files)
    return [*HOSTS, OPENVINO, OPENCL, *profiles]


def choose_backends(specs: Sequence[BackendSpec], known: Sequence[Backend]) -> list[Backend]:
    """The backends in priority order: those asked for, then the hosts for what is left."""
    by_name = {backend.name: backend for backend in known}
    chosen: dict[str, Backend] = {}
    found: dict[str, Backend] = {}
    for spec in specs:
        if not isinstance(spec, Backend):
            text = os.fspath(spec)
            spec = found[text] = found.get(text) or _find(text, by_name)
        if isinstance(spec, BuiltIn):
            spec.require()
        if chosen.setdefault(spec.name, spec) is not spec:
            raise GraphscopeError(f"two of the chosen backends are named {spec.name!r}.")
    for host in HOSTS:
        chosen.setdefault(host.name, host)
    return list(chosen.values())


def _find(spec: str, by_name: dict[str, Backend]) -> Backend:
    if spec in by_name:
        return by_name[spec]
    path = Path(spec)
    if path.suffix or os.path.exists(path):
        return parse_profile(read_bytes(path), spec)
    raise GraphscopeError(
        f"{spec!r} is not a backend or a profile file; {suggestion(spec, by_name)}"
    )
