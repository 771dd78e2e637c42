"""Running Python code in a child process that leaves nothing behind, however either side ends."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.process import bootstrap
from graphscope.process.channel import Channel
from graphscope.process.exit_status import ExitStatus

NO_ROOM_ADVICE = "free some disk space, or point TMPDIR at another disk."
_ENV = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "PYTHONBREAKPOINT": "0"}
_LASTING_TMPDIR = "GRAPHSCOPE_OUTER_TMPDIR"
_STDERR_BYTES = 1 << 16  # that an ExitStatus keeps


class ChildProcess:
    """Python source running in a process group of its own, with telemetry off.

    It starts at once, with `arguments` in `sys.argv[1:]` and with `folder`, which is temporary, as
    its TMPDIR. `channel` is its stdin and stdout; see `connect_to_parent`. The group and the folder
    go at `close`, at our exit, or when we are killed.
    """

    _timed_out_after: float | None = None
    _is_started = False

    def __init__(self, code: str, *arguments: str, env: Mapping[str, str] = os.environ) -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="graphscope-"))
        except OSError as error:
            text = f"cannot make a temporary folder ({brief_error(error)}); {NO_ROOM_ADVICE}"
            raise GraphscopeError(text) from None
        self._argv, self._env = [code, *arguments], {**env, **_ENV, "TMPDIR": str(self.folder)}
        self._env[_LASTING_TMPDIR] = lasting_temporary_folder()
        self._lock = threading.Lock()
        atexit.register(self.close)  # for an interrupt that comes before the caller's `with`
        self._start()

    def time_limit(self, seconds: float | None) -> AbstractContextManager[None]:
        """Kill the child if a `with` block takes longer than this. Reads from it then end."""

        def expire() -> None:
            self._timed_out_after = seconds
            self._kill_group()

        return nullcontext() if seconds is None else call_if_slow(seconds, expire)

    def wait(self) -> ExitStatus:
        """Wait for the child to end, and return how it did."""
        code, stderr = self.process.wait(), ""
        with suppress(OSError), open(self.folder / "stderr", "rb") as file:  # gone once closed
            file.seek(max(0, file.seek(0, os.SEEK_END) - _STDERR_BYTES))
            stderr = file.read().decode(errors="replace")
        return ExitStatus(code, stderr, self._timed_out_after)

    def restart(self) -> None:
        """Replace the process, as after a crash, and keep the folder."""
        self._stop()
        self._start()

    def close(self) -> None:
        """Stop the child and its own children, and remove its folder. Any thread may call this."""
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        atexit.unregister(self.close)

    def _start(self) -> None:
        """Start the process, and set `process` and `channel`."""
        # The lifeline closes when we are gone, however we go, and that wakes the child's watchdog.
        reader, writer = os.pipe()
        self._lifeline = open(writer, "wb")
        with open(reader, "rb"), open(self.folder / "stderr", "wb") as stderr:
            with open(fcntl.fcntl(reader, fcntl.F_DUPFD_CLOEXEC, 3), "rb") as end:  # never stdio
                self.process = subprocess.Popen(
                    [sys.executable, "-P", bootstrap.__file__, str(end.fileno()), *self._argv],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    env=self._env,
                    pass_fds=[end.fileno()],
                    start_new_session=True,  # the terminal and its signals are ours
                )
        assert self.process.stdout is not None and self.process.stdin is not None
        self.channel = Channel(self.process.stdout, self.process.stdin)
        self._is_started, self._timed_out_after = True, None

    def _stop(self) -> None:
        """Ask the child to end, give it a moment, and then kill its whole group."""
        with self._lock:
            if not self._is_started:
                return
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(bootstrap.GRACE_SECONDS)
            self._kill_group()
            self.process.wait()
            self._lifeline.close()
            self.channel.close()
            self._is_started = False

    def _kill_group(self) -> None:
        """Kill the child, its watchdog and whatever else is in its process group."""
        with suppress(ProcessLookupError, PermissionError):  # the second is macOS's, for zombies
            os.killpg(self.process.pid, signal.SIGKILL)


def lasting_temporary_folder() -> str:
    """The user's temporary folder, even in a child, whose own goes when it does."""
    return os.environ.get(_LASTING_TMPDIR) or tempfile.gettempdir()


def run_child(
    code: str,
    *arguments: str,
    stdin: bytes = b"",
    seconds: float | None = None,
    env: Mapping[str, str] = os.environ,
) -> tuple[bytes, ExitStatus]:
    """Run a ChildProcess to its end, or for `seconds`; return its stdout and how it ended."""
    with closing(ChildProcess(code, *arguments, env=env)) as child, child.time_limit(seconds):
        return child.process.communicate(stdin)[0], child.wait()


@contextmanager
def call_if_slow(seconds: float, action: Callable[..., None], *arguments: object) -> Iterator[None]:
    """Call `action` on another thread if the `with` block is still running after `seconds`."""
    timer = threading.Timer(seconds, action, arguments)
    timer.daemon = True
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
