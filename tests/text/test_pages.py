"""One page gives the same content in the terminal, as Markdown and as HTML."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from graphscope.text.markup import to_html, to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span, line_width, plain_text
from graphscope.text.terminal import TerminalText

NAMES = ["conv_1", "<b>&amp;", "*a* _b_ `c`", "[x](y) | ~~z~~", "# 1. ```", "- a\\", "1. b"]


def page_about(name):
    page = Page()
    page.heading(name)
    page.paragraph(name)
    page.field("op", name)
    with page.link("copy", name):
        page.command(name, "flag", label_width=6)
    page.table([[name, "1"]], right=(1,), header=("name", "count"))
    page.figure([[Span(name)]])
    return page


def texts(fragment):
    root = ElementTree.fromstring(f"<page>{fragment}</page>")
    return [text.strip() for text in root.itertext() if text.strip()]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_every_format(name):
    page = page_about(name)
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    assert texts(markdown.render(to_markdown(page, name))).count(name) == 7
    assert texts(to_html(page)).count(name) == 6
    assert plain_text(TerminalText(80, page).lines).count(name) == 6


def test_only_a_command_may_be_wider_than_the_terminal():
    page = page_about(name := "encoder/layer_11/attention/output/LayerNorm")
    page.blocks.pop()
    text = TerminalText(24, page)
    (choice,) = text.choices
    assert plain_text(text.lines[choice.first : choice.stop]) == f"flag  {name}\n"
    assert [n for n, line in enumerate(text.lines) if line_width(line) > 24] == [choice.first]


def test_the_elastic_column_gives_way_first():
    (page := Page()).table([["encoder/layer_11/LayerNorm", "npu"]], elastic=0)
    assert plain_text(TerminalText(20, page).lines) == "11/LayerNorm     npu\n"
