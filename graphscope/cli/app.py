"""The command's verbs, and how errors become messages and exit codes."""

from __future__ import annotations

import os
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from graphscope.base.errors import CompileError, GraphscopeError, GraphscopeWarning
from graphscope.cli import diff, dump, listing, log, record, report, run, tui, verify, why
from graphscope.cli.options import with_script_arguments
from graphscope.cli.output import note, note_on_source
from graphscope.rewrite.failures import describe_error

_TRACEBACK = "GRAPHSCOPE_TRACEBACK"
HELP = """Step through the compilation of a neural network, and run the result.

\b
  graphscope tui                                   try the built-in sample
  graphscope model.onnx                            step through your model's compilation
  graphscope tui model.onnx --backend npu          split your model over a device
  graphscope log model.onnx --refused              what was not done, and why
  graphscope why model.onnx --backend npu          why so many islands, and what to change
  graphscope why model.onnx conv3 --rule conv-bn   what stopped a rewrite
  graphscope verify model.onnx --with onnxruntime  from a wrong output to the guilty rewrite
  graphscope report model.onnx -o model.html       all of it as one page, to send to someone
  graphscope dump model.onnx --svg -o model.svg    a picture of the result
  graphscope learn                                 short lessons on how fusion works
"""

app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_FUNCTIONS = (
    tui.tui,
    dump.dump,
    diff.diff,
    log.log,
    why.why,
    record.record,
    run.run,
    verify.verify,
    report.report,
)
_VERBS = {each.__name__: each for each in (*_FUNCTIONS, tui.learn)} | {"list": listing.listing}
for name, verb in _VERBS.items():
    app.command(name)(verb)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"graphscope {version('graphscope-debugger')}")
        raise typer.Exit


@app.callback()
def _global_options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None: ...


def _with_default_verb(words: list[str]) -> list[str]:
    """Read `graphscope MODEL` as `graphscope tui MODEL`. A bare word may be a misspelt verb."""
    first = words[0] if words else "-"
    if first in _VERBS or first.startswith("-"):
        return words
    return ["tui", *words] if os.path.exists(first) or set(first) & set("./:") else words


def run_command() -> None:
    """Run the verb on the command line, and turn any error into one sentence and an exit code."""
    try:
        with warnings.catch_warnings(action="default", category=GraphscopeWarning):
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            app(with_script_arguments(_with_default_verb(sys.argv[1:])), prog_name="graphscope")
    except GraphscopeError as error:
        note(str(error))
        sys.exit(3 if isinstance(error, CompileError) else 2)
    except MemoryError:
        note_on_source("there is not enough memory for this.")
        sys.exit(2)
    except Exception as error:  # Python's own exit code, 1, would pass for a finding
        if os.environ.get(_TRACEBACK):
            raise
        advice = f"if the file is sound this is our bug, and {_TRACEBACK}=1 shows where"
        note_on_source(f"this could not be handled ({describe_error(error)}); {advice}.")
        sys.exit(2)
