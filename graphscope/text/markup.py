"""Renders a page as Markdown or as HTML. In both, a model's text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator

from graphscope.base.wording import printable
from graphscope.text.page import Block, Field, Figure, Heading, Linked, Page, Paragraph, Row, Table
from graphscope.text.spans import Line, Span

# Wherever Markdown or GitHub could see emphasis, a link, a tag, a mention or the start of a block.
_MARKDOWN_SIGN = re.compile(
    r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\."
)


def to_markdown(page: Page, title: str) -> str:
    """Render a page as a Markdown document, as for an issue or a pull request."""
    parts = [f"# {_md_escape([Span(title)])}", *map(_markdown_block, _flatten(page.blocks))]
    return "\n\n".join(parts) + "\n"


def to_html(page: Page) -> str:
    """Render a page as an HTML fragment, in which each span's class is its ink."""
    return "\n".join(map(_html_block, _flatten(page.blocks))) + "\n"


def _flatten(blocks: Iterable[Block]) -> Iterator[Heading | Row | Field | Table | Figure]:
    """Yield the blocks with links unwrapped, gaps dropped and paragraphs turned into rows.

    Both formats wrap any line, so a row and a paragraph are the same to them.
    """
    for block in blocks:
        if isinstance(block, Linked):
            yield from _flatten(block.blocks)
        elif isinstance(block, Paragraph):
            yield Row([block.lead or Span(""), block.text], None)
        elif block is not None:
            yield block


def _markdown_block(block: Heading | Row | Field | Table | Figure) -> str:
    match block:
        case Heading(text):
            return f"## {_md_escape([Span(text)])}"
        case Row(spans):
            return _md_escape(spans)
        case Field(label, text, copyable=copyable):
            lead = f"**{_md_escape([Span(label)])}:** " * bool(label.strip())
            return lead + (
                _code_fence(printable(text.text), " ") if copyable else _md_escape([text])
            )
        case Table(rows, right, has_header):
            cells = [[_md_escape([cell]) for cell in row] for row in rows]
            columns = range(len(cells[0]) if cells else 0)
            header = cells.pop(0) if has_header else ["" for _ in columns]
            rule = ["--:" if column in right else "---" for column in columns]
            return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *cells))
    return _code_fence("\n".join(map(_printable_text, block.lines)), "\n")


def _printable_text(line: Line) -> str:
    """A line's text without its styles, and with control characters escaped."""
    return printable("".join(span.text for span in line))


def _md_escape(line: Line) -> str:
    """A line's text, with whatever Markdown could take for markup escaped."""
    return _MARKDOWN_SIGN.sub(r"\\\g<0>", _printable_text(line).strip())


def _code_fence(text: str, separator: str) -> str:
    """Enclose text in more backticks than it holds in a row, with `separator` on each side."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return separator.join([fence, text, fence])


def _html_block(block: Heading | Row | Field | Table | Figure) -> str:
    match block:
        case Heading(text):
            return f"<h2>{_html_spans([Span(text)])}</h2>"
        case Row(spans):
            return f"<p>{_html_spans(spans)}</p>"
        case Field(label, text, copyable=copyable):
            value = f"<code>{_html_spans([text])}</code>" if copyable else _html_spans([text])
            return f"<dl><dt>{_html_spans([Span(label)])}</dt><dd>{value}</dd></dl>"
        case Table(rows, _, has_header):
            tags = ["th" if has_header and not number else "td" for number in range(len(rows))]
            cells = (
                "".join(f"<{tag}>{_html_spans([cell])}</{tag}>" for cell in row)
                for tag, row in zip(tags, rows, strict=True)
            )
            return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
    return "<pre>{}</pre>".format("\n".join(map(_html_spans, block.lines)))


def _html_spans(line: Line) -> str:
    """Render a line as escaped HTML, with a <span> for each of its spans."""
    escaped = (
        (html.escape(s.ink.replace("!", " bold")), html.escape(_printable_text([s]))) for s in line
    )
    return "".join(f'<span class="{ink}">{text}</span>' for ink, text in escaped)
