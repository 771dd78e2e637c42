"""Finds a net's caffemodel, and matches its blobs to the shapes that the layers need."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import LFS_HINT, is_lfs_pointer
from graphscope.base.wording import plural
from graphscope.formats.caffe.caffemodel import CaffeBlob, Caffemodel, scan_caffemodel
from graphscope.formats.layered.net import check_type
from graphscope.formats.layered.weights_file import WeightsFile
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type, format_shape

BlobShape = Sequence[int | None]  # None where it follows from a custom layer's result


class WrongWeights(GraphscopeError):
    """The caffemodel belongs to another net, or is incomplete."""


def default_weights_path(model: Path) -> Path:
    """Return the caffemodel with the model's name, or else the only one in its folder.

    `deploy.prototxt` seldom has one of the same name.
    """
    namesake = model.with_suffix(".caffemodel")
    others = [path for path in model.parent.glob("*.caffemodel") if os.path.isfile(path)]
    return others[0] if len(others) == 1 and not os.path.isfile(namesake) else namesake


class CaffeWeights:
    """Hands out a caffemodel's blobs as lazy tensors, by layer name."""

    def __init__(self, file: WeightsFile) -> None:
        self._file, self._model, self._path = file, file.model, file.path
        self._scan = scan_caffemodel(file.path) if file.path else Caffemodel({})
        if file.path and self._scan.fault and is_lfs_pointer(file.path):
            self._scan.fault = f"is {LFS_HINT}"

    def all_blobs(self, layer: str) -> list[Tensor]:
        """Return every blob of a layer, in the shapes that the file gives."""
        blobs = self._scan.layers.get(layer, ())
        return [self._lazy_tensor(layer, blob, blob.shape) for blob in blobs]

    def get_blobs(self, layer: str, shapes: Sequence[BlobShape]) -> list[Tensor]:
        """Return a layer's blobs in these shapes, or raise WrongWeights if they do not fit.

        With no caffemodel, the tensors have these shapes and no data.
        """
        least = [tuple(1 if size is None else size for size in shape) for shape in shapes]
        for shape in least:
            check_type(Type("float32", shape))
        if self._path is None:
            return [self._file.missing_tensor(layer, "float32", shape) for shape in least]
        blobs = self._scan.layers.get(layer)
        if blobs is None:
            fault = self._scan.fault
            cause = f"it {fault}." if fault else f"is it for {self._model.name}?"
            raise WrongWeights(f"{self._path}: it has no weights for layer {layer!r}; {cause}")
        if len(blobs) != len(shapes):
            raise self._mismatch_error(layer, plural(len(blobs), "blob"), str(len(shapes)))
        return [self._lazy_tensor(layer, *pair) for pair in zip(blobs, shapes, strict=True)]

    def check_complete(self) -> None:
        """Raise WrongWeights if the caffemodel could not be read to its end."""
        if self._scan.fault:
            raise WrongWeights(f"{self._path}: it {self._scan.fault}.")

    def _lazy_tensor(self, layer: str, blob: CaffeBlob, wanted: BlobShape) -> Tensor:
        """Return a blob as a tensor of the wanted shape, inferring any size given as None."""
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
            raise self._mismatch_error(layer, found, format_shape(tuple(wanted)))

        def load() -> Array:
            return blob.read(layer).reshape(shape)

        return Tensor("float32", shape, load, in_source=self._file.in_source)

    def _mismatch_error(self, layer: str, found: str, wanted: str) -> WrongWeights:
        """Return the error for a layer whose blobs are not those that the net needs."""
        return WrongWeights(
            f"{self._path}: layer {layer!r} has {found}, but {self._model.name} needs {wanted}."
        )
