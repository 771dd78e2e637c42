"""What both forms of a report say of their subject, and which graph they show."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from graphscope.base.wording import plural
from graphscope.draw.scene.frame import Frame
from graphscope.report.content import Content
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import Trace


def describe_subject(trace: Trace) -> str:
    """Say in a line how large the model is, and what compiled it for what."""
    options, parts = trace.header.options, [plural(len(trace.first.ops()), "op")]
    if compiler := options.get("compiler"):
        parts.append(f"{compiler} {options.get('compiler_version', '')}".strip())
    elif backends := list(trace.header.backends):
        parts.append(f"compiled by graphscope for {backends[0]}")
    return " · ".join([*parts, *[plural(len(trace.steps), "step")] * bool(trace.steps)])


def shown_frame(content: Content, index: TraceIndex) -> Frame:
    """The graph to draw: the one that has the ops at fault, or else the last."""
    position = 0 if content.wrong_ops else index.length
    return Frame.at(index, position).without_diff(None)


def without_folders(text: str, paths: Iterable[Path]) -> str:
    """Cut the folders of these files, and the user's own, from any absolute path in a text."""
    folders = {os.path.abspath(path.parent) for path in paths} | {
        os.getcwd(),
        os.path.expanduser("~"),
    }
    known = sorted((re.escape(each) for each in folders if len(each) > 1), key=len, reverse=True)
    temporary = re.escape(tempfile.gettempdir()) + r"/graphscope-\w+"
    return re.sub(rf"(?<![\w.<])(?:{'|'.join([temporary, *known])})/", "", text)
