"""Writes a run's outputs as an .npz or an .npy."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import atomic_write
from graphscope.base.wording import printable
from graphscope.ir.types import Array


def flatten_outputs(results: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each array among a run's outputs: a sequence as y[0], y[1], ... and a map as y[key]."""
    for key, data in results.items():
        name = f"{prefix}[{key}]" if prefix else key
        if isinstance(data, list | dict):
            yield from flatten_outputs(
                data if isinstance(data, dict) else dict(enumerate(data)), name
            )
        elif data is not None:
            yield name, np.asarray(data)


def save_arrays(arrays: Mapping[str, Array], path: Path) -> None:
    """Write an .npz file, whole or not at all."""
    with atomic_write(path) as file:
        write_npz(arrays, file, path)


def write_npz(arrays: Mapping[str, Array], file: IO[bytes], where: Path) -> None:
    """Write arrays as an .npz. np.savez takes names as keywords, so it cannot save one called
    `file`.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if len((entry_name := f"{printable(name)}.npy").encode()) > 0xFFFF:
                raise GraphscopeError(f"{where}: the name {name[:40]!r}… is too long for an .npz.")
            with archive.open(entry_name, "w", force_zip64=True) as entry:
                write_npy(array, entry)


def write_npy(array: Array, file: IO[bytes]) -> None:
    """Write one array as an .npy, without pickle."""
    if array.dtype == object:
        array = array.astype(str)
    elif array.dtype.isbuiltin != 1 and array.dtype.kind != "U":
        array = array.astype(np.float32)  # .npy has no bfloat16 or float8
    np.lib.format.write_array(file, array, allow_pickle=False)
