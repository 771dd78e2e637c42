"""The script that every ChildProcess starts as: `bootstrap.py LIFELINE CODE ARGUMENT...`.

It forks a watchdog, and then runs CODE. It imports only the standard library, so that the watchdog
is small and is in place before anything slow begins.
"""

import os
import resource
import shutil
import signal
import sys
import time

GRACE_SECONDS = 0.5  # for a child to stop children of its own, and to drop a half-written file


def _watch_parent(lifeline: int) -> None:
    """Wait until the parent is gone, then remove the child's folder and end its process group.

    This is a process and not a thread, since native code can hold the GIL for hours.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.closerange(0, 3)  # or the parent would not see the child's pipes close
    os.read(lifeline, 1)  # nothing is ever written, so this returns only at the end of the pipe
    for number in (signal.SIGTERM, signal.SIGKILL):
        shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
        os.killpg(0, number)  # the group that ChildProcess made, and no other
        time.sleep(GRACE_SECONDS)


def _main() -> None:
    """Fork the watchdog, and run the code with only its own arguments left in `sys.argv`."""
    lifeline, code = int(sys.argv.pop(1)), sys.argv.pop(1)
    if not os.fork():
        _watch_parent(lifeline)  # which never returns
    os.close(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must leave no file behind
    try:
        exec(code, {"__name__": "__main__"})
    except KeyboardInterrupt:  # it was cancelled, and has unwound
        os._exit(1)  # freeing a large graph piece by piece takes seconds


if __name__ == "__main__":
    _main()
