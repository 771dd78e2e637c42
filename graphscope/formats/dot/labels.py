"""Plain, record and HTML labels as lines of text."""

from __future__ import annotations

import html
import re
from functools import partial
from typing import NamedTuple

from graphscope.base.decoding import SPELT_OUT_BYTE
from graphscope.formats.dot.tokens import HTML

_PLAIN = re.compile(rf"(?!{SPELT_OUT_BYTE})\\(.)", re.DOTALL)
_RECORD = re.compile(r"\\.|<[^<>|{}\\]*+>|[{}|]|[^\\<{}|]++|.", re.DOTALL)
_TAG = re.compile(r"<(/?\w*+)([^<>]*+)>")
_PORT = re.compile(r"""(?i)\bport\s*=\s*["']([^"']*)""")
_ADDRESS = re.compile(r"[_#@ ]{0,2}0x[0-9a-fA-F]{6,}|[_#@ ]?(?<![\d.])\d{14,15}(?![\d.])")


class Field(NamedTuple):
    """A record's field, or a table's cell. A plain label is one field."""

    port: str
    lines: list[str]


def fields_of(label: str, owner: str = "", *, record: bool = False) -> list[Field]:
    if label.startswith(HTML):
        return _html(label[1:])
    fields: list[tuple[str, list[str]]] = [("", [] if record else [label])]
    for token in _RECORD.findall(label) if record else ():
        if token in "{|}":
            fields.append(("", []))
        elif token[0] == "<" and len(token) > 1:
            fields[-1] = (token[1:-1].strip(), fields[-1][1])
        else:
            fields[-1][1].append(token)
    escapes = {"n": "\n", "l": "\n", "r": "\n", "N": owner, "G": ""}
    unescape = partial(_PLAIN.sub, lambda match: escapes.get(match[1], match[1]))
    return _kept([(port, unescape("".join(parts))) for port, parts in fields])


def lines_of(label: str) -> list[str]:
    return [line for field in fields_of(label) for line in field.lines] if label else []


def without_addresses(text: str) -> str:
    """They differ from run to run. XLA writes them in decimal."""
    return _ADDRESS.sub("", text)


def _html(label: str) -> list[Field]:
    fields: list[tuple[str, list[str]]] = [("", [])]
    parts = _TAG.split(label)
    for text, tag, settings in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        fields[-1][1].append(text.replace("\n", " ") + "\n" * (tag.lower() == "br"))
        if tag.lower() == "td":
            port = _PORT.search(settings)
            fields.append((port[1] if port else "", []))
    fields[-1][1].append(parts[-1].replace("\n", " "))
    return _kept([(port, "".join(text).replace("\\\\", "\\")) for port, text in fields])


def _kept(fields: list[tuple[str, str]]) -> list[Field]:
    found = (
        Field(port, [" ".join(words) for line in text.split("\n") if (words := _words(line))])
        for port, text in fields
    )
    return [field for field in found if field.port or field.lines]


def _words(line: str) -> list[str]:
    # Only whole entities: html.unescape alone would also read the &reg of `f(&regs)`.
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), line).split()
