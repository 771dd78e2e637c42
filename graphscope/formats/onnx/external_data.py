"""ONNX's external data: which files a model may read, and tensors that stay in them."""

from __future__ import annotations

import hashlib
import os
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import TensorProto, numpy_helper

from graphscope.base.errors import WeightsError, brief_error
from graphscope.base.files import LFS_HINT, LFS_PREFIX, is_inside
from graphscope.ir.tensor import Tensor, tensor_bytes
from graphscope.ir.types import Array, Type, byte_size, element_bits, numpy_dtype
from graphscope.ops.proto import DTYPE_CODES, decode_string

_KEPT_BYTES = 4096  # shapes, axes and scalars, which passes ask for again and again
_CHUNK_BYTES = 1 << 20
_MAX_OVERLAP = 64  # tied weights share bytes, but a file must not pass for one of any size


class DataFiles:
    """Locates the external data files of one model, and decides which it may read."""

    def __init__(self, where: str, model: Path | None, weights: Path | None) -> None:
        self.where = where
        self._model = model and model.absolute()
        self._weights = weights and weights.absolute()
        self._locations: dict[str, None] = {}
        self._allowed: dict[str, Path] = {}
        self.claimed: Counter[tuple[int, int]] = Counter()  # bytes, by device and inode

    def tensor(self, proto: TensorProto, dtype: str, name: str) -> Tensor:
        """Return a lazy tensor for a message whose data is external, and note its file."""
        span = _DataSpan(self, name, proto, dtype)
        self._locations[span.location] = None
        return _ExternalTensor(span, in_source=self._model is not None)

    def paths(self) -> list[Path]:
        """Return the data files that exist, both where they are read from and beside the model."""
        beside = (self._model and self._model.parent / each for each in self._locations)
        found = dict.fromkeys([*map(self._resolve, self._locations), *beside])
        return [path for path in found if path and os.path.isfile(path)]

    def allowed_path(self, location: str, name: str) -> Path:
        """Return the file for the tensor `name`, or raise WeightsError if it may not be read."""
        if location in self._allowed:
            return self._allowed[location]
        path, start = self._resolve(location), f"{self.where}: {name!r} is in {location}"
        if not location or "\0" in location:
            raise WeightsError(f"{self.where}: the external data of {name!r} names no valid file.")
        if path is None:
            raise WeightsError(f"{start}; pass it as `weights`.")
        if path != self._weights and not self._may_read(path):
            raise WeightsError(
                f"{start}, outside the model's folder; if you trust it, name that file with "
                "--weights."
            )
        if path.suffix == ".onnx" and path.name != Path(location).name:
            raise WeightsError(
                f"{self.where}: {path.name} is a model, but --weights must name {location}."
            )
        if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would never return
            raise WeightsError(f"{start}, which is a folder, a pipe or a device.")
        self._allowed[location] = path
        return path

    def _resolve(self, location: str) -> Path | None:
        """Return the file that a `location` refers to, preferring the user's `weights`."""
        if self._weights is not None:
            if self._weights.is_dir():
                return self._weights / location
            # One file cannot stand for several.
            if len(self._locations) == 1 or Path(location).name == self._weights.name:
                return self._weights
        return self._model and self._model.parent / location

    def _may_read(self, path: Path) -> bool:
        """Whether a path stays inside the folder of the model, or the folder given for weights."""
        folder = self._weights if self._weights and self._weights.is_dir() else None
        folder = folder or (self._model and self._model.parent)
        assert folder is not None
        if is_inside(path, folder):
            return True
        if self._model is None or not is_inside(path.parent, folder):
            return False
        # In a Hugging Face cache, the model and its data are both links into one folder.
        blobs = Path(os.path.realpath(self._model)).parent
        return blobs.name == "blobs" and Path(os.path.realpath(path)).parent == blobs


class _DataSpan:
    """The byte range of an external data file that holds one tensor.

    Nothing is checked until it is read, so that a model whose data is missing or wrong can still be
    viewed.
    """

    def __init__(self, files: DataFiles, name: str, proto: TensorProto, dtype: str) -> None:
        self.dtype, self.shape = dtype, tuple(proto.dims)
        self._files, self._name = files, name
        self._fields = {entry.key: decode_string(entry.value) for entry in proto.external_data}
        self.location = self._fields.get("location", "")
        self._is_packed = element_bits(dtype) < 8
        self.length = byte_size(Type(dtype, self.shape)) or 0
        self._is_counted = False

    def array(self) -> Array:
        """Read the tensor's data from the file."""
        with self._open() as file:
            data = file.read(self.length)
            if not self._is_packed:
                return np.frombuffer(data, numpy_dtype(self.dtype)).reshape(self.shape)
            packed = TensorProto(dims=self.shape, data_type=DTYPE_CODES[self.dtype], raw_data=data)
            return numpy_helper.to_array(packed)

    def digest(self) -> str:
        """Return the SHA-256 of the tensor's data, reading it in chunks unless it is packed."""
        if self._is_packed:
            return hashlib.sha256(tensor_bytes(self.array())).hexdigest()
        digest = hashlib.sha256()
        with self._open() as file:
            for done in range(0, self.length, _CHUNK_BYTES):
                digest.update(file.read(min(_CHUNK_BYTES, self.length - done)))
        return digest.hexdigest()

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """Open the file at the tensor's offset, after checking its path, offset and length."""
        location = self.location
        path = self._files.allowed_path(location, self._name)
        offset, length = self._byte_count("offset", 0), self._byte_count("length", self.length)
        if self.dtype == "string":
            raise self._error(f"{self._name!r} holds strings, which cannot be external")
        if length != self.length:
            raise self._error(
                f"{self._name!r} is given {length:,} bytes of {location}, but its shape takes "
                f"{self.length:,}"
            )
        try:
            with path.open("rb") as file:
                if file.read(len(LFS_PREFIX)) == LFS_PREFIX:
                    raise self._error(f"{location} is {LFS_HINT}")
                self._check_fit(os.fstat(file.fileno()), offset, path.name)
                file.seek(offset)
                yield file
        except (OSError, ValueError, MemoryError) as error:
            raise self._error(
                f"cannot read its weights from {location} ({brief_error(error)}); put that file "
                "beside the model or name it with --weights"
            ) from None

    def _check_fit(self, status: os.stat_result, offset: int, file_name: str) -> None:
        """Refuse a range that passes the file's end, or tensors that overlap in it too often."""
        if offset + self.length > status.st_size:
            raise self._error(f"{file_name} is truncated: {self._name!r} is cut off")
        if not self._is_counted:
            claimed, file = self._files.claimed, (status.st_dev, status.st_ino)
            if self.length > _KEPT_BYTES:
                if claimed[file] + self.length > _MAX_OVERLAP * status.st_size:
                    raise self._error(f"its tensors cover {file_name} over {_MAX_OVERLAP} times")
                claimed[file] += self.length
            self._is_counted = True

    def _byte_count(self, key: str, default: int) -> int:
        """Parse the "offset" or "length" entry of the tensor's external data."""
        text = self._fields.get(key, str(default))
        if not text.isdecimal() or len(text) > 20:
            raise self._error(f"the {key} of {self._name!r} is {text[:40]!r}, not a count of bytes")
        return int(text)

    def _error(self, text: str) -> WeightsError:
        """Return a WeightsError that names the model file."""
        return WeightsError(f"{self._files.where}: {text}.")


class _ExternalTensor(Tensor):
    """A tensor in an external data file, kept in memory only while its array is in use.

    All the model's data together may not fit. Small tensors stay in memory.
    """

    __slots__ = ("_weak_array", "_span")

    def __init__(self, span: _DataSpan, in_source: bool) -> None:
        super().__init__(span.dtype, span.shape, span.array, in_source=in_source)
        self._span = span
        self._weak_array: weakref.ref[Array] | None = None

    def array(self) -> Array:
        if self._span.length <= _KEPT_BYTES:
            return super().array()
        array = None if self._weak_array is None else self._weak_array()
        if array is None:
            array = self._span.array()
            array.flags.writeable = False
            self._weak_array = weakref.ref(array)
        return array

    def digest(self) -> str:
        if self._digest is None:
            self._digest = self._span.digest()
        return self._digest
