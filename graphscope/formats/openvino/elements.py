"""An IR's bytes to XML elements, with no entities and within the limits."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, one_line
from graphscope.base.limits import MAX_NESTING, MAX_OPS, too_many_ops

_DECLARED_ENCODING = re.compile(rb"""(?i)\s*<\?xml[^<>]*encoding\s*=\s*["']([\w.:-]+)""")


class _Builder(TreeBuilder):
    """Tags are put in lower case."""

    depth = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise RecursionError
        return super().start(tag.lower(), attrs)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag.lower())


def parse_xml(data: bytes, path: Path) -> Element:
    declaration = _DECLARED_ENCODING.match(data)
    text = decode_text(data, declared=declaration[1].decode() if declaration else "")
    if sum(1 for _ in re.finditer(r"(?i)<layer[\s/>]", text)) > MAX_OPS:
        raise GraphscopeError(f"{path}: {too_many_ops()}.")
    parser = DefusedXMLParser(target=_Builder())
    expat = parser.parser
    expat.AttlistDeclHandler = _refuse  # a default is copied into every element, like an entity
    try:
        parser.feed(_undeclared(text))
        root: Element = parser.close()
    except DefusedXmlException:
        text = "it declares XML entities or attribute lists, which we do not read"
        raise GraphscopeError(f"{path}: {text}.") from None
    except RecursionError:
        text = f"its elements nest over {MAX_NESTING} deep, which is the limit"
        raise GraphscopeError(f"{path}, line {expat.CurrentLineNumber}: {text}.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise GraphscopeError(f"{path}: its XML is malformed ({one_line(error)}).") from None
    return root


def _undeclared(text: str) -> str:
    """Drop the XML declaration, which expat refuses below a comment or a blank line."""
    return re.sub(r"(?i)<\?xml\s[^<>]*>", "", text, count=1)


def _refuse(*_: object) -> None:
    raise DefusedXmlException
