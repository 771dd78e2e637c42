"""Limits on the sizes that an untrusted file may claim. The manual states them too."""

from __future__ import annotations

MAX_OPS = 1_000_000  # bodies, constants and inlined functions included
MAX_NESTING = 64
MAX_RANK = 64  # numpy's own
MAX_PRIOR_BOXES = 1_000  # in one cell of a feature map; real detectors have a few dozen
MAX_TENSOR_BYTES = 64 << 30
MAX_FILE_BYTES = 2 << 30  # protobuf's own; weights that are mapped from a file do not count


def op_limit_message() -> str:
    """The error text for a model over MAX_OPS, to follow the file's name."""
    return f"it has more than {MAX_OPS:,} ops, which is the limit"
