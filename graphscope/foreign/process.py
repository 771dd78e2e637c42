"""Another compiler, at arm's length: in a child process, and with a folder of its own."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from graphscope.foreign.compilers import COMPILERS
from graphscope.foreign.compilers.base import Snapshot
from graphscope.foreign.wire import receive, send
from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.ir.graph import Graph
from graphscope.ops.own import is_layer

_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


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
        self._scratch = tempfile.TemporaryDirectory(prefix="graphscope-")
        self.folder, self._files = Path(self._scratch.name), itertools.count()
        self._child: subprocess.Popen[bytes] | None = None
        self._started = False
        self._spawn()  # it imports while we work

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def new_path(self, suffix: str = "") -> Path:
        return self.folder / f"{next(self._files)}{suffix}"

    def file_for(self, graph: Graph, *, as_loaded: bool) -> Path:
        """The user's own file if it will do, since even an export can hide a fault."""
        from graphscope.formats.onnx_writer import save_model
        from graphscope.ops.expansions import has_expansion

        files = graph._source.files if as_loaded else ()
        if files and files[0].suffix in self.compiler.reads:
            if all(path == files[0].with_suffix(path.suffix) for path in files):
                return files[0].absolute()
        if len(files) == 1 and is_binary_onnx(files[0]):
            (path := self.new_path(".onnx")).symlink_to(
                files[0].absolute()
            )  # some go by the suffix
        else:
            if bare := next(
                (op for op in graph.ops() if is_layer(op) and not has_expansion(op.kind)), None
            ):
                raise GraphscopeError(
                    f"{graph._source.name}: {self.name} is given ONNX, which has no {bare.kind}; "
                    f"--output can cut the model before {bare.name}."
                )
            save_model(graph, path := self.new_path(".onnx"))
        return path

    def ask(self, method: str, *arguments: Any) -> Any:
        *_, result = self._replies(method, arguments)
        return result

    def snapshots(self, model: Path) -> Iterator[Snapshot]:
        (folder := self.new_path()).mkdir()
        replies = self._replies("snapshots", (str(model), str(folder)))
        return (Snapshot(*reply) for reply in replies if reply is not None)

    def _replies(self, method: str, arguments: tuple[Any, ...]) -> Iterator[Any]:
        child = self._child or self._spawn()
        assert child.stdin is not None and child.stdout is not None
        if not self._started:
            self._started = True
            try:
                self.version = self._reply(child)[1]
            except ToolFailed as failure:
                raise GraphscopeError(f"{self.name} does not start ({failure}).") from None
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
            cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            raise ToolFailed(f"its process died with {cause}", crashed=True) from None
        if status == "missing":
            raise GraphscopeError(
                f"--with {self.name} needs {self.compiler.module}, which is not installed; "
                f'run pip install ".[{self.compiler.extra}]" in the checkout.'
            )
        if status == "cannot":
            raise GraphscopeError(
                f"this version of {self.name} cannot be stepped, as {value}; "
                f"{self.compiler.tested} can."
            )
        if status == "failed":
            raise ToolFailed(value[1], value[0])
        return status, value

    def _spawn(self) -> subprocess.Popen[bytes]:
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-m", "graphscope.foreign.worker", self.name],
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
        if self._child is not None:
            with contextlib.suppress(BrokenPipeError), self._child as child:
                child.kill()
            self._child = None


def is_binary_onnx(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == b"\x08"
