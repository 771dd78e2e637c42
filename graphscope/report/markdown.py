"""A report as Markdown, short enough for an issue or a pull request."""

from __future__ import annotations

from graphscope.describe.summary import list_passes
from graphscope.draw.render import frame_to_lines
from graphscope.report.content import Content
from graphscope.report.overview import describe_subject, shown_frame
from graphscope.report.steps import show_step
from graphscope.text.markup import to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.index.trace_index import TraceIndex

_MOST_ROWS = 60  # of the picture; GitHub takes 65,536 characters


def markdown_report(content: Content) -> str:
    """The answers, the step at fault, the graph as text, and the passes."""
    index, trace = TraceIndex(content.trace), content.trace
    (top := Page()).paragraph(describe_subject(trace))
    sections = list(content.answers)
    if content.wrong_step:
        sections.append((f"Step {content.wrong_step}", show_step(index, content.wrong_step).page))
    lines = list(frame_to_lines(shown_frame(content, index), "modules"))
    (graph := Page()).figure([*lines[:_MOST_ROWS], *[[Span("…")]] * (len(lines) > _MOST_ROWS)])
    sections.append(("The graph", graph))
    if trace.steps:
        list_passes(passes := Page(list_limit=40), trace)
        sections.append(("The passes", passes))
    parts = [
        to_markdown(top, trace.source.name),
        *(to_markdown(page, title, level=2) for title, page in sections),
    ]
    return "\n".join(parts)
