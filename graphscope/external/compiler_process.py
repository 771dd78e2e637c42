"""Another compiler, at arm's length: in a child process, and with a folder of its own."""

from __future__ import annotations

import atexit
import contextlib
import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from graphscope.base.errors import GraphscopeError, one_line, suggestion
from graphscope.base.files import read_bytes, whole_file
from graphscope.external.adapters import COMPILERS
from graphscope.external.adapters.base import Snapshot, cause_of_death
from graphscope.external.wire import receive, send
from graphscope.formats import undecoded_name
from graphscope.ir.graph import Graph
from graphscope.ir.tensor import Tensor
from graphscope.ops.own import is_layer

_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 14
_NO_ROOM = "free some disk space, or point TMPDIR at another disk."


class ToolFailed(Exception):
    """The compiler raised, or its process died. `place` is the pass, if that is known."""

    def __init__(self, text: str, place: str = "", *, crashed: bool = False) -> None:
        super().__init__(text)
        self.place, self.crashed = place, crashed


class Tool:
    def __init__(self, name: str) -> None:
        if name not in COMPILERS:
            hint = suggestion(str(name), COMPILERS)
            raise GraphscopeError(f"{name!r} is not a compiler that we can trace; {hint}")
        self.compiler, self.name, self.version = COMPILERS[name], name, ""
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="graphscope-"))
        except OSError as error:
            text = f"cannot make a temporary folder for {name} ({one_line(error)})"
            raise GraphscopeError(f"{text}; {_NO_ROOM}") from None
        self._files = itertools.count()
        self._child: subprocess.Popen[bytes] | None = None
        # Also at exit, for an interrupt that comes outside the `with`.
        atexit.register(self._close)
        self._started = False
        self._spawn()  # it imports while we work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
        atexit.unregister(self._close)

    def _close(self) -> None:
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"{next(self._files)}{suffix}"

    def case_file(self, model: bytes) -> Path:
        """Each takes the place of the last."""
        with whole_file(path := self.folder / "case.onnx") as file:
            file.write(model)
        return path

    def file_for(self, graph: Graph, *, as_loaded: bool) -> Path:
        """The user's own file if it will do, since even an export can hide a fault."""
        from graphscope.formats.onnx.writer import save_model
        from graphscope.ops.expansions import has_expansion

        # The compilers' Python bindings cannot return a name that is not UTF-8.
        files = graph.source.files if as_loaded and not undecoded_name(graph) else ()
        if files and files[0].suffix in self.compiler.reads:
            if all(path == files[0].with_suffix(path.suffix) for path in files):
                require_weights(graph)
                return files[0].absolute()
        path = self.new_path(".onnx")  # some go by the suffix
        if len(files) == 1 and is_binary_onnx(files[0]):
            require_weights(graph)
            path.symlink_to(files[0].absolute())
            return path
        bare = (op for op in graph.ops() if is_layer(op) and not has_expansion(op.kind))
        if op := next(bare, None):
            raise GraphscopeError(
                f"{graph.source.name}: {self.name} is given ONNX, which has no {op.kind}; "
                f"--output can cut the model before {op.name}."
            )
        save_model(graph, path)
        return path

    def ask(self, method: str, *arguments: Any) -> Any:
        *_, result = self._replies(method, arguments)
        return result

    def snapshots(self, model: Path) -> Iterator[Snapshot]:
        replies = self._replies("snapshots", (str(model), str(self.new_path())))
        return (Snapshot(*reply) for reply in replies if reply is not None)

    def require_room(self) -> None:
        """Raise if its folder is full, which compilers report as a fault of the model's."""
        try:
            sizes = [path.lstat().st_size for path in self.folder.rglob("*")]
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.seek(max(sizes, default=0))  # in case the limit is on the size of a file
                file.write(bytes(_PROBE_BYTES))
        except OSError as error:
            if error.errno in _FULL:
                raise self._no_room() from None

    def _no_room(self) -> GraphscopeError:
        place = self.folder.parent
        return GraphscopeError(f"{place}: {self.name} cannot write there; {_NO_ROOM}")

    def started(self) -> subprocess.Popen[bytes]:
        """Its process, once that has imported the compiler."""
        child = self._child or self._spawn()
        if not self._started:
            self._started = True
            try:
                self.version = self._reply(child)[1]
            except ToolFailed as failure:
                raise GraphscopeError(f"{self.name} does not start ({failure}).") from None
        return child

    def _replies(self, method: str, arguments: tuple[Any, ...]) -> Iterator[Any]:
        child = self.started()
        assert child.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            send(child.stdin, (method, *arguments))
        status = "more"
        while status == "more":
            status, value = self._reply(child)
            yield value

    def _reply(self, child: subprocess.Popen[bytes]) -> tuple[str, Any]:
        assert child.stdout is not None
        try:
            status, value = receive(child.stdout)
        except EOFError:
            code = child.wait()
            self._stop()
            self.require_room()
            raise ToolFailed(cause_of_death(code), crashed=True) from None
        if status == "missing":
            raise GraphscopeError(
                f"--with {self.name} needs a package that is not installed; "
                f'run pip install "{self.compiler.requirement}".'
            )
        if status == "cannot":
            raise GraphscopeError(
                f"this version of {self.name} cannot be stepped, as {value}; "
                f"{self.compiler.tested} can."
            )
        if status == "failed" and any(os.strerror(n).lower() in value[1].lower() for n in _FULL):
            raise self._no_room()
        if status == "failed":
            self.require_room()
            raise ToolFailed(value[1], value[0])
        return status, value

    def _spawn(self) -> subprocess.Popen[bytes]:
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-m", "graphscope.external.worker", self.name, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _QUIET | {"TMPDIR": str(self.folder)},
            start_new_session=True,  # Ctrl+C is ours to handle
        )
        assert child.stdin is not None
        send(child.stdin, ["start"])
        self._started = False
        return child

    def _stop(self) -> None:
        if (child := self._child) is not None:
            with contextlib.suppress(BrokenPipeError, ProcessLookupError), child:
                os.killpg(child.pid, signal.SIGKILL)  # its own group, which has its children too
            self._child = None


def require_weights(graph: Graph) -> None:
    """Before a file goes to another tool, which would read weights from where we refuse to."""
    for op in graph.store.ops.values():
        for tensor in (each for each in op.attrs.values() if isinstance(each, Tensor)):
            tensor.digest()


def is_binary_onnx(path: Path) -> bool:
    return os.path.isfile(path) and read_bytes(path, 1) == b"\x08"
