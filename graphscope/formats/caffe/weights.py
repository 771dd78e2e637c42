"""Finding a net's caffemodel, and matching its blobs to the layers that want them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from graphscope.formats.caffe.caffemodel import Blob, Caffemodel, scan_caffemodel
from graphscope.ir.errors import GraphscopeError, WeightsError
from graphscope.ir.files import LFS_HINT, is_lfs_pointer
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, format_shape, plural

Sizes = Sequence[int | None]  # None where it follows from a custom layer's result


class WrongWeights(GraphscopeError):
    """The caffemodel is not this net's, or not whole."""


def weights_beside(model: Path) -> tuple[Path | None, bool]:
    """The file, and whether its name vouches for it. `deploy.prototxt` seldom shares one."""
    if (namesake := model.with_suffix(".caffemodel")).is_file():
        return namesake, True
    others = [path for path in model.parent.glob("*.caffemodel") if path.is_file()]
    return others[0] if len(others) == 1 else None, False


class Weights:
    def __init__(self, model: Path, path: Path | None, in_source: bool, absence: str = "") -> None:
        self._model, self._path, self._in_source = model, path, in_source
        self._absence = absence or f"there is no {model.stem}.caffemodel beside it"
        self._file = scan_caffemodel(path) if path else Caffemodel({})
        if path and self._file.fault and is_lfs_pointer(path):
            self._file.fault = f"is {LFS_HINT}"

    def all_of(self, layer: str) -> list[Tensor]:
        return [self._tensor(layer, blob, blob.shape) for blob in self._file.layers.get(layer, ())]

    def of(self, layer: str, shapes: Sequence[Sizes]) -> list[Tensor]:
        if self._path is None:
            return [self._absent(layer, shape) for shape in shapes]
        blobs = self._file.layers.get(layer)
        if blobs is None:
            cause = (
                f"it {self._file.fault}" if self._file.fault else f"is it for {self._model.name}"
            )
            end = "." if self._file.fault else "?"
            raise WrongWeights(f"{self._path}: it has no weights for layer {layer!r}; {cause}{end}")
        if len(blobs) != len(shapes):
            raise self._wrong(layer, plural(len(blobs), "blob"), str(len(shapes)))
        return [self._tensor(layer, *pair) for pair in zip(blobs, shapes, strict=True)]

    def check_whole(self) -> None:
        if self._file.fault:
            raise WrongWeights(f"{self._path}: it {self._file.fault}.")

    def _tensor(self, layer: str, blob: Blob, wanted: Sizes) -> Tensor:
        if blob.count != math.prod(blob.shape):
            raise WrongWeights(
                f"{self._path}: layer {layer!r} has a blob of shape {format_shape(blob.shape)} "
                f"that holds {plural(blob.count, 'number')}."
            )
        known = math.prod(size for size in wanted if size is not None)
        shape = tuple(blob.count // max(known, 1) if size is None else size for size in wanted)
        # V1 pads every blob to four axes, and some writers keep no shape at all.
        flat = len(blob.shape) == 1 and blob.count == math.prod(shape)
        if not flat and [n for n in shape if n != 1] != [n for n in blob.shape if n != 1]:
            found = f"weights of shape {format_shape(blob.shape)}"
            raise self._wrong(layer, found, format_shape(tuple(wanted)))
        return Tensor(
            "float32", shape, lambda: blob.read().reshape(shape), in_source=self._in_source
        )

    def _wrong(self, layer: str, found: str, wanted: str) -> WrongWeights:
        return WrongWeights(
            f"{self._path}: layer {layer!r} has {found}, but {self._model.name} needs {wanted}."
        )

    def _absent(self, layer: str, shape: Sizes) -> Tensor:
        def load() -> Array:
            raise WeightsError(
                f"{self._model}: layer {layer!r} needs weights, and {self._absence}; "
                "name them with --weights."
            )

        return Tensor("float32", tuple(1 if size is None else size for size in shape), load)
