"""The base class of graphscope's own backends, and importing their optional packages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.plugin import Backend


@dataclass(frozen=True, kw_only=True)
class BuiltInBackend(Backend):
    """One of graphscope's own backends, which can list its ops and check its installation.

    It runs no plugin code during a compilation, so no watchdog follows it.
    """

    list_kinds: Callable[[], Iterable[str]] = tuple  # the kinds of op that `list ops` shows
    # Called when it is chosen, so that a missing install is bad usage and not a pass that failed.
    require: Callable[[], object] = lambda: None


@contextmanager
def install_advice(backend: str, package: str, version: str) -> Iterator[None]:
    """Turn a failed import of a backend's optional package into advice on installing it.

    The advice names the package and not our extra, as the graphscope on PyPI is another project.
    """
    try:
        yield
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == package
        cause = "is not installed" if missing else f"does not import ({brief_error(error)})"
        raise GraphscopeError(
            f"the {backend} backend needs the package {package}, which {cause}; "
            f'run pip install "{package}>={version}".'
        ) from None
