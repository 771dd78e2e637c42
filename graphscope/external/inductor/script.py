"""Runs a script in a child process, and collects what it reports."""

from __future__ import annotations

import codecs
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.base.files import read_bytes
from graphscope.base.progress import report_progress
from graphscope.external.adapters.base import CompilerAdapter
from graphscope.external.inductor import events
from graphscope.external.inductor.events import (
    NEEDS_TORCH,
    Blamed,
    Checked,
    Event,
    GraphBegan,
    GraphBreak,
    GraphEvent,
    Note,
    Progress,
    Recompile,
    Reduced,
    ScriptEnded,
)
from graphscope.external.inductor.vetoes import normalise_veto
from graphscope.formats import read_model
from graphscope.formats.pytorch.archive import is_exported_program
from graphscope.process.child import ChildProcess
from graphscope.text.spans import join_first

Goal = Literal["trace", "check", "blame", "reduce"]  # each takes in those before it

INDUCTOR = "inductor"
_MAIN = "from graphscope.external.inductor.child.main import main; main()"
_GRACE_SECONDS = 5  # for the child to stop the script itself, or to exit as Python does
_POLL_SECONDS = 0.1


class Script(NamedTuple):
    """A script to run, or an exported program to compile, and how."""

    path: str
    arguments: Sequence[str] = ()
    vetoes: Sequence[str] = ()
    graph: str | None = None  # the id of the one that the user asks about
    timeout: float | None = None


@dataclass
class ScriptRun:
    """All that one run of a script reported. It is filled in as the script runs."""

    script: Script
    graphs: dict[str, list[GraphEvent]] = field(default_factory=dict)  # by id, as compiled
    breaks: list[GraphBreak] = field(default_factory=list)
    recompiles: list[Recompile] = field(default_factory=list)
    torch_version: str = ""
    problem: str = ""  # how the script ended, unless it ended well
    checks: list[Checked] = field(default_factory=list)
    blamed: Blamed | None = None
    reduced: Reduced | None = None
    interruption: str = ""  # of the checks

    def run(self, goal: Goal = "trace") -> ScriptRun:
        """Run the script, work up to `goal`, and return self. Raises if it compiles no graph."""
        script = self.script
        job = {
            "script": script.path,
            "is_program": _is_program(Path(script.path)),
            "arguments": script.arguments,
            "vetoes": list(map(normalise_veto, script.vetoes)),
            "graph": script.graph,
            "timeout": (seconds := script.timeout or CompilerAdapter.timeout),
            "goal": goal,
        }
        if job["is_program"] and not find_spec("torch"):
            raise GraphscopeError(f"{script.path}: compiling it {NEEDS_TORCH}.")
        with closing(ChildProcess(_MAIN)) as child:
            child.channel.put(job)
            with _forwarding(child.folder / "stderr"):
                has_ended = self._receive(child, seconds + _GRACE_SECONDS)
            if not has_ended:
                self.problem = _how_it_died(child, seconds)
            elif not self._receive(child, max(seconds, CompilerAdapter.timeout)):
                self.interruption = child.wait().describe()
            with suppress(subprocess.TimeoutExpired):  # so that the script's files are flushed
                child.process.wait(_GRACE_SECONDS)
        self._conclude()
        return self

    def _receive(self, child: ChildProcess, seconds: float) -> bool:
        """Take events until the script ends or the child is done. Returns False if it died."""
        while True:
            try:
                with child.time_limit(seconds):
                    message = child.channel.get()
            except EOFError:
                return False
            if message is None:
                return True
            self._take(event := events.decode(message))
            if isinstance(event, ScriptEnded):
                return True

    def _take(self, event: Event) -> None:
        match event:
            case GraphBegan():  # perhaps again, if Inductor had Dynamo start over
                self.graphs[event.graph] = [event]
                report_progress(f"graph {event.graph}")
            case GraphBreak():  # which is reported again by each frame around it
                if all(event[1:] != each[1:] for each in self.breaks):
                    self.breaks.append(event)
            case Recompile():
                self.recompiles.append(event)
            case Note():
                self._warn(event.text)
            case Progress():
                report_progress(event.text)
            case ScriptEnded():
                self.torch_version, self.problem = event
            case Checked():
                self.checks.append(event)
            case Blamed():
                self.blamed = event
            case Reduced():
                self.reduced = event
            case _:
                self.graphs.setdefault(event.graph, []).append(event)

    def _conclude(self) -> None:
        """Raise if nothing was recorded, or if the graph that was asked for was not."""
        path, wanted = self.script.path, self.script.graph
        if not self.graphs:
            if self.problem:
                raise GraphscopeError(
                    f"{path}: before it compiled anything, the script {self.problem}."
                )
            cause = (
                "it must call a function that torch.compile has wrapped, with the default backend"
            )
            if self.breaks:
                first = self.breaks[0]
                cause = f"Dynamo gave up at {first.file}:{first.line} ({first.reason})"
            raise GraphscopeError(f"{path}: the script ended, and compiled no graph; {cause}.")
        if wanted is not None and wanted not in self.graphs:
            raise GraphscopeError(
                f"{path}: it compiled no graph {wanted}, but {join_first(list(self.graphs), 12)}."
            )
        if self.problem:
            self._warn(f"the script {self.problem}; what it had compiled by then is kept")

    def _warn(self, text: str) -> None:
        warnings.warn(f"{self.script.path}: {text}.", GraphscopeWarning, stacklevel=1)


def _is_program(path: Path) -> bool:
    """Whether the file is an exported program and not a script. Raises if it is neither."""
    start = read_bytes(path, 2)
    if is_exported_program(path):
        return True
    if path.suffix == ".pt2":
        read_model(path)  # which says what is wrong with it
    if path.suffix != ".py" and start != b"#!":
        raise GraphscopeError(
            f"{path}: --with {INDUCTOR} takes a Python script (.py), or a .pt2 file."
        )
    return False


def _how_it_died(child: ChildProcess, seconds: float) -> str:
    status = child.wait()
    if status.timed_out_after is not None:
        return f"was killed after {seconds:g} s, as --timeout sets"
    return f"ended its process ({status.cause})"


@contextmanager
def _forwarding(path: Path) -> Iterator[None]:
    """Copy what is written to a file to our stderr, as it comes."""
    is_over, decoder = threading.Event(), codecs.getincrementaldecoder("utf-8")("replace")

    def forward() -> None:
        with path.open("rb") as file:
            is_last = False
            while not is_last:
                is_last = is_over.wait(_POLL_SECONDS)
                sys.stderr.write(decoder.decode(file.read()))
                sys.stderr.flush()

    (thread := threading.Thread(target=forward, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
