"""Blocks whose shade and hue say which backend runs something."""

from __future__ import annotations

import numpy as np

from graphscope.draw.scene.frame import Frame
from graphscope.ir.types import Array
from graphscope.text.spans import Span

_SHARES = "░▒▓█"  # by how much of a cell is on the first backend


def backend_cell(frame: Frame, backend: str | None) -> Span:
    """A full block for the backend that is asked first, a light one for a host, a dot for none."""
    if backend is None:
        return Span("●", "wire")
    hue = frame.hue(backend)
    return Span({"first": "█", "device": "▓"}.get(hue, "░"), hue)


def backend_strip(frame: Frame, backends: Array, cells: int) -> list[Span]:
    """Draw a sequence of the table's backend codes; past `cells`, each cell stands for several."""
    own = [backend_cell(frame, name) for name in (*frame.table.codes.backends, None)]
    if len(backends) <= cells:
        return [own[code] for code in backends.tolist()]
    is_first = np.array([cell.ink == "first" for cell in own])[backends]
    starts = np.arange(cells) * len(backends) // cells
    shares = np.add.reduceat(is_first.astype(float), starts) / np.diff(starts, append=len(backends))
    return [
        own[code] if share in (0, 1) else Span(_SHARES[1 + (share >= 0.5)], "first")
        for code, share in zip(backends[starts].tolist(), shares.tolist(), strict=True)
    ]
