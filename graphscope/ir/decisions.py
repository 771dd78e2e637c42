"""The kinds of step that the debugger understands, as types.

A step stores its kind as a name and `details`, and trace files hold those strings. This is the one
place that knows them. Any other step is shown plainly, whatever it is called.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from graphscope.ir.steps import Step

MERGE, MERGE_ALL, ASSIGN = "merge", "merge-all", "assign"
DUPLICATE, INFER, TAKE_BRANCH = "duplicate", "infer", "take-branch"
STORE, EMIT = "store", "emit"


class MergeAttempt(NamedTuple):
    """An attempt to merge the two islands in a step's `about`, the producer's first."""

    backend: str
    numbers: tuple[int, int]  # as in their labels
    sizes: tuple[int, int]  # in ops
    value: int  # that it was tried for, with the ops on either side
    producer: int
    consumer: int
    sweep: int | None = None  # of G-API's loop

    def details(self) -> Mapping[str, Any]:
        """The form in which a step stores it."""
        backend, numbers, sizes, *via, sweep = self
        details = {"backend": backend, "numbers": numbers, "sizes": sizes, "via": tuple(via)}
        return MappingProxyType(details if sweep is None else details | {"sweep": sweep})


class Assignment(NamedTuple):
    """A backend's answer about the ops in a step's `about`."""

    backend: str
    accepted: bool


class StoredResult(NamedTuple):
    """Inductor's decision to keep a result in memory, which makes a kernel of a step's `about`."""

    number: int  # of the island
    backend: str
    result: str
    cause: str
    detail: str  # the sizes of its loops, or the library function that it calls


def as_store(step: Step) -> StoredResult | None:
    """The result that a step stored, if it is such a step."""
    fields = StoredResult._fields
    if not is_built_in(step, STORE) or not isinstance(step.details.get("number"), int):
        return None
    return StoredResult(step.details["number"], *(str(step.details.get(key)) for key in fields[1:]))


def emitted_function(step: Step) -> str | None:
    """The name of the function that a step generated, if it is such a step."""
    is_emitting = is_built_in(step, EMIT) and "function" in step.details
    return str(step.details["function"]) if is_emitting else None


def as_merge(step: Step | None) -> MergeAttempt | None:
    """The merge that a step made or refused, if it is such a step."""
    if step is None or not is_built_in(step, MERGE) or "via" not in step.details:
        return None
    details = step.details
    value, producer, consumer = details["via"]
    islands = str(details.get("backend", "")), details["numbers"], details["sizes"]
    return MergeAttempt(*islands, value, producer, consumer, details.get("sweep"))


def as_assignment(step: Step) -> Assignment | None:
    """The backend that a step offered ops to, if it is such a step."""
    if not is_built_in(step, ASSIGN) or "backend" not in step.details:
        return None
    return Assignment(str(step.details["backend"]), step.outcome == "applied")


def placing_backend(step: Step) -> str | None:
    """The backend that a step offered ops to, or whose islands it merged or tried to."""
    is_placing = is_built_in(step, ASSIGN, MERGE, MERGE_ALL) and "backend" in step.details
    return str(step.details["backend"]) if is_placing else None


def cycle_path(step: Step | None) -> tuple[int, ...]:
    """The islands from producer to consumer, if the step is a merge refused for a cycle."""
    if step and step.reason and step.reason.code == "cycle" and as_merge(step):
        return tuple(step.reason.details["path"])
    return ()


def is_device_staging(step: Step) -> bool:
    """Whether a step marks ops as a device's hardware or software stages."""
    return is_built_in(step, "hardware-stage", "software-stage") and bool(step.about)


def traceback_of(step: Step | None) -> str:
    """The traceback of a failed step, or "" if it has none."""
    return str(step.reason.details.get("traceback", "")) if step and step.reason else ""


def is_built_in(step: Step, *names: str) -> bool:
    """Whether one of graphscope's own passes made the step, under one of these names.

    Only then do its name and details mean anything: a plugin may call a step whatever it likes.
    """
    source = step.source  # a plugin's step always has one; ours, in a trace file, need not
    return step.name in names and (source is None or source.file.startswith("graphscope/"))
