"""Messages between a parent and a child: a line of JSON, with any arrays as raw bytes after it."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np

from graphscope.ir.tensor import array_from_bytes, tensor_bytes
from graphscope.ir.types import dtype_name


class Channel(NamedTuple):
    """One side's two pipes to the other."""

    incoming: IO[bytes]
    outgoing: IO[bytes]

    def put(self, message: Any) -> None:
        """Send plain data, bytes, paths and arrays. If the other side is gone, reads show it."""
        blobs: list[bytes | memoryview] = []

        def encode(data: Any) -> Any:
            if isinstance(data, bytes):
                blobs.append(data)
                return {"size": len(data), "type": None}
            if isinstance(data, np.ndarray | np.generic):
                blobs.append(tensor_bytes(array := np.asarray(data)))
                return {"size": len(blobs[-1]), "type": [dtype_name(array), array.shape]}
            if isinstance(data, dict):
                return {"items": [[key, encode(value)] for key, value in data.items()]}
            return [encode(item) for item in data] if isinstance(data, list | tuple) else data

        line = json.dumps(encode(message), default=os.fspath).encode() + b"\n"
        with suppress(BrokenPipeError, ValueError):  # the second, if another thread has closed it
            self.outgoing.writelines([line, *blobs])
            self.outgoing.flush()

    def get(self) -> Any:
        """Wait for the next message, or raise EOFError if the other side is gone.

        Tuples arrive as lists, and paths as strings.
        """

        def decode(data: Any) -> Any:
            if isinstance(data, list):
                return [decode(item) for item in data]
            if not isinstance(data, dict):
                return data
            if "items" in data:
                return {key: decode(value) for key, value in data["items"]}
            if len(blob := self.incoming.read(data["size"])) < data["size"]:
                raise EOFError
            if data["type"] is None:
                return blob
            return array_from_bytes(blob, *data["type"]).copy()

        for line in self.lines():
            return decode(json.loads(line))
        raise EOFError

    def lines(self) -> Iterator[bytes]:
        """Yield each whole incoming line, until the other side is gone or this one is closed."""
        with suppress(ValueError):
            while (line := self.incoming.readline()).endswith(b"\n"):
                yield line

    def close(self) -> None:
        self.incoming.close()
        with suppress(BrokenPipeError):
            self.outgoing.close()


def connect_to_parent() -> Channel:
    """In a ChildProcess, take over stdin and stdout as the channel to the parent.

    From then on, nothing that a plugin or a library prints or reads can reach the pipes, and being
    cancelled raises KeyboardInterrupt, so that the child can clean up.
    """
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return channel
