"""Reads ONNX tensors, embedded, sparse or in external data files, as lazy Tensors."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error, reraise
from graphscope.base.limits import MAX_RANK, MAX_TENSOR_BYTES
from graphscope.base.wording import format_bytes
from graphscope.formats.onnx.external_data import DataFiles
from graphscope.formats.onnx.limits import MAX_EXPANSION_BYTES
from graphscope.formats.onnx.metadata import read_metadata
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, format_shape, numpy_dtype
from graphscope.ops.proto import DTYPE_NAMES

_PLAIN = ("float32", "int64")
_SPARSEST = 100  # elements for each one stored; only zeros beyond that count as expansion


class TensorReader:
    """Turns one model's tensor messages into Tensors that decode their data on first use."""

    def __init__(self, where: str, model: Path | None, weights: Path | None) -> None:
        """`where` starts each error; external data is looked for beside `model` or in `weights`."""
        self._where, self._in_source = where, model is not None
        self.data_files = DataFiles(where, model, weights)
        self._zero_bytes = 0

    def read_dense(self, proto: TensorProto, name: str) -> Tensor:
        """Return a TensorProto as a lazy Tensor, with its metadata. `name` is for errors."""
        tensor = self._lazy_tensor(proto, name)
        tensor.source_metadata = read_metadata(proto)
        return tensor

    def _lazy_tensor(self, proto: TensorProto, name: str) -> Tensor:
        """Return a Tensor that decodes the message, or reads its external data, on first use."""
        shape = tuple(proto.dims)
        dtype = self._checked_dtype(proto.data_type, shape, name)
        if proto.data_location == TensorProto.EXTERNAL:
            return self.data_files.tensor(proto, dtype, name)

        def load() -> Array:
            try:
                if dtype == "string":  # onnx would pad each to the length of the longest
                    texts = [item.decode() for item in proto.string_data]
                    return np.array(texts, object).reshape(shape)
                if dtype in _PLAIN and proto.HasField("raw_data"):  # several times quicker
                    return np.frombuffer(proto.raw_data, dtype).reshape(shape)
                return numpy_helper.to_array(proto)
            except (ValueError, TypeError, IndexError, OverflowError, MemoryError) as error:
                raise WeightsError(
                    f"{self._where}: the data of {name!r} is missing or does not fit its shape "
                    f"({brief_error(error)})."
                ) from None

        return Tensor(dtype, shape, load, in_source=self._in_source)

    def read_sparse(self, proto: SparseTensorProto, name: str) -> Tensor:
        """Return a sparse tensor as a lazy dense Tensor, unless the model has too many zeros."""
        values, indices = self.read_dense(proto.values, name), self.read_dense(proto.indices, name)
        shape = tuple(proto.dims)
        dtype = numpy_dtype(self._checked_dtype(proto.values.data_type, shape, name))
        self._zero_bytes += max(0, math.prod(shape) - _SPARSEST * values.size) * dtype.itemsize
        if self._zero_bytes > MAX_EXPANSION_BYTES:
            raise GraphscopeError(
                f"{self._where}: with {name!r}, its sparse tensors stand for over "
                f"{format_bytes(MAX_EXPANSION_BYTES)} of zeros, which is the limit."
            )

        def load() -> Array:
            where, items = indices.array(), values.array()
            with reraise(
                f"{self._where}: sparse tensor {name!r} is malformed",
                ValueError,
                TypeError,
                IndexError,
                MemoryError,
                as_=WeightsError,
            ):
                flat = where if where.ndim == 1 else np.ravel_multi_index(tuple(where.T), shape)
                array = np.zeros(math.prod(shape), dtype)
                if values.dtype == "string":
                    array[:] = ""
                array[flat] = items
            return array.reshape(shape)

        tensor = Tensor(values.dtype, shape, load, in_source=self._in_source)
        tensor.source_metadata = values.source_metadata
        return tensor

    def _checked_dtype(self, code: int, shape: tuple[int, ...], name: str) -> str:
        """Return the dtype for an ONNX type code, after checking that such a tensor can exist."""
        dtype = DTYPE_NAMES.get(code)
        if dtype is None:
            fault = f"has the unknown element type {code}"
        elif len(shape) > MAX_RANK:
            fault = f"has rank {len(shape):,}, and the limit is {MAX_RANK}"
        elif min(shape, default=0) < 0:
            fault = f"has a negative size ({format_shape(shape)})"
        # Even an empty array cannot be made with other sizes that large.
        elif math.prod(filter(None, shape)) * numpy_dtype(dtype).itemsize > MAX_TENSOR_BYTES:
            limit = format_bytes(MAX_TENSOR_BYTES)
            fault = f"is {format_shape(shape)}, and the limit for one tensor is {limit}"
        else:
            return dtype
        raise GraphscopeError(f"{self._where}: tensor {name!r} {fault}.")
