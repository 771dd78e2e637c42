"""Handing a Request to a child process: the parent's side, and the child's."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path

from graphscope.compiler.options import Options
from graphscope.process.channel import Channel, connect_to_parent
from graphscope.process.child import ChildProcess
from graphscope.request.sources import Request


def start_child(module: str, request: Request) -> ChildProcess:
    """Start a child that runs a module's `main`, which gets `request` from `receive_request`."""
    child = ChildProcess(f"from {module} import main; main()")
    job = {field.name: getattr(request, field.name) for field in fields(request)}
    job["options"] = {f.name: getattr(request.options, f.name) for f in fields(Options)}
    child.channel.put(job)
    return child


def receive_request() -> tuple[Request, Channel]:
    """In the child, return the request, and the channel to the parent."""
    channel = connect_to_parent()
    job = channel.get()
    job["options"] = Options(**job["options"])
    job |= {name: Path(job[name]) for name in ("weights", "provider_log") if job[name]}
    return Request(**job), channel
