"""The `graphscope` command."""

import gc
import os
import signal
import sys

from graphscope.base.garbage import FEW_COLLECTIONS
from graphscope.cli.interrupts import INTERRUPTED, clear_spinner, exit_promptly_on_signal
from graphscope.process.supervisor import STOP_SIGNALS, fork_supervised

_EXECUTING = ("run", "verify")  # the verbs that hand a model's numbers to a runtime


def main() -> None:
    """Run the command; under a supervising parent, if a runtime may crash on the model."""
    gc.set_threshold(FEW_COLLECTIONS)
    verb = next(iter(sys.argv[1:]), None)
    status = fork_supervised() if verb in _EXECUTING else None
    if status is None:
        try:
            main_in_this_process()
        finally:
            gc.freeze()  # or the exit would scan every record once more
    elif status.code < 0 and -status.code not in STOP_SIGNALS:
        from graphscope.cli.notes import note_on_source

        clear_spinner()
        note_on_source(
            f"the run was ended by {status.cause}."
            if status.code == -signal.SIGKILL
            else f"a runtime or a plugin crashed on it ({status.cause}); "
            "`graphscope log --refused` shows whether an op is malformed."
        )
        sys.exit(2)
    else:
        sys.exit(INTERRUPTED if status.code < 0 else status.code)


def main_in_this_process() -> None:
    """Run the command in `sys.argv` without forking, with the runtimes' telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    try:
        with exit_promptly_on_signal():
            from graphscope.cli.app import run_command

            run_command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
