"""Finds the file that holds a Caffe or OpenVINO model's weights, and reads parts of it."""

from __future__ import annotations

import mmap
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graphscope.base.errors import (
    GraphscopeError,
    GraphscopeWarning,
    WeightsError,
    reraise,
)
from graphscope.base.files import is_inside, read_bytes
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array

_MAPPED_BYTES = 16 << 20  # not less, because each mapping holds a file descriptor


@dataclass(frozen=True)
class WeightsFile:
    """Where a model's weights file is, or why it has none."""

    model: Path
    path: Path | None
    in_source: bool = False  # whether the model alone leads to it
    why_missing: str = ""  # a clause that says why there is no path

    @classmethod
    def find(cls, model: Path, beside: Path, given: Path | None) -> WeightsFile:
        """Locate the weights: the file or folder that the user has `given`, or else `beside`.

        A link that leaves its folder is followed only if the user names that very file.
        """
        exists = os.path.isfile(beside) and not beside.samefile(model)
        usable = exists and _belongs_to(beside, model)
        if given is not None:
            path = given / beside.name if given.is_dir() else given
            if path != given and not is_inside(path, given):
                raise GraphscopeError(_outside_link_message(path))
            read_bytes(path, 0)  # refuses a pipe, and what cannot be opened
            return cls(model, path, usable and path.samefile(beside))
        if usable:
            return cls(model, beside, True)
        if not exists:
            return cls(model, None, why_missing=f"there is no {beside.name} beside it")
        warnings.warn(_outside_link_message(beside), GraphscopeWarning, stacklevel=1)
        return cls(model, None, why_missing=f"{beside.name} links to outside the model's folder")

    def missing_tensor(self, layer: str, dtype: str, shape: tuple[int, ...]) -> Tensor:
        """Return a tensor of this type whose data raises WeightsError when it is read."""

        def load() -> Array:
            raise WeightsError(
                f"{self.model}: layer {layer!r} needs weights, and {self.why_missing}; "
                "name them with --weights."
            )

        return Tensor(dtype, shape, load)


def read_spans(path: Path, spans: list[tuple[int, int]], layer: str) -> bytes | memoryview:
    """Read these byte ranges of a file, and join them. One large range is mapped instead."""
    with reraise(f"{path}: cannot read layer {layer!r}", OSError, MemoryError, as_=WeightsError):
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < max((end for _, end in spans), default=0):
                raise WeightsError(f"{path}: it now ends before the weights of layer {layer!r}.")
            parts = []
            for start, end in spans:
                if len(spans) == 1 and end - start >= _MAPPED_BYTES:
                    with suppress(OSError):  # some file systems cannot map
                        return _map_span(file.fileno(), start, end)
                file.seek(start)
                parts.append(file.read(end - start))
            return b"".join(parts)


def _map_span(descriptor: int, start: int, end: int) -> memoryview:
    """Memory-map a byte range of an open file, read-only."""
    page = start - start % mmap.ALLOCATIONGRANULARITY
    mapping = mmap.mmap(descriptor, end - page, access=mmap.ACCESS_READ, offset=page)
    return memoryview(mapping)[start - page :]


def _belongs_to(weights: Path, model: Path) -> bool:
    """Whether the weights lie in the model's folder once links are followed.

    In a download cache, a model and its weights are both links into one folder of blobs.
    """
    return is_inside(weights, model.parent) or weights.resolve().parent == model.resolve().parent


def _outside_link_message(path: Path) -> str:
    """Return the message for a weights file that is a link to outside its folder."""
    return (
        f"{path}: it links to outside its folder, so it is not read; "
        "if you trust it, name it with --weights."
    )
