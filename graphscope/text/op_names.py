"""Shortens an op's name to what tells it from the others of its kind."""

from __future__ import annotations

import re
from functools import lru_cache

from rich.cells import cell_len

from graphscope.text.spans import shorten

_LAYER = re.compile(r"(?:.*[._])?([0-9]+)")


@lru_cache(maxsize=4096)
def telling_name(name: str, kind: str | None, cells: int) -> str:
    """Fit a name in `cells`. A path keeps its layer's number: `2/att/sel/query`, `2/self#1`.

    If the op's `kind` is shown beside the name, the name need not repeat it.
    """
    *folders, last = name.partition(";")[0].strip("/").split("/")
    if cell_len(name) <= cells or not folders or " " in name:
        return shorten(name, cells)
    numbered = [n for n, folder in enumerate(folders) if _LAYER.fullmatch(folder)]
    folders = [
        m[1] if (m := _LAYER.fullmatch(f)) else f for f in folders[min(numbered, default=0) :]
    ]
    folders = folders[:-1] if folders[1:] and folders[-1] == kind else folders
    number = re.search(r"_([0-9]+)$", last)
    ending = (
        f"/{last}"
        if kind is None or kind.casefold() not in last.casefold()
        else f"#{number[1]}"
        if number
        else ""
    )
    for letters in (cells, 4, 3, 1):
        short = [f if f.isdigit() else f[:letters] for f in folders[:-1]]
        if cell_len(text := "/".join([*short, folders[-1]]) + ending) <= cells:
            return text
    head = "/".join(short[:3]) + "/" * bool(short)
    return (
        head + shorten(text[len(head) :], cells - len(head))
        if len(head) < cells - 4
        else shorten(text, cells)
    )
