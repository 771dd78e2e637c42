"""Reading arrays from .npz, .npy, JSON and ONNX's .pb files, which may be a stranger's."""

from __future__ import annotations

import json
import math
import tokenize
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, reraise
from graphscope.base.files import LFS_HINT, LFS_PREFIX, read_bytes
from graphscope.base.limits import MAX_FILE_BYTES
from graphscope.base.wording import format_bytes
from graphscope.ir.types import Array, format_shape
from graphscope.request.inputs.image_files import SIGNATURES, ImageFile

UNNAMED = ""
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
# numpy reads a header as a Python literal, and lets the parser's errors through.
_NPY_FAULTS = (ValueError, TypeError, OverflowError, IndexError, SyntaxError, tokenize.TokenError)


@dataclass(frozen=True)
class JsonData:
    """A JSON value, which becomes an array only if an input takes it."""

    content: Any

    def array(self, what: str) -> Array:
        """Convert nested lists to an array. `what` names it in errors."""
        try:
            array = np.array(self.content)
        except ValueError:
            raise GraphscopeError(f"{what} has rows of different lengths.") from None
        if array.dtype == object:
            raise GraphscopeError(f"{what} must be nested lists of 64-bit numbers, or of text.")
        return array


def read_arrays(path: Path) -> Mapping[str, Array | JsonData | ImageFile]:
    """Read what a file holds, by name. An array with no name of its own has the key UNNAMED."""
    start = read_bytes(path, len(LFS_PREFIX))
    if not start or start == LFS_PREFIX:
        raise GraphscopeError(f"{path}: {f'this is {LFS_HINT}' if start else 'the file is empty'}.")
    if not start.startswith((b"PK", b"\x93NUMPY")):
        if path.suffix == ".pb":
            return {UNNAMED: read_tensor(path)[1]}
        if start.startswith(SIGNATURES):
            return {UNNAMED: ImageFile(path)}
        if path.suffix.lower() == ".json" or decode_text(start).lstrip()[:1] in ("{", "["):
            return _read_json(path)
        raise GraphscopeError(f"{path}: this is not an .npz, .npy, .pb, JSON, PNG or JPEG file.")
    with reraise(
        f"{path}: cannot read its arrays", *_ZIP_FAULTS, *_NPY_FAULTS, OSError, MemoryError
    ):
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if start.startswith(b"PK"):
                return _read_npz(file, path.stat().st_size)
            return {UNNAMED: _read_npy(file, path.stat().st_size, "the array")}


def read_tensor(path: Path) -> tuple[str, Array]:
    """The name and the data of a serialised TensorProto."""
    from onnx import TensorProto

    from graphscope.formats.onnx.tensors import TensorReader

    data = read_bytes(path)
    try:
        proto = TensorProto.FromString(data)
    except Exception:  # protobuf's DecodeError, or a UnicodeDecodeError
        raise GraphscopeError(f"{path}: this is not an ONNX tensor, or is truncated.") from None
    if proto.data_location == TensorProto.EXTERNAL:
        raise GraphscopeError(f"{path}: its data is in another file, which an input's may not be.")
    return proto.name, TensorReader(str(path), None, None).read_dense(proto, proto.name).array()


def _read_json(path: Path) -> dict[str, JsonData]:
    """Read a JSON object's members by name, or any other value as UNNAMED."""
    with reraise(f"{path}: this is not valid JSON", ValueError, RecursionError):
        content = json.loads(
            decode_text(read_bytes(path), errors="strict"), object_pairs_hook=_unique
        )
    named = content if isinstance(content, dict) else {UNNAMED: content}
    return {name: JsonData(each) for name, each in named.items()}


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a key that stands twice."""
    counts = Counter(key for key, _ in pairs)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise ValueError(f"it has the key {repeated[0]!r} twice")
    return dict(pairs)


def _read_npz(file: IO[bytes], size: int) -> dict[str, Array]:
    """Read the arrays of an .npz of `size` bytes, within the limit on unpacking."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > max(size, MAX_FILE_BYTES):
            limit = format_bytes(MAX_FILE_BYTES)
            raise ValueError(f"they unpack to {format_bytes(unpacked)}, and the limit is {limit}")
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            # zipfile unpacks the other methods without regard to the size that an entry states.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name!r} is not compressed as numpy does it")
            with archive.open(entry) as member:
                arrays[name] = _read_npy(member, entry.file_size, repr(name))
    return arrays


def _read_npy(file: IO[bytes], size: int, what: str) -> Array:
    """Read one .npy, checking its header first: numpy makes room for whatever that claims."""
    if file.read(6) != b"\x93NUMPY":
        raise ValueError(f"{what} is not an array")
    read_header = np.lib.format.read_array_header_2_0
    if file.read(2) == b"\1\0":
        read_header = np.lib.format.read_array_header_1_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(f"{what} holds pickled objects, which could run code")
    if dtype.kind not in "biufcSU":
        raise ValueError(f"{what} holds {dtype}, not numbers or text")
    if math.prod(shape) * max(dtype.itemsize, 1) > size - file.tell():
        raise ValueError(f"{what} is {format_shape(shape)}, but its data is cut off")
    file.seek(0)
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    return np.char.decode(array) if dtype.kind == "S" else array
