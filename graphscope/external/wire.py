"""Messages between us and a compiler's process: JSON, with arrays as raw bytes after it."""

from __future__ import annotations

import json
from typing import IO, Any

import numpy as np

from graphscope.ir.tensor import tensor_bytes
from graphscope.ir.types import dtype_name, numpy_dtype


def send(pipe: IO[bytes], message: Any) -> None:
    blobs: list[bytes | memoryview] = []

    def encoded(data: Any) -> Any:
        if isinstance(data, np.ndarray | np.generic | bytes):
            blobs.append(data if isinstance(data, bytes) else tensor_bytes(np.asarray(data)))
            type_ = None if isinstance(data, bytes) else [dtype_name(np.asarray(data)), data.shape]
            return {"size": len(blobs[-1]), "type": type_}
        if isinstance(data, dict):
            return {"items": [[key, encoded(value)] for key, value in data.items()]}
        return [encoded(item) for item in data] if isinstance(data, list | tuple) else data

    pipe.write(json.dumps(encoded(message)).encode() + b"\n")
    pipe.writelines(blobs)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Raises EOFError if the other side is gone."""

    def decoded(data: Any) -> Any:
        if isinstance(data, list):
            return [decoded(item) for item in data]
        if not isinstance(data, dict):
            return data
        if "items" in data:
            return {key: decoded(value) for key, value in data["items"]}
        if len(blob := pipe.read(data["size"])) < data["size"]:
            raise EOFError
        if data["type"] is None:
            return blob
        dtype, shape = data["type"]
        if dtype == "string":
            return np.array(json.loads(blob), object).reshape(shape)
        return np.frombuffer(blob, numpy_dtype(dtype)).reshape(shape).copy()

    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    return decoded(json.loads(line))
