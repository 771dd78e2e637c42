"""Messages on stderr. This imports little, since `--help` and errors of usage need it."""

from __future__ import annotations

import os
import sys

from graphscope.base.wording import printable


def note(text: str) -> None:
    """Print a message on stderr."""
    print(f"graphscope: {printable(text)}", file=sys.stderr)


def note_on_source(cause: str) -> None:
    """Print an error that knows of no file, naming the first one on the command line."""
    note(next((f"{word}: {cause}" for word in sys.argv[2:] if os.path.exists(word)), cause))
