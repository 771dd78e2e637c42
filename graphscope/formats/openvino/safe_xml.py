"""Parses untrusted XML, with no entities and within the limits on size and depth."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.base.limits import MAX_NESTING, MAX_OPS, op_limit_message

_DECLARED_ENCODING = re.compile(rb"""(?i)\s*<\?xml[^<>]*encoding\s*=\s*["']([\w.:-]+)""")


class _ShallowTreeBuilder(TreeBuilder):
    """A tree builder that lowercases tags, and raises RecursionError if they nest too deeply."""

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
    """Decode and parse an IR's XML, and return its root. `path` is named in errors."""
    declaration = _DECLARED_ENCODING.match(data)
    text = decode_text(data, declared=declaration[1].decode() if declaration else "")
    if sum(1 for _ in re.finditer(r"(?i)<layer[\s/>]", text)) > MAX_OPS:
        raise GraphscopeError(f"{path}: {op_limit_message()}.")
    parser = DefusedXMLParser(target=_ShallowTreeBuilder())
    expat = parser.parser
    # A default is copied into every element, like an entity.
    expat.AttlistDeclHandler = _refuse_declaration
    try:
        # expat refuses an XML declaration below a comment or a blank line, so it is dropped.
        parser.feed(re.sub(r"(?i)<\?xml\s[^<>]*>", "", text, count=1))
        root: Element = parser.close()
    except DefusedXmlException:
        text = "it declares XML entities or attribute lists, which we do not read"
        raise GraphscopeError(f"{path}: {text}.") from None
    except RecursionError:
        text = f"its elements nest over {MAX_NESTING} deep, which is the limit"
        raise GraphscopeError(f"{path}, line {expat.CurrentLineNumber}: {text}.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise GraphscopeError(f"{path}: its XML is malformed ({brief_error(error)}).") from None
    return root


def _refuse_declaration(*_: object) -> None:
    """Abort the parse; expat calls this for an attribute-list declaration."""
    raise DefusedXmlException
