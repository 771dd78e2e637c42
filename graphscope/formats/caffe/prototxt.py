"""Protobuf's text format, read without a schema: each fork of Caffe has its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from graphscope.base.decoding import decode_name
from graphscope.base.errors import GraphscopeError
from graphscope.base.limits import MAX_NESTING, MAX_OPS, too_many_ops

T = TypeVar("T")
_MAX_FIELD_NAME = 256
_TOKEN = re.compile(
    r"""(?P<space>(?:\s|\#[^\n]*)++)
    | (?P<quoted>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    | (?P<word>[\w.+-]++)
    | (?P<sign>.)""",
    re.VERBOSE,
)
_ESCAPE = re.compile(rb"\\(?:([0-3]?[0-7]{1,2})|x([0-9a-fA-F]{1,2})|(.))")
_CONTROL_CHARACTERS = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")
_CLOSERS = {"{": "}", "<": ">"}
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Message:
    """Fields by name, each with all its values. A getter raises ValueError for a misfit."""

    def __init__(self, line: int = 0) -> None:
        self.line = line
        self.fields: dict[str, list[str | Message]] = {}
        self.asked: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def children(self, name: str) -> list[Message]:
        self.asked.add(name)
        found = self.fields.get(name, [])
        if not all(isinstance(each, Message) for each in found):
            raise ValueError(f"{name} must be a block in braces")
        return [each for each in found if isinstance(each, Message)]

    def child(self, name: str) -> Message:
        """An absent block is an empty one, and repeats of it are merged."""
        first, *rest = self.children(name) or [Message(self.line)]
        for other in rest:
            for key, values in other.fields.items():
                first.fields.setdefault(key, []).extend(values)
            self.fields[name] = [first]
        return first

    def texts(self, name: str) -> list[str]:
        return self._all(name, str, "a word")

    def wholes(self, name: str) -> list[int]:
        return self._all(name, _whole, "a whole number")

    def numbers(self, name: str) -> list[float]:
        return self._all(name, _parse_float, "a number")

    def text(self, name: str, default: str | None = None) -> str:
        return _last(name, self.texts(name), default)

    def whole(self, name: str, default: int | None = None) -> int:
        return _last(name, self.wholes(name), default)

    def number(self, name: str, default: float | None = None) -> float:
        return _last(name, self.numbers(name), default)

    def flag(self, name: str, default: bool = False) -> bool:
        return _last(name, self._all(name, lambda t: _TRUTHS[t.lower()], "true or false"), default)

    def choice(self, name: str, choices: str, default: str, first: int = 0) -> str:
        """An enum, by name or by number. `choices` are in order of number, from `first`."""
        names, word = choices.split(), self.text(name, default).upper()
        numbered = {str(number): each for number, each in enumerate(names, first)}
        if word not in names and word not in numbered:
            raise ValueError(f"{name} must be one of {', '.join(names)}, not {word}")
        return numbered.get(word, word)

    def _all(self, name: str, convert: Callable[[str], T], wanted: str) -> list[T]:
        self.asked.add(name)
        found = []
        for value in self.fields.get(name, ()):
            if isinstance(value, Message):
                raise ValueError(f"{name} must be {wanted}, not a block")
            try:
                found.append(convert(value))
            except (ValueError, KeyError):
                raise ValueError(f"{name} must be {wanted}, not {value!r}") from None
        return found


def _parse_float(text: str) -> float:
    return float(re.sub(r"(?<=[\d.])[fF]$", "", text))


def _whole(text: str) -> int:
    value = int(text, 16 if "x" in text.lower() else 10)
    if abs(value) >= 2**63:
        raise ValueError
    return value


def _last(name: str, values: list[T], default: T | None) -> T:
    if values:
        return values[-1]
    if default is None:
        raise ValueError(f"it needs {name}")
    return default


def parse_prototxt(text: str, where: str) -> Message:
    # Parsing them all would take a minute.
    if sum(1 for _ in re.finditer(r"layers?\s*+:?\s*+[{<]", text)) > MAX_OPS:
        raise GraphscopeError(f"{where}: {too_many_ops()}.")
    return _Parser(text, where).message("", 0)


class _Parser:
    def __init__(self, text: str, where: str) -> None:
        self.where, self.line = where, 1
        self.tokens = self._tokens(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.kind, self.text = next(self.tokens)

    def _tokens(self, text: str) -> Iterator[tuple[str, str]]:
        for match in _TOKEN.finditer(text):
            if match.lastgroup == "space":
                self.line += match[0].count("\n", 0, -1 if match.end() == len(text) else None)
            else:
                yield str(match.lastgroup), match[0]
        while True:
            yield "end", ""

    def take(self) -> str:
        text = self.text
        self.kind, self.text = next(self.tokens)
        return text

    def skip(self, *signs: str) -> bool:
        return self.text in signs and bool(self.take())

    def expected(self, what: str) -> GraphscopeError:
        found = "the file ends" if self.kind == "end" else f"there is {self.text[:40]!r}"
        if self.text in ("'", '"'):
            found = "a quote is not closed"
        return GraphscopeError(f"{self.where}, line {self.line}: {found} where {what} should be.")

    def message(self, closer: str, depth: int) -> Message:
        message = Message(self.line)
        if closer:
            self.take()
        if depth > MAX_NESTING:
            text = f"blocks nest too deeply; the limit is {MAX_NESTING}"
            raise GraphscopeError(f"{self.where}, line {self.line}: {text}.")
        while self.text != closer:
            if self.kind != "word" or len(self.text) > _MAX_FIELD_NAME:
                closing = f" or the {closer} for line {message.line}" if closer else ""
                raise self.expected(f"a field's name{closing}")
            name = self.take()
            values = message.fields.setdefault(name, [])
            if not self.skip(":") and self.text not in ("{", "<", "["):
                raise self.expected(f"a colon after {name[:40]}")
            if self.skip("["):
                while not self.skip("]"):
                    values.append(self.value(name, depth))
                    self.skip(",")
            else:
                values.append(self.value(name, depth))
            self.skip(",", ";")
        self.take()
        return message

    def value(self, name: str, depth: int) -> str | Message:
        if self.text in _CLOSERS:
            return self.message(_CLOSERS[self.text], depth + 1)
        if self.kind == "word":
            return self.take()
        if self.kind != "quoted":
            raise self.expected(f"the value of {name[:40]}")
        parts = []
        while self.kind == "quoted":
            parts.append(_ESCAPE.sub(_unescaped, self.take()[1:-1].encode()))
        return decode_name(b"".join(parts))


def _unescaped(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, letter = match.groups()
    if letter:
        return letter.translate(_CONTROL_CHARACTERS)
    return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
