"""The child process in which another compiler runs, so that its crash is only a result."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from graphscope.backends.onnxruntime import error_text
from graphscope.external.adapters import COMPILERS
from graphscope.external.adapters.base import CannotStep, PassFailed
from graphscope.external.wire import receive, send

_PLACES = re.compile(
    r"OpenCV\([\d.]+\) \S+ error: (\(-2:Unspecified error\))?|in function '\w+'|^> "
    r"|Exception from \S+|(?<=') failed at \S+",
    re.MULTILINE,
)


def main() -> None:
    """A request is a method's name and arguments. Each reply is a status and a value."""
    compiler, folder = COMPILERS[sys.argv[1]], sys.argv[2]
    threading.Thread(target=_leave_with_parent, args=(os.getppid(), folder), daemon=True).start()
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # whatever it prints must not land among the replies
        while True:
            method, *arguments = receive(sys.stdin.buffer)
            send(replies, _answer(getattr(compiler, method), arguments, replies))
    _leave(folder)


def _answer(method: Any, arguments: list[Any], replies: IO[bytes]) -> tuple[str, Any]:
    try:
        if method.__name__ != "snapshots":
            return "ok", method(*arguments)
        model, folder = arguments
        os.mkdir(folder)
        for snapshot in method(model, folder):
            send(replies, ("more", snapshot))
        return "ok", None
    except PassFailed as failure:
        return "failed", failure.args
    except CannotStep as cause:
        return "cannot", str(cause)
    except Exception as error:
        missing = isinstance(error.__context__ or error, ModuleNotFoundError)
        status = "missing" if missing and method.__name__ == "start" else "failed"
        return status, ("", _plain(error))


def _plain(error: Exception) -> str:
    """Without the places in the compiler's own source, with which its messages begin."""
    return error_text(Exception(_PLACES.sub("", str(error))))


def _leave_with_parent(parent: int, folder: str) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    _leave(folder)


def _leave(folder: str) -> None:
    """The parent was killed, and could not clean up."""
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # the group that `Tool` made for us, and no other


if __name__ == "__main__":
    main()
