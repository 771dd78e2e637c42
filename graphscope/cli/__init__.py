"""The `graphscope` command."""

import os
import sys

from graphscope.cli.interrupts import INTERRUPTED, stopping_promptly


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    try:
        with stopping_promptly():
            from graphscope.cli.app import run_command

            run_command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
