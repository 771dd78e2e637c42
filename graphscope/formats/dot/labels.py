"""Turns DOT's plain, record and HTML labels into lines of text."""

from __future__ import annotations

import html
import re
from typing import NamedTuple

from graphscope.base.decoding import ESCAPED_BYTE_PATTERN
from graphscope.formats.dot.tokens import HTML

_PLAIN = re.compile(rf"(?!{ESCAPED_BYTE_PATTERN})\\(.)", re.DOTALL)
_RECORD = re.compile(r"\\.|<[^<>|{}\\]*+>|[{}|]|[^\\<{}|]++|.", re.DOTALL)
_TAG = re.compile(r"<(/?\w*+)([^<>]*+)>")
_PORT = re.compile(r"""(?i)\bport\s*=\s*["']([^"']*)""")
_ADDRESS = re.compile(r"[_#@ ]{0,2}0x[0-9a-fA-F]{6,}|[_#@ ]?(?<![\d.])\d{14,15}(?![\d.])")


class LabelField(NamedTuple):
    """A record's field or a table's cell, with its port name. A plain label is one field."""

    port: str
    lines: list[str]


def label_fields(label: str, owner: str = "", *, record: bool = False) -> list[LabelField]:
    """Split a label into its fields. `owner` is the node name that replaces a backslash and N."""
    if label.startswith(HTML):
        return _html_fields(label[1:])
    fields: list[tuple[str, list[str]]] = [("", [] if record else [label])]
    for token in _RECORD.findall(label) if record else ():
        if token in "{|}":
            fields.append(("", []))
        elif token[0] == "<" and len(token) > 1:
            fields[-1] = (token[1:-1].strip(), fields[-1][1])
        else:
            fields[-1][1].append(token)
    escapes = {"n": "\n", "l": "\n", "r": "\n", "N": owner, "G": ""}
    texts = [(p, _PLAIN.sub(lambda m: escapes.get(m[1], m[1]), "".join(t))) for p, t in fields]
    return _split_into_lines(texts)


def label_lines(label: str) -> list[str]:
    """Return the lines of a plain or HTML label, over all its fields."""
    return [line for field in label_fields(label) for line in field.lines] if label else []


def without_addresses(text: str) -> str:
    """Remove memory addresses, which differ from run to run. XLA writes them in decimal."""
    return _ADDRESS.sub("", text)


def _html_fields(label: str) -> list[LabelField]:
    """Split an HTML label into one field for each table cell."""
    fields: list[tuple[str, list[str]]] = [("", [])]
    parts = _TAG.split(label)
    for text, tag, attributes in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        fields[-1][1].append(text.replace("\n", " ") + "\n" * (tag.lower() == "br"))
        if tag.lower() == "td":
            port = _PORT.search(attributes)
            fields.append((port[1] if port else "", []))
    fields[-1][1].append(parts[-1].replace("\n", " "))
    return _split_into_lines([(port, "".join(text).replace("\\\\", "\\")) for port, text in fields])


def _split_into_lines(fields: list[tuple[str, str]]) -> list[LabelField]:
    """Turn pairs of port and text into fields, dropping blank lines and empty fields."""
    found = (
        LabelField(port, [" ".join(words) for line in text.split("\n") if (words := _words(line))])
        for port, text in fields
    )
    return [field for field in found if field.port or field.lines]


def _words(line: str) -> list[str]:
    """Decode a line's HTML entities, and split it at white space."""
    # Only whole entities: html.unescape alone would also read the &reg of `f(&regs)`.
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), line).split()
