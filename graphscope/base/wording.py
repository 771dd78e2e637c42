"""Formatting of counts, sizes and untrusted text for messages."""

from __future__ import annotations


def plural(count: int, noun: str) -> str:
    """A count followed by its noun: `1 op`, `2,048 ops`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_bytes(count: int) -> str:
    """A byte count in the largest unit that fits, such as `1.5 MB`. A kB is 1,024 bytes."""
    for unit, size in (("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"


def format_seconds(seconds: float) -> str:
    """A duration to three digits, in the largest unit that fits: `41.2 ms`."""
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}" if seconds < 999 else f"{seconds:,.0f} s"
    return f"{seconds * 1e6:.0f} µs"


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
