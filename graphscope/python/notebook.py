"""Graphs, traces, programs and answers as HTML for a notebook. It needs no script."""

from __future__ import annotations

from contextlib import suppress

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.program import Program
from graphscope.describe.summary import list_passes
from graphscope.draw.graphviz.inline_svg import render_inline
from graphscope.draw.render import default_picture_view, frame_to_captioned_dot
from graphscope.draw.scene.frame import Frame
from graphscope.ir.graph import Graph
from graphscope.text.markup import to_html
from graphscope.text.page import Page
from graphscope.text.stylesheet import page_css
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import Trace

_SCOPE = "graphscope-output"
_FRAME = f""".{_SCOPE} {{ padding: .6em 1em; border-radius: 6px; }}
.{_SCOPE} svg {{ max-width: 100%; height: auto; font-family: Verdana, sans-serif; }}"""


def page_to_html(page: Page, picture: str = "") -> str:
    """A page, and an SVG element below it, with all the styles that they need."""
    style = page_css(f".{_SCOPE}") + _FRAME
    return f'<div class="{_SCOPE}"><style>{style}</style>{to_html(page)}{picture}</div>'


def object_to_html(subject: Graph | Trace | Program) -> str:
    """A picture of a graph, of a program's, or of a trace's last, below a list of its passes."""
    page = Page()
    if isinstance(subject, Trace):
        list_passes(page, subject)
        frame = Frame(subject.at("end")).placed_in(TraceIndex(subject), len(subject.steps))
    else:
        frame = Frame.of_graph(subject.graph if isinstance(subject, Program) else subject)
    name = frame.graph.source.name
    with suppress(GraphscopeError):
        dot = frame_to_captioned_dot(frame, default_picture_view(frame))
        return page_to_html(page, *render_inline([dot], name))
    page.paragraph(f"{name} cannot be drawn here; `graphscope tui` can show it.")
    return page_to_html(page)
