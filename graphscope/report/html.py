"""A report as one HTML file, which loads nothing. Its script and styles lie beside this."""

from __future__ import annotations

import base64
import hashlib
import json
from concurrent.futures import Future, ThreadPoolExecutor
from html import escape
from importlib.metadata import version
from importlib.resources import files
from itertools import groupby
from string import Template

from graphscope.base.wording import plural, printable
from graphscope.describe.summary import list_passes
from graphscope.draw.graphviz.inline_svg import render_inline
from graphscope.draw.scene.frame import Frame
from graphscope.report.content import VERDICT_TITLE, Content
from graphscope.report.modules import MOST_MODULES, ShownModule, show_modules
from graphscope.report.overview import describe_subject, shown_frame
from graphscope.report.steps import MOST_STEPS, ShownStep, choose_steps, count_left_out, show_step
from graphscope.text.markup import spans_to_html, to_html
from graphscope.text.page import Page
from graphscope.text.stylesheet import page_css
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import Trace


class HtmlReport(ThreadPoolExecutor):
    """Builds the page. Give it the trace early, and Graphviz draws while the answers are sought."""

    def __init__(self) -> None:
        super().__init__(max_workers=2)
        self._steps: dict[int, ShownStep] = {}
        self._pictures: list[tuple[list[str], Future[list[str]]]] = []

    def begin(self, trace: Trace) -> None:
        """Explain the trace's steps, and start drawing them."""
        self._index = index = TraceIndex(trace)
        self._steps = {
            n: show_step(index, n, repeats) for n, repeats in choose_steps(index).items()
        }
        self._draw([step.dot for step in self._steps.values()])

    def _draw(self, dots: list[str]) -> None:
        if dots := list(dict.fromkeys(filter(None, dots))):
            self._pictures.append(
                (dots, self.submit(render_inline, dots, self._index.trace.source.name))
            )

    def finish(self, content: Content) -> str:
        """Return the page."""
        index, more = self._index, []
        if content.wrong_step and content.wrong_step not in self._steps:
            self._steps[content.wrong_step] = step = show_step(index, content.wrong_step)
            more.append(step.dot)
        frame = shown_frame(content, index)
        modules, ops = show_modules(frame, content.wrong_ops)
        dots = [*more, *(module.dot for module in modules)]
        self._draw(dots[::2])
        self._draw(dots[1::2])
        svgs = {
            dot: svg
            for dots, done in self._pictures
            for dot, svg in zip(dots, done.result(), strict=True)
        }
        data = {
            "modules": [[printable(m.path), m.parent, m.size, m.picture] for m in modules],
            "ops": [[op.id, printable(op.name), printable(op.kind), op.module] for op in ops],
            "wrongStep": content.wrong_step,
        }
        assets = files(__package__)
        script = assets.joinpath("report.js").read_text("utf-8")
        return Template(assets.joinpath("report.html").read_text("utf-8")).substitute(
            title=_text(index.trace.source.name),
            subtitle=_text(describe_subject(index.trace)),
            style=page_css("body") + assets.joinpath("report.css").read_text("utf-8"),
            answers=_answers(content),
            graph_note=_text(_graph_note(frame, modules)),
            legend=_legend(frame, has_wrong_ops=bool(content.wrong_ops)),
            modules="".join(
                f'<template id="picture-{n}">{svgs[m.dot]}</template>\n'
                for n, m in enumerate(modules)
                if m.dot
            ),
            steps=self._steps_html(content, svgs),
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=version("graphscope-debugger"),
        )

    def _steps_html(self, content: Content, svgs: dict[str, str]) -> str:
        """The list of the steps by pass, a pane for each, and what was left out."""
        steps = sorted(self._steps.values())
        if not steps:
            return '<p class="soft">No step changed the graph, and none was refused.</p>'
        rows, panes = [], []
        for name, group in groupby(steps, lambda step: step.pass_name):
            rows.append(f'<li class="pass">{_text(name)}</li>')
            for step in group:
                kinds = " refused" * step.is_refused + " culprit" * (
                    step.number == content.wrong_step
                )
                more = f'<span class="wire"> ×{step.repeats + 1:,}</span>' * bool(step.repeats)
                number = f'<span class="wire number">{step.number}</span>'
                label = number + spans_to_html(step.summary) + more
                rows.append(
                    f'<li><a class="step{kinds}" href="#step-{step.number}">{label}</a></li>'
                )
                panes.append(_step_pane(step, svgs.get(step.dot, "")))
        note = ""
        if left_out := count_left_out(self._index, self._steps):
            text = f"A report shows up to {MOST_STEPS} steps. This one leaves out {left_out:,}"
            text += ", above all repeats of those marked ×N; the TUI has them all."
            note = f'<p class="soft">{text}</p>'
        list_passes(passes := Page(), content.trace)
        return (
            f'{note}<div class="split"><ol id="step-list">{"".join(rows)}</ol>'
            f'<div id="step-pane">{"".join(panes)}</div></div>'
            f"<details><summary>All passes</summary>{to_html(passes)}</details>"
        )


def _answers(content: Content) -> str:
    """Each answer on a card, with a link to the step at fault below the verdict."""
    cards = []
    for title, page in content.answers:
        is_verdict = title == VERDICT_TITLE and content.has_finding
        link = f'<p><a href="#step-{content.wrong_step}">Go to the step at fault</a></p>'
        body = to_html(page) + link * (is_verdict and content.wrong_step is not None)
        cards.append(
            f'<article class="{"finding" * is_verdict}"><h3>{_text(title)}</h3>{body}</article>'
        )
    return "\n".join(cards)


def _step_pane(step: ShownStep, svg: str) -> str:
    """What is shown of a step when it is chosen."""
    repeats = f", and {plural(step.repeats, 'more step')} like it" * bool(step.repeats)
    heading = f'<p class="soft">Step {step.number}, in {_text(step.pass_name)}{repeats}</p>'
    picture = f'<div class="viewport"><template>{svg}</template></div>' * bool(svg)
    body = f"<div>{heading}{to_html(step.page)}</div>{picture}"
    return f'<div class="detail" data-step="{step.number}" hidden>{body}</div>'


def _graph_note(frame: Frame, modules: list[ShownModule]) -> str:
    """Say which graph the modules are of, and whether some share a picture."""
    text = "The compiled graph." if frame.position else "The model as it was loaded."
    if any(not module.dot for module in modules):
        text += f" With over {MOST_MODULES} modules, a repeated one is drawn only once."
    return text


def _legend(frame: Frame, *, has_wrong_ops: bool) -> str:
    """A key for each backend's colour, and for the ops that go wrong."""
    backends = dict.fromkeys(island.backend for island in frame.model.islands.values())
    keys = [(frame.hue(name), name) for name in backends] + [("bad", "goes wrong")] * has_wrong_ops
    return " ".join(
        f'<span class="key"><span class="{ink}">■</span> {_text(text)}</span>' for ink, text in keys
    )


def _text(text: str) -> str:
    return escape(printable(text))
