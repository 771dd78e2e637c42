"""The command's verbs, and how errors become messages and exit codes."""

from __future__ import annotations

import os
import sys
import warnings
from importlib import import_module
from itertools import pairwise
from typing import Annotated

import typer

from graphscope.base.errors import CompileError, GraphscopeError, GraphscopeWarning
from graphscope.cli.notes import note, note_on_source

_TRACEBACK = "GRAPHSCOPE_TRACEBACK"
HELP = """A debugger for neural-network graph compilers. It has three jobs.

\b
Watch a compilation
  graphscope tui                                     try the built-in sample
  graphscope model.onnx                              step through our compiler
  graphscope model.onnx --with onnxruntime           or through another one
  graphscope script.py --with inductor               or through torch.compile
  graphscope learn                                   short lessons on fusion

\b
Cure its cuts
  graphscope why model.onnx --with qnn               why a device cuts it up
  graphscope why model.onnx --with qnn --fix f.onnx  a model that it cuts less

\b
Find its wrong number
  graphscope verify model.onnx --with onnxruntime    the rewrite at fault
  graphscope verify model.onnx --against int8.onnx   what a conversion broke
  graphscope verify script.py --with inductor        the fusion, and its line
"""
# Each verb's module and function, and its line in the help. Only the one that runs is imported.
_VERBS = {
    "tui": ("tui", "tui", "Step through a compilation."),
    "why": ("why", "why", "Explain a model's cuts, and cure them."),
    "verify": ("verify", "verify", "Check the results, and name the culprit of a wrong one."),
    "report": ("report", "report", "Write those answers and the steps as one page to send."),
    "log": ("log", "log", "List the passes and their steps."),
    "dump": ("dump", "dump", "Write the graph at a step: text, a picture, JSON or ONNX."),
    "diff": ("diff", "diff", "Show what a step changed, or how two models differ."),
    "record": ("record", "record", "Save a compilation as a trace."),
    "run": ("run", "run", "Compile a model and run it."),
    "learn": ("tui", "learn", "Play short lessons on fusion."),
    "list": ("listing", "listing", "List the passes, rules, backends, samples and so on."),
}


def build_app(verb: str) -> typer.Typer:
    """The command, in which only this verb is more than a name."""
    app = typer.Typer(
        help=HELP,
        callback=_global_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, (module, function, summary) in _VERBS.items():
        code = (
            getattr(import_module(f"graphscope.cli.{module}"), function) if name == verb else None
        )
        app.command(name, short_help=summary)(code or (lambda: None))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"graphscope {version('graphscope-debugger')}")
        raise typer.Exit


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


def _with_script_arguments(words: list[str]) -> list[str]:
    """Turn what follows `--` into hidden options, if a script is to be run."""
    own = words[: words.index("--")] if "--" in words else words
    if ("--with", "inductor") not in pairwise(own) and "--with=inductor" not in own:
        return words
    return [*own, *(f"--script-argument={word}" for word in words[len(own) + 1 :])]


def run_command() -> None:
    """Run the verb on the command line, and turn any error into one sentence and an exit code."""
    try:
        with warnings.catch_warnings(action="default", category=GraphscopeWarning):
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            words = _with_script_arguments(_with_default_verb(sys.argv[1:]))
            app = build_app(next((word for word in words if not word.startswith("-")), ""))
            app(words, prog_name="graphscope")
    except GraphscopeError as error:
        note(str(error))
        sys.exit(3 if isinstance(error, CompileError) else 2)
    except MemoryError:
        note_on_source("there is not enough memory for this.")
        sys.exit(2)
    except Exception as error:  # Python's own exit code, 1, would pass for a finding
        if os.environ.get(_TRACEBACK):
            raise
        from graphscope.rewrite.failures import describe_error

        advice = f"if the file is sound this is our bug, and {_TRACEBACK}=1 shows where"
        note_on_source(f"this could not be handled ({describe_error(error)}); {advice}.")
        sys.exit(2)
