"""ONNX tensors as lazy Tensors: embedded, sparse, or in external data files."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from graphscope.ir.errors import GraphscopeError, WeightsError, one_line
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, numpy_dtype
from graphscope.ops.proto import DTYPE_NAMES


class TensorReader:
    def __init__(self, where: str, model: Path | None, weights: Path | None) -> None:
        self._where = where
        self._model = model and model.absolute()
        self._weights = weights and weights.absolute()
        self.data_files: dict[Path, None] = {}

    def dense(self, proto: TensorProto, name: str) -> Tensor:
        dtype = DTYPE_NAMES.get(proto.data_type)
        if dtype is None or any(dim < 0 for dim in proto.dims):
            raise GraphscopeError(f"{self._where}: tensor {name!r} has no valid type or shape.")
        external = proto.data_location == TensorProto.EXTERNAL
        if external and (path := self._data_file(proto)):
            self.data_files[path] = None

        def load() -> Array:
            try:
                return self._external(proto, name) if external else numpy_helper.to_array(proto)
            except (ValueError, TypeError, IndexError, OverflowError) as error:
                raise WeightsError(
                    f"{self._where}: the data of {name!r} is missing or does not fit its shape "
                    f"({one_line(error)})."
                ) from None

        return Tensor(dtype, tuple(proto.dims), load, in_source=self._model is not None)

    def sparse(self, proto: SparseTensorProto, name: str) -> Tensor:
        values, indices = self.dense(proto.values, name), self.dense(proto.indices, name)
        shape = tuple(proto.dims)

        def load() -> Array:
            where = indices.array()
            try:
                flat = where if where.ndim == 1 else np.ravel_multi_index(tuple(where.T), shape)
                array = np.zeros(math.prod(shape), numpy_dtype(values.dtype))
                array[flat] = values.array()
            except (ValueError, TypeError, IndexError) as error:
                text = f"{self._where}: sparse tensor {name!r} is malformed ({one_line(error)})."
                raise WeightsError(text) from None
            return array.reshape(shape)

        return Tensor(values.dtype, shape, load, in_source=values.in_source)

    def _data_file(self, proto: TensorProto) -> Path | None:
        location = _external_fields(proto).get("location", "")
        if self._weights is not None:
            return self._weights / location if self._weights.is_dir() else self._weights
        return self._model and self._model.parent / location

    def _external(self, proto: TensorProto, name: str) -> Array:
        fields, path = _external_fields(proto), self._data_file(proto)
        location = fields.get("location", "")
        if path is None:
            raise WeightsError(f"{self._where}: {name!r} is in {location}; pass it as `weights`.")
        if not self._may_read(path):
            raise WeightsError(
                f"{self._where}: {name!r} is in {location}, outside the model's folder; "
                "if you trust it, name that file with --weights."
            )
        if path.suffix == ".onnx" and path.name != Path(location).name:
            raise WeightsError(
                f"{self._where}: {path.name} is a model, but --weights must name {location}."
            )
        dtype = numpy_dtype(DTYPE_NAMES[proto.data_type])
        plain_size = math.prod(proto.dims) * dtype.itemsize
        offset, length = int(fields.get("offset", 0)), int(fields.get("length", -1))
        try:
            size = path.stat().st_size
            if offset + length > size or offset > size:
                raise WeightsError(f"{self._where}: {path.name} is truncated: {name!r} is cut off.")
            with path.open("rb") as file:
                file.seek(offset)
                data = file.read(length if length >= 0 else min(plain_size, size))
        except OSError as error:
            raise WeightsError(
                f"{self._where}: cannot read its weights from {location} ({one_line(error)}); "
                "put that file beside the model or name it with --weights."
            ) from None
        if dtype.kind in "biufc" and len(data) == plain_size:
            return np.frombuffer(data, dtype).reshape(proto.dims)
        packed = TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=data)
        return numpy_helper.to_array(packed)

    def _may_read(self, path: Path) -> bool:
        if self._weights is not None:
            return path.resolve().is_relative_to(self._weights.resolve())
        assert self._model is not None
        # In a download cache, the model and its data are both links into one folder of blobs.
        folders = (self._model.parent.resolve(), self._model.resolve().parent)
        return any(path.resolve().is_relative_to(folder) for folder in folders)


def _external_fields(proto: TensorProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in proto.external_data}
