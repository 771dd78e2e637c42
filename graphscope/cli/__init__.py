"""The `graphscope` command."""

from graphscope.cli.app import main

__all__ = ["main"]
