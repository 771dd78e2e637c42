"""Which kinds of op a backend takes, for listing. A dtype or attribute may still rule one out."""

from __future__ import annotations

from graphscope.backends.built_in import BuiltIn
from graphscope.backends.device import Device
from graphscope.backends.profile import Profile
from graphscope.ops.own import MAP
from graphscope.plugin import Backend


def supported_kinds(backend: Backend) -> list[str]:
    """But for a profile, only the standard ops and our layers are listed."""
    if isinstance(backend, Device):
        return sorted({*backend.kinds, *backend.host_kinds} - {MAP})
    return sorted(backend.list_kinds()) if isinstance(backend, BuiltIn) else []


def manner(backend: Backend, kind: str) -> str | None:
    """How a device runs a kind that it lists, if there is more to say than that it does."""
    if not isinstance(backend, Device):
        return None
    if kind in backend.host_kinds:
        return "on the host"
    if isinstance(backend.hardware, Profile):
        return "hardware" if kind in backend.hardware.ops else "software"
    return None
