"""Renders a page as Markdown or as HTML. In both, a model's text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator

from graphscope.ir.names import printable
from graphscope.text.page import Block, Field, Figure, Heading, Link, Page, Paragraph, Row, Table
from graphscope.text.spans import Line, Span

# Wherever Markdown or GitHub could see emphasis, a link, a tag, a mention or the start of a block.
_MARKDOWN_SIGN = re.compile(
    r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\."
)


def to_markdown(page: Page, title: str) -> str:
    """A Markdown document, as for an issue or a pull request."""
    parts = [f"# {_escaped([Span(title)])}", *map(_markdown_block, _flattened(page.blocks))]
    return "\n\n".join(parts) + "\n"


def to_html(page: Page) -> str:
    """An HTML fragment, in which each span's class is its ink."""
    return "\n".join(map(_html_block, _flattened(page.blocks))) + "\n"


def _flattened(blocks: Iterable[Block]) -> Iterator[Heading | Row | Field | Table | Figure]:
    """Without gaps and links, and with paragraphs as rows, since both formats wrap any line."""
    for block in blocks:
        if isinstance(block, Link):
            yield from _flattened(block.blocks)
        elif isinstance(block, Paragraph):
            yield Row([block.lead or Span(""), block.text], None)
        elif block is not None:
            yield block


def _markdown_block(block: Heading | Row | Field | Table | Figure) -> str:
    match block:
        case Heading(text):
            return f"## {_escaped([Span(text)])}"
        case Row(spans):
            return _escaped(spans)
        case Field(label, text, copyable=copyable):
            lead = f"**{_escaped([Span(label)])}:** " * bool(label.strip())
            return lead + (_fenced(printable(text.text), " ") if copyable else _escaped([text]))
        case Table(rows, right, has_header):
            cells = [[_escaped([cell]) for cell in row] for row in rows]
            columns = range(len(cells[0]) if cells else 0)
            header = cells.pop(0) if has_header else ["" for _ in columns]
            rule = ["--:" if column in right else "---" for column in columns]
            return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *cells))
    return _fenced("\n".join(map(_plain, block.lines)), "\n")


def _plain(line: Line) -> str:
    return printable("".join(span.text for span in line))


def _escaped(line: Line) -> str:
    return _MARKDOWN_SIGN.sub(r"\\\g<0>", _plain(line).strip())


def _fenced(text: str, gap: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return gap.join([fence, text, fence])


def _html_block(block: Heading | Row | Field | Table | Figure) -> str:
    match block:
        case Heading(text):
            return f"<h2>{_spans([Span(text)])}</h2>"
        case Row(spans):
            return f"<p>{_spans(spans)}</p>"
        case Field(label, text, copyable=copyable):
            value = f"<code>{_spans([text])}</code>" if copyable else _spans([text])
            return f"<dl><dt>{_spans([Span(label)])}</dt><dd>{value}</dd></dl>"
        case Table(rows, _, has_header):
            tags = ["th" if has_header and not number else "td" for number in range(len(rows))]
            cells = (
                "".join(f"<{tag}>{_spans([cell])}</{tag}>" for cell in row)
                for tag, row in zip(tags, rows, strict=True)
            )
            return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
    return "<pre>{}</pre>".format("\n".join(map(_spans, block.lines)))


def _spans(line: Line) -> str:
    escaped = ((html.escape(s.ink.replace("!", " bold")), html.escape(_plain([s]))) for s in line)
    return "".join(f'<span class="{ink}">{text}</span>' for ink, text in escaped)
