"""Compare random models with unoptimised ONNX Runtime. Exits with 1 if any has a fault."""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

from fuzz.search import Summary, describe_fault, verdicts

CHUNK = 10  # seeds that a worker is given at a time
PROGRESS_SECONDS = 10


def at_least(least):
    def whole_number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return int(text)

    return whole_number


def parse_arguments():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--count", type=at_least(1), default=20_000, help="models to compare")
    parser.add_argument("--seed", type=at_least(0), default=0, help="the first seed")
    parser.add_argument("--jobs", type=at_least(1), help="processes; one for each core by default")
    return parser.parse_args()


def main():
    arguments, summary = parse_arguments(), Summary()
    started = reported = time.monotonic()
    # Workers inherit these. Each has a core to itself, so numpy's own threads would only compete.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(arguments.jobs, context, initializer=faulthandler.enable)
    try:
        for verdict in verdicts(
            arguments.count, arguments.seed, partial(pool.map, chunksize=CHUNK)
        ):
            summary.add(verdict)
            if verdict.fault:
                print(describe_fault(verdict), flush=True)
            if time.monotonic() - reported > PROGRESS_SECONDS:
                reported = time.monotonic()
                print(f"Seed {verdict.seed}: {summary.totals()}", file=sys.stderr)
    except BrokenProcessPool:
        seed = arguments.seed + summary.compared + summary.skipped
        print(f"{summary}\nA worker crashed, at seed {seed} or soon after it.")
        return 1
    finally:
        pool.shutdown(cancel_futures=True)
    seconds = time.monotonic() - started
    print(f"{summary}\n{seconds:.0f} s, {summary.compared / seconds:.0f} models a second")
    return 1 if summary.faults else 0


if __name__ == "__main__":
    sys.exit(main())
