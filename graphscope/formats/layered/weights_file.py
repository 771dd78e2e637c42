"""The one file that holds a Caffe or OpenVINO model's weights: finding it, and reading parts."""

from __future__ import annotations

import mmap
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, WeightsError, one_line
from graphscope.base.files import is_inside, read_bytes
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array

_MAPPED_BYTES = 16 << 20  # not less, because each mapping holds a file descriptor


@dataclass(frozen=True)
class WeightsFile:
    model: Path
    path: Path | None
    in_source: bool = False  # whether the model alone leads to it
    absence: str = ""  # a clause that says why there is no path

    @classmethod
    def find(cls, model: Path, beside: Path, given: Path | None) -> WeightsFile:
        """What `given` names, be it the file or its folder, or else the file `beside` the model."""
        exists = os.path.isfile(beside) and not beside.samefile(model)
        usable = exists and _belongs_to(beside, model)
        if given is not None:
            path = given / beside.name if given.is_dir() else given
            if path != given and not is_inside(path, given):
                raise GraphscopeError(_leads_out(path))
            read_bytes(path, 0)  # refuses a pipe, and what cannot be opened
            return cls(model, path, usable and path.samefile(beside))
        if usable:
            return cls(model, beside, True)
        if not exists:
            return cls(model, None, absence=f"there is no {beside.name} beside it")
        warnings.warn(_leads_out(beside), GraphscopeWarning, stacklevel=1)
        return cls(model, None, absence=f"{beside.name} links to outside the model's folder")

    def absent(self, layer: str, dtype: str, shape: tuple[int, ...]) -> Tensor:
        def load() -> Array:
            raise WeightsError(
                f"{self.model}: layer {layer!r} needs weights, and {self.absence}; "
                "name them with --weights."
            )

        return Tensor(dtype, shape, load)


def read_spans(path: Path, spans: list[tuple[int, int]], layer: str) -> bytes | memoryview:
    """The bytes from each start to its end, joined. One large span is mapped instead."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < max((end for _, end in spans), default=0):
                raise WeightsError(f"{path}: it now ends before the weights of layer {layer!r}.")
            parts = []
            for start, end in spans:
                if len(spans) == 1 and end - start >= _MAPPED_BYTES:
                    with suppress(OSError):  # some file systems cannot map
                        return _mapped(file.fileno(), start, end)
                file.seek(start)
                parts.append(file.read(end - start))
            return b"".join(parts)
    except (OSError, MemoryError) as error:
        raise WeightsError(f"{path}: cannot read layer {layer!r} ({one_line(error)}).") from None


def _mapped(descriptor: int, start: int, end: int) -> memoryview:
    page = start - start % mmap.ALLOCATIONGRANULARITY
    mapping = mmap.mmap(descriptor, end - page, access=mmap.ACCESS_READ, offset=page)
    return memoryview(mapping)[start - page :]


def _belongs_to(weights: Path, model: Path) -> bool:
    """In a download cache, a model and its weights are both links into one folder of blobs."""
    return is_inside(weights, model.parent) or weights.resolve().parent == model.resolve().parent


def _leads_out(path: Path) -> str:
    return (
        f"{path}: it links to outside its folder, so it is not read; "
        "if you trust it, name it with --weights."
    )
