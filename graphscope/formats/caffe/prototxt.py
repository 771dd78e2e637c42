"""Parses protobuf's text format without a schema, since each fork of Caffe has its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from graphscope.base.decoding import decode_name
from graphscope.base.errors import GraphscopeError
from graphscope.base.limits import MAX_NESTING, MAX_OPS, op_limit_message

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
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Message:
    """A parsed block: every value of each field, with getters that convert them by type.

    A getter raises ValueError if a value has another type, and notes the field in `accessed`.
    One that returns a single value takes the last; with no default, the field is required.
    """

    def __init__(self, line: int = 0) -> None:
        self.line = line
        self.fields: dict[str, list[str | Message]] = {}
        self.accessed: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def children(self, name: str) -> list[Message]:
        """Return every nested block with this name."""
        self.accessed.add(name)
        found = self.fields.get(name, [])
        if not all(isinstance(each, Message) for each in found):
            raise ValueError(f"{name} must be a block in braces")
        return [each for each in found if isinstance(each, Message)]

    def child(self, name: str) -> Message:
        """Return the nested block with this name, merging repeats; an absent one is empty."""
        first, *rest = self.children(name) or [Message(self.line)]
        for other in rest:
            for key, values in other.fields.items():
                first.fields.setdefault(key, []).extend(values)
            self.fields[name] = [first]
        return first

    def texts(self, name: str) -> list[str]:
        """Return every value of a repeated field, as strings."""
        return self._parse_all(name, str, "a word")

    def integers(self, name: str) -> list[int]:
        """Return every value of a repeated field, as integers."""
        return self._parse_all(name, _parse_int, "a whole number")

    def numbers(self, name: str) -> list[float]:
        """Return every value of a repeated field, as floats."""
        return self._parse_all(name, _parse_float, "a number")

    def text(self, name: str, default: str | None = None) -> str:
        """Return a field's value as a string."""
        return _last_or_default(name, self.texts(name), default)

    def integer(self, name: str, default: int | None = None) -> int:
        """Return a field's value as an integer."""
        return _last_or_default(name, self.integers(name), default)

    def number(self, name: str, default: float | None = None) -> float:
        """Return a field's value as a float."""
        return _last_or_default(name, self.numbers(name), default)

    def flag(self, name: str, default: bool = False) -> bool:
        """Return a field's value as a boolean."""
        flags = self._parse_all(name, lambda word: _BOOLEANS[word.lower()], "true or false")
        return _last_or_default(name, flags, default)

    def choice(self, name: str, choices: str, default: str, first: int = 0) -> str:
        """Return the name of an enum field's value, which the file may give by name or by number.

        `choices` are in order of number, from `first`.
        """
        names, word = choices.split(), self.text(name, default).upper()
        numbered = {str(number): each for number, each in enumerate(names, first)}
        if word not in names and word not in numbered:
            raise ValueError(f"{name} must be one of {', '.join(names)}, not {word}")
        return numbered.get(word, word)

    def _parse_all(self, name: str, convert: Callable[[str], T], wanted: str) -> list[T]:
        """Convert every value of a field. `wanted` describes the type, for errors."""
        self.accessed.add(name)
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
    """Parse a float, which may end in `f`."""
    return float(re.sub(r"(?<=[\d.])[fF]$", "", text))


def _parse_int(text: str) -> int:
    """Parse a decimal or hexadecimal integer that fits in 64 bits."""
    value = int(text, 16 if "x" in text.lower() else 10)
    if abs(value) >= 2**63:
        raise ValueError
    return value


def _last_or_default(name: str, values: list[T], default: T | None) -> T:
    """Return a field's last value, or `default`; raise ValueError if there is neither."""
    if values:
        return values[-1]
    if default is None:
        raise ValueError(f"it needs {name}")
    return default


def parse_prototxt(text: str, where: str) -> Message:
    """Parse a whole prototxt. `where` names the file in errors."""
    # Parsing them all would take a minute.
    if sum(1 for _ in re.finditer(r"layers?\s*+:?\s*+[{<]", text)) > MAX_OPS:
        raise GraphscopeError(f"{where}: {op_limit_message()}.")
    return _PrototxtParser(text, where).parse_message("", 0)


class _PrototxtParser:
    """A recursive-descent parser with one token of lookahead, in `kind` and `text`."""

    def __init__(self, text: str, where: str) -> None:
        self.where, self.line = where, 1
        self.tokens = self._scan(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.kind, self.text = next(self.tokens)

    def _scan(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield the kind and text of each token, counting lines, and then "end" for ever."""
        for match in _TOKEN.finditer(text):
            if match.lastgroup == "space":
                self.line += match[0].count("\n", 0, -1 if match.end() == len(text) else None)
            else:
                yield str(match.lastgroup), match[0]
        while True:
            yield "end", ""

    def take(self) -> str:
        """Consume the current token, and return its text."""
        text = self.text
        self.kind, self.text = next(self.tokens)
        return text

    def skip(self, *signs: str) -> bool:
        """Consume the current token if it is one of `signs`, and say whether it was."""
        return self.text in signs and bool(self.take())

    def syntax_error(self, what: str) -> GraphscopeError:
        """Return the error for finding the current token where `what` was expected."""
        found = "the file ends" if self.kind == "end" else f"there is {self.text[:40]!r}"
        if self.text in ("'", '"'):
            found = "a quote is not closed"
        return GraphscopeError(f"{self.where}, line {self.line}: {found} where {what} should be.")

    def parse_message(self, closer: str, depth: int) -> Message:
        """Parse a block up to its `closer`, which is "" for the whole file."""
        message = Message(self.line)
        if closer:
            self.take()
        if depth > MAX_NESTING:
            text = f"blocks nest too deeply; the limit is {MAX_NESTING}"
            raise GraphscopeError(f"{self.where}, line {self.line}: {text}.")
        while self.text != closer:
            if self.kind != "word" or len(self.text) > _MAX_FIELD_NAME:
                closing = f" or the {closer} for line {message.line}" if closer else ""
                raise self.syntax_error(f"a field's name{closing}")
            name = self.take()
            values = message.fields.setdefault(name, [])
            if not self.skip(":") and self.text not in ("{", "<", "["):
                raise self.syntax_error(f"a colon after {name[:40]}")
            if self.skip("["):
                while not self.skip("]"):
                    values.append(self.parse_value(name, depth))
                    self.skip(",")
            else:
                values.append(self.parse_value(name, depth))
            self.skip(",", ";")
        self.take()
        return message

    def parse_value(self, name: str, depth: int) -> str | Message:
        """Parse one value of the field `name`: a block, a word, or adjacent quoted strings."""
        if self.text in _CLOSERS:
            return self.parse_message(_CLOSERS[self.text], depth + 1)
        if self.kind == "word":
            return self.take()
        if self.kind != "quoted":
            raise self.syntax_error(f"the value of {name[:40]}")
        parts = []
        while self.kind == "quoted":
            parts.append(_ESCAPE.sub(_unescape, self.take()[1:-1].encode()))
        return decode_name(b"".join(parts))


def _unescape(match: re.Match[bytes]) -> bytes:
    """Return the byte that a backslash escape stands for."""
    octal, hexadecimal, letter = match.groups()
    if letter:
        return letter.translate(_CONTROL_CHARACTERS)
    return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
