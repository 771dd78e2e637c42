"""The built-in backends, and finding a backend by name or by profile file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.hosts import HOSTS
from graphscope.backends.opencl import OPENCL
from graphscope.backends.openvino import OPENVINO
from graphscope.backends.profile import parse_profile
from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.base.files import read_bytes
from graphscope.plugin import Backend

BackendSpec = str | os.PathLike[str] | Backend


@cache
def builtin_backends() -> tuple[Backend, ...]:
    """Return the built-in backends, parsing the bundled profiles on the first call."""
    files = sorted(resources.files(__name__).joinpath("profiles").iterdir(), key=lambda f: f.name)
    profiles = (parse_profile(file.read_bytes(), file.name) for file in files)
    return (*HOSTS, OPENVINO, OPENCL, *profiles)


def choose_backends(specs: Sequence[BackendSpec], known: Sequence[Backend]) -> list[Backend]:
    """Resolve names and profile files to backends, in priority order, with the hosts last."""
    by_name = {backend.name: backend for backend in known}
    chosen: dict[str, Backend] = {}
    found: dict[str, Backend] = {}
    for spec in specs:
        if not isinstance(spec, Backend):
            text = os.fspath(spec)
            spec = found[text] = found.get(text) or _find_backend(text, by_name)
        if isinstance(spec, BuiltInBackend):
            spec.require()
        if chosen.setdefault(spec.name, spec) is not spec:
            raise GraphscopeError(f"two of the chosen backends are named {spec.name!r}.")
    for host in HOSTS:
        chosen.setdefault(host.name, host)
    return list(chosen.values())


def _find_backend(spec: str, by_name: dict[str, Backend]) -> Backend:
    """Return the backend of this name, or else load it as a profile file."""
    if spec in by_name:
        return by_name[spec]
    path = Path(spec)
    if path.suffix or os.path.exists(path):
        return parse_profile(read_bytes(path), spec)
    raise GraphscopeError(
        f"{spec!r} is not a backend or a profile file; {did_you_mean(spec, by_name)}"
    )
