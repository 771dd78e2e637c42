"""Lets the core's objects show themselves in a notebook, without depending on how."""

from __future__ import annotations

from importlib import import_module


class Displayed:
    """An object that a notebook shows as a picture, which `graphscope.python.notebook` draws."""

    def _repr_html_(self) -> str:
        return str(import_module("graphscope.python.notebook").object_to_html(self))
