"""Renders a page as Markdown or as HTML. In both, a model's text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

from graphscope.base.wording import printable
from graphscope.text.page import Block, Field, Figure, Heading, Linked, Page, Paragraph, Row, Table
from graphscope.text.spans import Line, Span

# Wherever Markdown or GitHub could see emphasis, a link, a tag, a mention or the start of a block.
_MARKDOWN_SIGN = re.compile(
    r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\."
)


def to_markdown(page: Page, title: str, level: int = 1) -> str:
    """Render a page as Markdown, as for an issue, below a title of this level."""
    blocks = (_markdown_block(block, level) for block in _flatten(page.blocks))
    return "\n\n".join([f"{'#' * level} {_md_escape([Span(title)])}", *blocks]) + "\n"


def to_html(page: Page) -> str:
    """Render a page as an HTML fragment, in which each span's class is its ink.

    What links to ops is in a `<div>` whose `data-ops` has their ids.
    """
    return "\n".join(map(_html_block, page.blocks)) + "\n"


def _flatten(blocks: Iterable[Block]) -> Iterator[Heading | Row | Field | Table | Figure]:
    """Yield the blocks with links unwrapped, gaps dropped and paragraphs turned into rows.

    Markdown wraps any line, so a row and a paragraph are the same to it.
    """
    for block in blocks:
        if isinstance(block, Linked):
            yield from _flatten(block.blocks)
        elif isinstance(block, Paragraph):
            yield Row([block.lead or Span(""), block.text], None)
        elif block is not None:
            yield block


def _markdown_block(block: Heading | Row | Field | Table | Figure, level: int) -> str:
    match block:
        case Heading(text):
            return f"{'#' * (level + 1)} {_md_escape([Span(text)])}"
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


def _html_block(block: Block) -> str:
    match block:
        case None:
            return '<div class="gap"></div>'
        case Linked(blocks, action, subject):
            return f"<div{_link_to_ops(action, subject)}>{''.join(map(_html_block, blocks))}</div>"
        case Heading(text):
            return f"<h2>{spans_to_html([Span(text)])}</h2>"
        case Paragraph(text, lead):
            return (
                f'<p class="led">{spans_to_html([lead, text])}</p>'
                if lead
                else f"<p>{spans_to_html([text])}</p>"
            )
        case Row([first, *rest]) if first.text.startswith(" "):  # indented like a paragraph
            words = first.text.lstrip(" ")
            return _html_block(
                Paragraph(
                    Span(words + "".join(s.text for s in rest), first.ink),
                    Span(first.text.removesuffix(words)),
                )
            )
        case Row(spans):
            return f'<p class="row">{spans_to_html(spans)}</p>'
        case Field(label, text, width, copyable):
            value = f"<code>{spans_to_html([text])}</code>" if copyable else spans_to_html([text])
            if not label.strip():
                return f'<p class="led">{spans_to_html([Span(label.ljust(width))])}{value}</p>'
            return f"<dl><dt>{spans_to_html([Span(label)])}</dt><dd>{value}</dd></dl>"
        case Table():
            return _html_table(block)
    return "<pre>{}</pre>".format("\n".join(map(spans_to_html, block.lines)))


def _html_table(table: Table) -> str:
    rows, links = [], [None] * table.has_header + list(table.links)
    for number, row in enumerate(table.rows):
        tag = "th" if table.has_header and not number else "td"
        sides = (' class="right"' * (column in table.right) for column in range(len(row)))
        cells = (
            f"<{tag}{side}>{spans_to_html([cell])}</{tag}>"
            for side, cell in zip(sides, row, strict=True)
        )
        link = links[number] if number < len(links) else None
        rows.append(f"<tr{_link_to_ops(*link) if link else ''}>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _link_to_ops(action: str, subject: Any) -> str:
    """The attribute for a link, if it is to ops."""
    ids = [subject] if action == "op" else subject if action == "ops" else ()
    numbers = " ".join(str(int(each)) for each in ids[:20])
    return f' data-ops="{numbers}"' * bool(numbers)


def spans_to_html(line: Line) -> str:
    """Render a line as escaped HTML, with a <span> for each of its spans."""
    escaped = (
        (html.escape(s.ink.replace("!", " bold")), html.escape(_printable_text([s]))) for s in line
    )
    return "".join(f'<span class="{ink}">{text}</span>' for ink, text in escaped)
