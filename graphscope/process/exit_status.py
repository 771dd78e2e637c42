"""How a child process ended, and the one wording of it."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple

from graphscope.base.errors import brief_error

_SIGNALS = {-each.value: each.name for each in signal.Signals}
_SIGNALS[-signal.SIGKILL] += ", as happens when memory runs out"


class ExitStatus(NamedTuple):
    """How a child process ended."""

    code: int  # its exit code, or minus the signal that ended it
    stderr: str = ""  # the end of what it printed there
    timed_out_after: float | None = None  # seconds, if its time limit ended it

    @property
    def cause(self) -> str:
        """The cause as a noun phrase, such as "SIGSEGV" or "exit code 1"."""
        if self.timed_out_after is not None:
            return f"a time-out after {self.timed_out_after:g} s"
        return _SIGNALS.get(self.code, f"exit code {self.code}")

    def last_line(self, ignore: str | None = None) -> str:
        """The last line on stderr that does not match the regex `ignore`, or "" if none."""
        lines = (line for line in reversed(self.stderr.splitlines()) if line.strip())
        return next((brief_error(x) for x in lines if not (ignore and re.search(ignore, x))), "")

    def describe(self, ignore: str | None = None) -> str:
        """The cause, followed by `last_line` if there is one."""
        return ": ".join(filter(None, (self.cause, self.last_line(ignore))))
