"""Finding a net's caffemodel, and matching its blobs to the layers that want them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import LFS_HINT, is_lfs_pointer
from graphscope.formats.caffe.caffemodel import Blob, Caffemodel, scan_caffemodel
from graphscope.formats.layered.net import check_type
from graphscope.formats.layered.weights_file import WeightsFile
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, format_shape, plural

Sizes = Sequence[int | None]  # None where it follows from a custom layer's result


class WrongWeights(GraphscopeError):
    """The caffemodel is not this net's, or not whole."""


def weights_beside(model: Path) -> Path:
    """Its namesake, or else the only one in the folder: `deploy.prototxt` seldom has a namesake."""
    namesake = model.with_suffix(".caffemodel")
    others = [path for path in model.parent.glob("*.caffemodel") if os.path.isfile(path)]
    return others[0] if len(others) == 1 and not os.path.isfile(namesake) else namesake


class Weights:
    def __init__(self, file: WeightsFile) -> None:
        self._file, self._model, self._path = file, file.model, file.path
        self._scan = scan_caffemodel(file.path) if file.path else Caffemodel({})
        if file.path and self._scan.fault and is_lfs_pointer(file.path):
            self._scan.fault = f"is {LFS_HINT}"

    def all_of(self, layer: str) -> list[Tensor]:
        return [self._tensor(layer, blob, blob.shape) for blob in self._scan.layers.get(layer, ())]

    def of(self, layer: str, shapes: Sequence[Sizes]) -> list[Tensor]:
        least = [tuple(1 if size is None else size for size in shape) for shape in shapes]
        for shape in least:
            check_type(Type("float32", shape))
        if self._path is None:
            return [self._file.absent(layer, "float32", shape) for shape in least]
        blobs = self._scan.layers.get(layer)
        if blobs is None:
            fault = self._scan.fault
            cause = f"it {fault}." if fault else f"is it for {self._model.name}?"
            raise WrongWeights(f"{self._path}: it has no weights for layer {layer!r}; {cause}")
        if len(blobs) != len(shapes):
            raise self._wrong(layer, plural(len(blobs), "blob"), str(len(shapes)))
        return [self._tensor(layer, *pair) for pair in zip(blobs, shapes, strict=True)]

    def check_whole(self) -> None:
        if self._scan.fault:
            raise WrongWeights(f"{self._path}: it {self._scan.fault}.")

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

        def load() -> Array:
            return blob.read(layer).reshape(shape)

        return Tensor("float32", shape, load, in_source=self._file.in_source)

    def _wrong(self, layer: str, found: str, wanted: str) -> WrongWeights:
        return WrongWeights(
            f"{self._path}: layer {layer!r} has {found}, but {self._model.name} needs {wanted}."
        )
