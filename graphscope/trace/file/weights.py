"""Where a trace's tensors live. Tiny ones are inline; the rest are named by their hash, and found
in the source model or, if a pass computed them, in a folder beside the trace."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error, reraise
from graphscope.base.files import is_inside, write_bytes
from graphscope.formats import read_model
from graphscope.ir.graph import Source
from graphscope.ir.tensor import Tensor, array_from_bytes, tensor_bytes
from graphscope.ir.types import Array, Type, byte_size, is_tensor
from graphscope.trace.file.codec import check_dtype, check_shape

INLINE_BYTES = 64
_DIGEST = re.compile(r"[0-9a-f]{64}")


def weights_folder(trace: Path) -> Path:
    """The folder beside a trace file that holds its computed tensors."""
    return trace.with_name(trace.name.removesuffix(".gz") + ".weights")


def describe_tensor(tensor: Tensor, *, hashed: bool = True) -> dict[str, Any]:
    """Encode a tensor as its type, with its data if it is tiny, or else (if `hashed`) its hash."""
    fields: dict[str, Any] = {"dtype": tensor.dtype, "shape": tensor.shape}
    try:
        if tensor.size <= INLINE_BYTES and (byte_size(tensor.type) or 0) <= INLINE_BYTES:
            fields["data"] = base64.b64encode(tensor_bytes(tensor.array())).decode()
        elif hashed:
            fields |= {"sha256": tensor.digest(), "in": "model" if tensor.in_source else "folder"}
    except WeightsError:
        pass  # a model without its weights still has a trace to view
    return fields


class WeightsWriter:
    """Encodes each tensor that it is called with, and stores computed ones in the folder."""

    def __init__(self, trace: Path) -> None:
        self._folder = weights_folder(trace)
        self._written: set[str] = set()
        self._created: list[Path] = []
        plain = trace.name.removesuffix(".gz")
        self._namesake = trace.with_name(f"{plain}.gz" if plain == trace.name else plain)

    def __call__(self, tensor: Tensor) -> dict[str, Any]:
        fields = describe_tensor(tensor)
        if fields.get("in") == "folder" and fields["sha256"] not in self._written:
            self._written.add(fields["sha256"])
            try:
                data = tensor_bytes(tensor.array())
            except WeightsError:
                return fields  # a trace that came without its folder is saved without it
            path = self._folder / fields["sha256"]
            self._created += [each for each in (self._folder, path) if not each.exists()]
            self._folder.mkdir(exist_ok=True)
            write_bytes(path, data)
        return fields

    def discard(self) -> None:
        """Remove the files that this writer created, since the trace was not written."""
        for path in reversed(self._created):
            with suppress(OSError):
                path.rmdir() if path is self._folder else path.unlink()

    def remove_stale(self) -> None:
        """Remove what only an earlier trace of this name needed."""
        if self._namesake.exists():
            return  # the folder is shared, so that a trace still runs after `gzip`
        for path in self._folder.glob("*"):
            if _DIGEST.fullmatch(path.name) and path.name not in self._written:
                path.unlink()


class WeightsReader:
    """Decodes tensors, whose data is loaded on first use from the trace, folder or model."""

    def __init__(self, trace: Path | None, source: Source, model: Path | None) -> None:
        self._trace, self._source = trace and trace.absolute(), source
        self._model = model and model.absolute()
        self._where = trace or source.name

    def __call__(self, fields: Mapping[str, Any]) -> Tensor:
        dtype, shape = check_dtype(fields["dtype"]), check_shape(fields["shape"], int)
        if min(shape, default=0) < 0 or not is_tensor(dtype):
            raise ValueError("a tensor's type is malformed")
        digest, in_model = fields.get("sha256"), fields.get("in") == "model"
        if digest is not None and not _DIGEST.fullmatch(digest):
            raise ValueError("a tensor's sha256 is malformed")

        def load() -> Array:
            if "data" not in fields and digest is None:
                raise WeightsError(f"{self._where}: the trace was recorded without weights.")
            if in_model:
                return self._read_from_model(Type(dtype, shape), str(digest))
            with reraise(
                f"{self._where}: a tensor is corrupt",
                ValueError,
                TypeError,
                AttributeError,
                as_=WeightsError,
            ):
                data = self._read_file(digest) if digest else base64.b64decode(fields["data"])
                return array_from_bytes(data, dtype, shape)

        return Tensor(dtype, shape, load, in_source=in_model, digest=digest)

    def _read_file(self, digest: str) -> bytes:
        """Read a computed tensor's bytes from the folder, and check them against their hash."""
        assert self._trace is not None
        folder = weights_folder(self._trace)
        if not is_inside(folder / digest, self._trace.parent):
            raise WeightsError(f"{self._where}: {folder.name} links to outside the trace's folder.")
        try:
            if not stat.S_ISREG((folder / digest).stat().st_mode):
                raise OSError("it is not a file")
            data = (folder / digest).read_bytes()
        except OSError as error:
            raise WeightsError(
                f"{self._where}: cannot read its computed weights ({brief_error(error)}); "
                f"keep the folder {folder.name} beside the trace."
            ) from None
        if hashlib.sha256(data).hexdigest() != digest:
            raise WeightsError(f"{self._where}: {folder.name}/{digest} has been altered.")
        return data

    def _read_from_model(self, type_: Type, digest: str) -> Array:
        """Find the tensor with this type and hash in the source model."""
        for tensor in self._model_tensors.get(type_, ()):
            if tensor.digest() == digest:
                return tensor.array()
        raise WeightsError(f"{self._where}: the weights of {self._source.name} have changed since.")

    @cached_property
    def _model_tensors(self) -> dict[Type, list[Tensor]]:
        """The source model's tensors by type. Raises unless it is the model that was recorded."""
        assert self._trace is not None
        path = self._model or self._trace.parent / Path(self._source.name).name
        if not (os.path.isfile(path) and (self._model or is_inside(path, self._trace.parent))):
            raise WeightsError(
                f"{self._where}: its weights are in {self._source.name}, which is not "
                f"{f'at {path}' if self._model else 'beside it; name that model with --weights'}."
            )
        try:
            graph = read_model(path)
        except GraphscopeError as error:
            raise WeightsError(str(error)) from None
        if graph.source.sha256 != self._source.sha256:
            raise WeightsError(f"{self._where}: {path} is not the model that it was recorded from.")
        found: dict[Type, list[Tensor]] = {}
        for tensor in graph.tensors():
            found.setdefault(tensor.type, []).append(tensor)
        return found
