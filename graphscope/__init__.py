"""A debugger for neural-network graph compilers. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphscope._api import *  # noqa: F403
else:
    # On first use, so that the command can take Ctrl+C before it imports anything slow.
    def __getattr__(name: str) -> object:
        api = import_module("graphscope._api")
        globals().update({each: getattr(api, each) for each in (*api.__all__, "__all__")})
        if name not in globals():
            raise AttributeError(f"module 'graphscope' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
