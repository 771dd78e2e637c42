"""The `graphscope` command."""

import os
import sys

from graphscope.cli.crashes import describe_death, outlive
from graphscope.cli.interrupts import INTERRUPTED, STOPS, clear_spinner, stopping_promptly

_EXECUTING = ("run", "verify")  # the verbs that hand a model's numbers to a runtime


def main() -> None:
    verb = next(iter(sys.argv[1:]), None)
    code = outlive() if verb in _EXECUTING else None
    if code is None:
        main_in_this_process()
    elif code < 0 and -code not in STOPS:
        from graphscope.cli.output import note_on_source

        clear_spinner()
        note_on_source(describe_death(-code))
        sys.exit(2)
    else:
        sys.exit(INTERRUPTED if code < 0 else code)


def main_in_this_process() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    try:
        with stopping_promptly():
            from graphscope.cli.app import run_command

            run_command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
