"""Runs the user's script, and then verifies its graphs if the parent asked for that."""

from __future__ import annotations

import io
import os
import runpy
import signal
import sys
import tempfile
import traceback
from typing import cast

from graphscope.base.errors import TimeIsUp, brief_error
from graphscope.external.inductor.child import patches
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.events import NEEDS_TORCH, Note, ScriptEnded
from graphscope.process.channel import connect_to_parent
from graphscope.process.child import lasting_temporary_folder


def main() -> None:
    """Read the job from the parent, and do it."""
    SESSION.channel = connect_to_parent()
    job = SESSION.channel.get()
    SESSION.vetoes, SESSION.chosen_graph = job["vetoes"], job["graph"]
    SESSION.verifies = job["goal"] != "trace"
    # Torch keeps its compiled headers and kernels there, and without them takes 15 s longer.
    os.environ["TMPDIR"], tempfile.tempdir = lasting_temporary_folder(), None
    cast(io.TextIOWrapper, sys.stdout).reconfigure(line_buffering=True)
    patches.install()
    problem = _run(job["script"], job["arguments"], job["timeout"], is_program=job["is_program"])
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # which the script may have replaced
    for veto in SESSION.vetoes if SESSION.compilations else ():
        if veto not in SESSION.used_vetoes:
            SESSION.send(Note(f"--veto {veto} matched nothing; `log` prints the ids"))
    version = str(getattr(sys.modules.get("torch"), "__version__", "")).partition("+")[0]
    SESSION.send(ScriptEnded(version, problem))
    if SESSION.verifies and SESSION.compilations:
        from graphscope.external.inductor.child.verify import verify_graphs

        verify_graphs(job["graph"], job["goal"])
    SESSION.channel.put(None)


def _run(path: str, arguments: list[str], seconds: float, *, is_program: bool) -> str:
    """Run the script as Python would. Returns what went wrong, or "" if nothing did."""

    def expire(*_: object) -> None:
        raise TimeIsUp

    sys.argv, path = [path, *arguments], os.path.abspath(path)
    sys.path.insert(0, os.path.dirname(path))
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        _run_program(path) if is_program else runpy.run_path(path, run_name="__main__")
    except TimeIsUp as error:
        return f"was stopped after {seconds:g} s{_place(error, path)}, as --timeout sets"
    except SystemExit as exit_:
        if isinstance(exit_.code, int | None):
            return f"exited with code {exit_.code}" if exit_.code else ""
        return f"exited, saying: {brief_error(str(exit_.code))}"
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return NEEDS_TORCH
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path and not is_program:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        said = brief_error(str(error).strip().partition("\n")[0], 200) if str(error) else ""
        return f"raised {type(error).__name__}{_place(error, path)}{f' ({said})' * bool(said)}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return ""


def _run_program(path: str) -> None:
    """Compile an exported program, and call it on the inputs that were saved with it."""
    import torch

    program = torch.export.load(path)
    if not program.example_inputs:
        sys.exit("it was saved without example inputs")
    arguments, keywords = program.example_inputs
    with torch.no_grad():
        torch.compile(program.module())(*arguments, **keywords)


def _place(error: BaseException, path: str) -> str:
    """The script's innermost line in a traceback, as " at line 3"; or "" if it has none."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    return f" at line {lines[-1]}" if lines else ""
