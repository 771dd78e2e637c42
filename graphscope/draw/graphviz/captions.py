"""The title, the verdict or cause, and the legend that let a picture stand by itself."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from graphscope.base.wording import plural
from graphscope.draw.graphviz.style import BOX_MARKS, HUES, WIRE, escape
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Mark
from graphscope.ir.facts import Affinity
from graphscope.ir.islands import split_reason
from graphscope.ir.records import ROOT

_COLUMNS = 72
_SLIDE = "13.3,7.5"  # inches
_RED = BOX_MARKS[Mark.REFUSED]["color"]


class Caption(NamedTuple):
    """What stands above a picture. Each remark and each key of the legend has its colour."""

    title: str
    summary: str
    remarks: list[tuple[str, str]]
    legend: list[tuple[str, str, str]]  # a symbol, its colour and its meaning


def caption_of(frame: Frame, *, subject: str = "", verdict: str = "") -> Caption:
    """The caption of a frame. `subject` says what part of the model is shown."""
    texts = ((verdict, _RED), *_causes(frame))
    remarks = [
        (line, colour)
        for text, colour in texts
        for line in textwrap.wrap(text, _COLUMNS, max_lines=6)
    ]
    summary = ", ".join(filter(None, (subject, _size(frame))))
    return Caption(
        frame.graph.source.name, summary, remarks, list(_legend(frame, has_verdict=bool(verdict)))
    )


def with_caption(dot: str, caption: Caption, *, fits_slide: bool = False) -> str:
    """Put a caption at the top of DOT."""
    rows = [f'<font point-size="14"><b>{escape(caption.title)}</b></font>', escape(caption.summary)]
    rows += [f'<font color="{colour}">{escape(line)}</font>' for line, colour in caption.remarks]
    keys = (
        f'<font color="{colour}">{sign}</font> {escape(text)}'
        for sign, colour, text in caption.legend
    )
    rows.append(f'<font point-size="8">{"   ".join(keys)}</font>')
    cells = "".join(f'<tr><td align="left">{row}</td></tr>' for row in rows)
    label = (
        f'<<table border="0" cellspacing="0" cellpadding="1">{cells}<tr><td> </td></tr></table>>'
    )
    size = f' size="{_SLIDE}"' * fits_slide
    statement = f"graph [label={label} labelloc=t labeljust=l{size}]"
    return f"{dot.rstrip().removesuffix('}')}\t{statement}\n}}\n"


def _size(frame: Frame) -> str:
    """How many ops and islands the graph has."""
    ops, islands = len(frame.graph.ops()), len(frame.model.islands)
    return plural(ops, "op") + f" in {plural(islands, 'island')}" * bool(islands)


def _causes(frame: Frame) -> Iterator[tuple[str, str]]:
    """Yield why the step was refused, or else the commonest reasons for the cuts, with a colour."""
    if frame.step is not None and frame.step.reason is not None:
        yield f"{frame.step.outcome.capitalize()}: {frame.step.reason.text}", _RED
        return
    facts = (frame.graph.fact(op, Affinity) for op in frame.graph.ops(ROOT))
    reasons = Counter(
        split_reason(each.declined[0][2])[0] for each in facts if each and each.declined
    )
    if len(frame.model.islands) > 1 and frame.before is None:
        for text, count in reasons.most_common(3):
            yield f"Cut by {plural(count, 'op')}: {text}", HUES["host"][0]
        if rest := sum(count for _, count in reasons.most_common()[3:]):
            yield f"Cut by {plural(rest, 'more op')}, for other reasons", HUES["host"][0]


def _legend(frame: Frame, *, has_verdict: bool) -> Iterator[tuple[str, str, str]]:
    """Yield a key for each colour in the picture."""
    backends = dict.fromkeys(island.backend for island in frame.model.islands.values())
    keys = [(HUES[frame.hue(name)][0], f"on {name}") for name in backends]
    diff = frame.diff
    for mark, ops in (
        (Mark.ADDED, diff.added),
        (Mark.REMOVED, diff.removed),
        (Mark.CHANGED, diff.changed),
    ):
        keys += [(BOX_MARKS[mark]["color"], mark.name.lower())] * bool(ops)
    keys += [(BOX_MARKS[Mark.JOINED]["color"], "joined")] * bool(frame.joined_ops)
    keys += [(_RED, "goes wrong")] * has_verdict
    yield from (("■", colour, text) for colour, text in keys)
    yield "→", WIRE, "a tensor, with its shape"
