"""A backend of our own, which can say more about itself than a plugin's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError, one_line
from graphscope.plugin import Backend


@dataclass(frozen=True, kw_only=True)
class BuiltIn(Backend):
    """It runs no code of a plugin's during a compilation, so no watchdog follows it."""

    list_kinds: Callable[[], Iterable[str]] = tuple  # that `check` may take, for `list ops`
    # Called when it is chosen, so that a missing install is bad usage and not a pass that failed.
    require: Callable[[], object] = lambda: None


def import_failure(error: ImportError, backend: str, package: str, version: str) -> GraphscopeError:
    """It names the package and not our extra, as the graphscope on PyPI is another project."""
    missing = isinstance(error, ModuleNotFoundError) and error.name == package
    cause = "is not installed" if missing else f"does not import ({one_line(error)})"
    return GraphscopeError(
        f"the {backend} backend needs the package {package}, which {cause}; "
        f'run pip install "{package}>={version}".'
    )
