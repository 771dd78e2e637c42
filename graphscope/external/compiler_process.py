"""An external compiler running in a child process, and the model files that it is given."""

from __future__ import annotations

import errno
import itertools
import os
import tempfile
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.base.files import read_bytes, write_bytes
from graphscope.external.adapters import COMPILERS
from graphscope.external.adapters.base import CompilerAdapter
from graphscope.external.events import EVENT_TYPES, CompilerEvent
from graphscope.external.providers.adapter import ProviderAdapter
from graphscope.external.providers.catalogue import PROVIDERS, find_provider
from graphscope.formats import find_undecoded_name
from graphscope.ir.graph import Graph
from graphscope.ops.own import is_layer
from graphscope.process.child import NO_ROOM_ADVICE, ChildProcess
from graphscope.process.time_limit import no_answer_text

Failure = Literal["error", "crash", "hang"]
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 14
_CHILD = """
import sys
from graphscope.external.worker import serve_adapter
from {0.__module__} import {0.__name__}
serve_adapter({0.__name__}(*sys.argv[1:]))
"""


class ExternalCompilerFailed(Exception):
    """The external compiler raised, or its process died. `pass_name` is "" if it is not known."""

    def __init__(self, text: str, pass_name: str = "", symptom: Failure = "error") -> None:
        super().__init__(text)
        self.pass_name, self.symptom = pass_name, symptom


class RenamedResults(dict[str, Any]):
    """The outputs of a model that had to be fed by position, as a compiler renamed its inputs."""

    def __init__(self, outputs: Mapping[str, Any], renamed: Mapping[str, str]) -> None:
        super().__init__(outputs)
        old, new = next(iter(renamed.items()))
        self.complaint = (
            f"the input {old!r} is renamed {new!r}, so code that feeds it by name goes wrong; "
            "fed by position, the results are right"
        )


@dataclass(frozen=True)
class CompilerSettings:
    """What --option and --timeout say: an external compiler's own settings, and its time limit."""

    options: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None  # seconds, for each compilation or run


def find_adapter(name: str) -> CompilerAdapter:
    """Return the adapter for the word after --with, or raise."""
    if name in COMPILERS:
        return COMPILERS[name]
    if find_provider(str(name)):
        return ProviderAdapter(name)
    hint = did_you_mean(str(name), [*COMPILERS, *PROVIDERS])
    raise GraphscopeError(f"{name!r} is not a compiler that we can trace; {hint}")


class CompilerProcess:
    """An external compiler's adapter, served by a child process that restarts after a crash."""

    def __init__(self, name: str, settings: CompilerSettings | None = None) -> None:
        self.adapter, self.settings = copy(find_adapter(name)), settings or CompilerSettings()
        self.name, self.version = self.adapter.name, ""
        self.adapter.options = dict(self.settings.options)
        self.timeout = self.settings.timeout or self.adapter.timeout  # a search may shorten it
        self._child = ChildProcess(_CHILD.format(type(self.adapter)), *self.adapter.arguments)
        self._child.channel.put((self.adapter.options, self.timeout))  # it imports while we work
        self.folder = self._child.folder
        self._files = itertools.count()
        self._is_ready = self._is_streaming = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()

    def new_path(self, suffix: str = "") -> Path:
        """An unused path in the child's folder."""
        return self.folder / f"{next(self._files)}{suffix}"

    def write_case_file(self, model: bytes) -> Path:
        """Write a serialized model into the folder, over the last one, and return its path."""
        write_bytes(path := self.folder / "case.onnx", model)
        return path

    def file_for(self, graph: Graph, *, as_loaded: bool) -> Path:
        """Return a file of `graph` that the compiler can read, and write one if need be.

        If the graph is `as_loaded`, the user's own file is best: even an export can hide a fault.
        """
        from graphscope.formats.onnx.writer import save_model

        # The compilers' Python bindings cannot return a name that is not UTF-8.
        files = graph.source.files if as_loaded and not find_undecoded_name(graph) else ()
        if files and files[0].suffix in self.adapter.reads:
            if all(path == files[0].with_suffix(path.suffix) for path in files):
                require_weights(graph)
                return files[0].absolute()
        path = self.new_path(".onnx")  # some go by the suffix
        if len(files) == 1 and is_binary_onnx(files[0]):
            require_weights(graph)
            path.symlink_to(files[0].absolute())
            return path
        require_exportable(graph, self.name)
        save_model(graph, path)
        return path

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the adapter in the child. Raises ExternalCompilerFailed."""
        if self._is_streaming:  # events that nobody read would be taken for this reply
            self._restart()
        self.wait_until_ready()
        self._child.channel.put((method, *arguments))
        return self._receive()

    def run(self, graph: Graph, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Run the model that the child last loaded, which was made from `graph`."""
        read = [op.name for op in graph.required_inputs() if graph.is_used(op.outputs[0])]
        results, renamed = self.call("run", dict(feeds), read, [op.name for op in graph.outputs()])
        return RenamedResults(results, renamed) if renamed else dict(results)

    def events(self, model: Path) -> Iterator[CompilerEvent]:
        """Compile a model file, and yield the adapter's events as they arrive."""
        reply = self.call("events", model, self.new_path())
        while reply is not None:
            self._is_streaming = True
            yield EVENT_TYPES[reply[0]](*reply[1:])
            self._is_streaming = False
            reply = self._receive()

    def require_room(self) -> None:
        """Raise if the folder's disk is full, which compilers report as a fault of the model's."""
        try:
            sizes = [path.lstat().st_size for path in self.folder.rglob("*")]
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.seek(max(sizes, default=0))  # in case the limit is on the size of a file
                file.write(bytes(_PROBE_BYTES))
        except OSError as error:
            if error.errno in _FULL:
                raise self._no_room() from None

    def _no_room(self) -> GraphscopeError:
        """The error for a temporary folder whose disk is full."""
        where = self.folder.parent
        return GraphscopeError(f"{where}: {self.name} cannot write there; {NO_ROOM_ADVICE}")

    def wait_until_ready(self) -> None:
        """Wait until the child has imported the compiler, and set `version`; raise if it cannot."""
        if not self._is_ready:
            self._is_ready, self.version = True, ""
            try:
                self.version = self._receive()
            except ExternalCompilerFailed as failure:
                raise GraphscopeError(f"{self.name} does not start ({failure}).") from None

    def _restart(self) -> None:
        """Replace the child with one that has yet to report that it is ready."""
        self._child.restart()
        self._child.channel.put((self.adapter.options, self.timeout))
        self._is_ready = self._is_streaming = False

    def _death(self, pass_name: str) -> ExternalCompilerFailed:
        """Restart the child, which has ended, and return the error that says how it did."""
        status = self._child.wait()
        self.require_room()
        self._restart()
        if status.timed_out_after is None:
            return ExternalCompilerFailed(
                f"its process died with {status.cause}", pass_name, "crash"
            )
        return ExternalCompilerFailed(no_answer_text(status.timed_out_after), pass_name, "hang")

    def _receive(self) -> Any:
        """Return the value of the child's next reply, or raise the error that it stands for."""
        running = ""
        try:
            with self._child.time_limit(self.timeout if self.version else None):
                while (reply := self._child.channel.get())[0] == "in":
                    running = reply[1]
        except EOFError:
            raise self._death(running) from None
        status, value = reply
        if status == "unavailable":
            raise GraphscopeError(
                f"--with {self.name}: {value}" + "." * (not value.endswith((".", "?")))
            )
        if status == "missing":
            raise GraphscopeError(
                f"--with {self.name} needs a package that is not installed; "
                f'run pip install "{self.adapter.requirement}".'
            )
        if status == "cannot":
            raise GraphscopeError(
                f"this version of {self.name} cannot be stepped, as {value}; "
                f"{self.adapter.tested_version} can."
            )
        if status == "failed":
            pass_name, text = value
            if any(os.strerror(number).lower() in text.lower() for number in _FULL):
                raise self._no_room()
            self.require_room()
            raise ExternalCompilerFailed(text, pass_name)
        return value


def require_exportable(graph: Graph, compiler: str) -> None:
    """Raise if the graph has a layer that ONNX cannot express."""
    from graphscope.ops.expansions import has_expansion

    if op := next((op for op in graph.ops() if is_layer(op) and not has_expansion(op.kind)), None):
        raise GraphscopeError(
            f"{graph.source.name}: {compiler} is given ONNX, which has no {op.kind}; "
            f"--output can cut the model before {op.name}."
        )


def require_weights(graph: Graph) -> None:
    """Raise unless we may read all the graph's weights; an external compiler would not check."""
    for tensor in graph.tensors():
        tensor.digest()


def is_binary_onnx(path: Path) -> bool:
    """Whether a file begins as an ONNX protobuf does, whatever its suffix."""
    return os.path.isfile(path) and read_bytes(path, 1) == b"\x08"
