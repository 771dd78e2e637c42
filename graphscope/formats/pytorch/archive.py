"""The zip archive that `torch.export.save` writes: its JSON and raw weights, never its pickles."""

from __future__ import annotations

import ast
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, reraise
from graphscope.base.limits import MAX_FILE_BYTES, MAX_RANK, MAX_TENSOR_BYTES
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Dim, Type, byte_size, numpy_dtype, static_shape

# By torch's `ScalarType`.
DTYPES = dict(enumerate("uint8 int8 int16 int32 int64 float16 float32 float64".split(), start=1))
DTYPES |= {10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16"}
DTYPES |= {29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz"}
DTYPES |= {33: "float8_e8m0fnu", 34: "uint32", 35: "uint64"}
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError)
_ZIP_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, UnicodeError)
_MAX_EXPRESSION = 2000  # characters
_OPERATORS = {"Add": " + ", "Mul": "*", "FloorDiv": "//", "Mod": "%", "Pow": "^"}


def is_exported_program(path: Path) -> bool:
    """Whether the file is a zip archive that holds an exported program."""
    with suppress(*_ZIP_ERRORS):
        if os.path.isfile(path):
            with zipfile.ZipFile(path) as archive:
                return bool(_graph_members(archive))
    return False


def _graph_members(archive: zipfile.ZipFile) -> list[str]:
    """The archive's `ROOT/models/NAME.json`, with the usual name first."""
    paths = (name.split("/") for name in archive.namelist() if name.endswith(".json"))
    found = ["/".join(parts) for parts in paths if parts[-2:-1] == ["models"]]
    return sorted(found, key=lambda name: (not name.endswith("/model.json"), name))


class Archive:
    """A `.pt2` file. It is opened for each read, so nothing needs closing."""

    def __init__(self, path: Path) -> None:
        self._path, self._absolute = path, path.absolute()
        with zipfile.ZipFile(path) as archive:
            self._sizes = {each.filename: each.file_size for each in archive.infolist()}
            self.graphs = _graph_members(archive)
        self._root, _, file = self.graphs[0].rpartition("models/")
        self._name = file.removesuffix(".json")

    def read(self, member: str, limit: int = MAX_FILE_BYTES // 4) -> bytes:
        """A member's bytes, unless it unpacks to more than `limit`."""
        if self._sizes.get(member, 0) > limit:
            raise GraphscopeError(f"{self._path}: {member} is over the limit of {limit:,} bytes.")
        with reraise(f"{self._path}: cannot read {member}", KeyError, *_ZIP_ERRORS):
            with zipfile.ZipFile(self._absolute) as archive:
                return archive.read(member)

    def weight(self, name: str, type_: Type) -> Tensor | None:
        """The parameter, buffer or constant with this name, or None if its type is not static."""
        dtype, shape = type_.dtype, static_shape(type_.shape)
        if dtype is None or shape is None:
            return None
        if (byte_size(type_) or 0) > MAX_TENSOR_BYTES:
            raise GraphscopeError(f"{self._path}: {name} claims over {MAX_TENSOR_BYTES:,} bytes.")

        def load() -> Array:
            errors = (GraphscopeError, OverflowError, *MALFORMED)
            with reraise(f"{self._path}: cannot read {name}", *errors, as_=WeightsError):
                return self._load(name, numpy_dtype(dtype), shape)

        return Tensor(dtype, shape, load, in_source=True)

    def _load(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        """Read a tensor, which is a view of a member's bytes. numpy checks its bounds."""
        folder, entry = self._weights[name]
        if entry["use_pickle"]:
            raise ValueError("it is pickled, and a pickle could run code")
        meta, data = entry["tensor_meta"], self.read(folder + entry["path_name"], MAX_TENSOR_BYTES)
        strides = [each["as_int"] * dtype.itemsize for each in meta["strides"]]
        offset = meta["storage_offset"]["as_int"] * dtype.itemsize
        return np.ndarray(shape, dtype, data, offset, strides)

    @cached_property
    def _weights(self) -> dict[str, tuple[str, Mapping[str, Any]]]:
        """Each tensor's folder, and its entry in that folder's table."""
        found: dict[str, tuple[str, Mapping[str, Any]]] = {}
        for kind in ("weights", "constants"):
            folder = f"{self._root}data/{kind}/"
            if (table := f"{folder}{self._name}_{kind}_config.json") in self._sizes:
                entries = json.loads(self.read(table))["config"]
                found |= {name: (folder, entry) for name, entry in entries.items()}
        return found


def tensor_type(meta: Mapping[str, Any]) -> Type:
    """The type in a tensor's description."""
    if len(sizes := meta["sizes"]) > MAX_RANK:
        raise ValueError(f"a tensor has more than {MAX_RANK} dimensions")
    return Type(DTYPES.get(meta["dtype"]), tuple(map(_dimension, sizes)))


def _dimension(size: Mapping[str, Any]) -> Dim:
    """A size: a number, or sympy's text for a dynamic one, which is parsed and never evaluated."""
    if "as_int" in size:
        if not 0 <= (number := int(size["as_int"])) < 1 << 63:
            raise ValueError(f"a tensor has the size {number}")
        return number
    with suppress(SyntaxError, *MALFORMED):
        if len(text := size["as_expr"]["expr_str"]) <= _MAX_EXPRESSION:
            return _formula(ast.parse(text, mode="eval").body)
    return None


def _formula(node: Any, *, is_nested: bool = False) -> str:
    """Write sympy's `Mul(Integer(2), Symbol('s0'))` as `2*s0`."""
    name = node.func.id
    if name in ("Symbol", "Integer"):
        return ast.unparse(node.args[0]).strip("'")
    if name not in _OPERATORS:
        return f"{name}({', '.join(map(_formula, node.args))})"
    text = _OPERATORS[name].join(_formula(each, is_nested=True) for each in node.args)
    return f"({text})" if is_nested and name != "Mul" else text
