"""Lists the kinds of op that a backend takes. A dtype or attribute may still rule an op out."""

from __future__ import annotations

from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.device import Device
from graphscope.backends.profile import ProfileCheck
from graphscope.plugin import Backend


def supported_kinds(backend: Backend) -> list[str]:
    """Return the kinds of op that a built-in backend takes, or [] for a plugin's.

    Except for a profile, only the standard ops and our layers are listed.
    """
    return sorted(backend.list_kinds()) if isinstance(backend, BuiltInBackend) else []


def execution_unit(backend: Backend, kind: str) -> str | None:
    """Say where a device runs a kind of op: on the host, in hardware or in software.

    Returns None if the backend makes no such distinction.
    """
    if not isinstance(backend, Device):
        return None
    if kind in backend.host_kinds:
        return "on the host"
    if isinstance(backend.hardware, ProfileCheck):
        return "hardware" if kind in backend.hardware.ops else "software"
    return None
