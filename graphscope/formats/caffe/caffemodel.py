"""Finds where each layer's weights lie in a .caffemodel, without reading the weights."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphscope.base.decoding import decode_name
from graphscope.base.errors import brief_error
from graphscope.base.limits import MAX_RANK
from graphscope.formats.layered.net import MAX_NAME
from graphscope.formats.layered.weights_file import read_spans
from graphscope.ir.types import Array

# By a field of NetParameter: the fields of a layer's name and of its blobs. 2 is the V1 form.
_LAYER_FIELDS = {100: (1, 7), 2: (4, 6)}
_LEGACY_DIMS, _FLOATS, _SHAPE, _DOUBLES, _RAW_TYPE, _RAW = (1, 2, 3, 4), 5, 7, 8, 10, 12
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}  # NVIDIA's fork, and OpenCV's half-size models
_VARINT, _SPAN, _WIDTHS = 0, 2, {1: 8, 5: 4}


class _Malformed(Exception):
    """The bytes are not valid protobuf, or not a valid blob."""

    pass


@dataclass
class CaffeBlob:
    """One weight tensor in a caffemodel: its shape, stored dtype and byte ranges."""

    path: Path
    shape: tuple[int, ...] = ()
    dtype: str = "<f4"
    spans: list[tuple[int, int]] = field(default_factory=list)

    @cached_property
    def size(self) -> int:
        """The number of bytes stored."""
        return sum(end - start for start, end in self.spans)

    @property
    def count(self) -> int:
        """The number of elements stored."""
        return self.size // np.dtype(self.dtype).itemsize

    def read(self, layer: str) -> Array:
        """Read the data as a flat float32 array. `layer` is named in errors."""
        data = np.frombuffer(read_spans(self.path, self.spans, layer), self.dtype)
        with np.errstate(all="ignore"):  # a double may be too large
            return data.astype(np.float32, copy=False)


@dataclass
class Caffemodel:
    """The blobs of each layer in a caffemodel, by layer name."""

    layers: dict[str, list[CaffeBlob]]
    fault: str = ""  # a clause, if the file could not be read to its end


def scan_caffemodel(path: Path) -> Caffemodel:
    """Index a caffemodel's blobs. A damaged file gives those before the damage, and a `fault`."""
    try:
        with path.open("rb") as file:
            return _CaffemodelScanner(path.absolute(), file).scan_net()
    except OSError as error:
        return Caffemodel({}, f"cannot be read ({brief_error(error)})")


class _CaffemodelScanner:
    """Walks the protobuf wire format of a caffemodel, seeking past all the data."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file, self.size = path, file, os.fstat(file.fileno()).st_size
        self.name: str | None = None  # of the layer that was met last

    def scan_net(self) -> Caffemodel:
        """Index the NetParameter message, which is the whole file."""
        model = Caffemodel({})
        try:
            for number, wire, start, end in self.scan_fields(0, math.inf):
                if number in _LAYER_FIELDS and wire == _SPAN:
                    blobs = self.scan_layer(start, end, *_LAYER_FIELDS[number])
                    if blobs and self.name is not None:
                        model.layers[self.name] = blobs
        except _Malformed:
            model.fault = "is not a caffemodel"
            if self.name is not None:
                model.fault = f"is truncated or corrupt from layer {self.name!r} on"
        return model

    def scan_layer(self, start: int, end: int, name_field: int, blob_field: int) -> list[CaffeBlob]:
        """Return the blobs of the layer message in this byte range, and note its name."""
        blobs = []
        for number, wire, first, last in self.scan_fields(start, end):
            if (number, wire) == (name_field, _SPAN):
                self.name = decode_name(self.file.read(min(last - first, 4 * MAX_NAME)))
            elif (number, wire) == (blob_field, _SPAN):
                blobs.append(self.scan_blob(first, last))
        return blobs

    def scan_blob(self, start: int, end: int) -> CaffeBlob:
        """Return the shape, dtype and data ranges of the BlobProto in this byte range."""
        blob, old = CaffeBlob(self.path), {}
        for number, wire, first, last in self.scan_fields(start, end):
            if wire == _VARINT and number in _LEGACY_DIMS:
                old[number] = first
            elif wire == _VARINT and number == _RAW_TYPE and first in _RAW_TYPES:
                blob.dtype = _RAW_TYPES[first]
            elif wire == _SPAN and number == _SHAPE:
                blob.shape = tuple(islice(self.scan_dims(first, last), MAX_RANK + 1))
            elif wire != _VARINT and number in (_FLOATS, _DOUBLES, _RAW):
                blob.dtype = "<f8" if number == _DOUBLES else blob.dtype
                blob.spans.append((first, last))
        if len(blob.shape) > MAX_RANK or blob.size % np.dtype(blob.dtype).itemsize:
            raise _Malformed
        if old and not blob.shape:
            blob.shape = tuple(old.get(number, 1) for number in _LEGACY_DIMS)
        elif not blob.shape and blob.count != 1:
            blob.shape = (blob.count,)
        return blob

    def scan_dims(self, start: int, end: int) -> Iterator[int]:
        """Yield the dimensions of the BlobShape in this byte range, packed or not."""
        for number, wire, first, last in self.scan_fields(start, end):
            if (number, wire) == (1, _VARINT):
                yield first
            while (number, wire) == (1, _SPAN) and self.file.tell() < last:
                yield self.read_varint()

    def scan_fields(self, start: int, end: float) -> Iterator[tuple[int, int, int, int]]:
        """Yield the number, wire type, start and end of each protobuf field in a byte range.

        For a varint, its value stands in place of the start.
        """
        position = start
        while position < min(end, self.size):
            self.file.seek(position)
            number, wire = divmod(self.read_varint(), 8)
            if not number or wire not in (_VARINT, _SPAN, *_WIDTHS):
                raise _Malformed
            length = _WIDTHS.get(wire) or self.read_varint()
            first = self.file.tell()
            position = first if wire == _VARINT else first + length
            if position > end:
                raise _Malformed
            yield number, wire, length if wire == _VARINT else first, position
        if position > self.size or self.size < end < math.inf:
            raise _Malformed

    def read_varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            if not (byte := self.file.read(1)):
                break
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return value
        raise _Malformed
