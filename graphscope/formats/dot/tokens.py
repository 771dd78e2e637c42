"""The tokenizer of the DOT language."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graphscope.base.decoding import ESCAPED_BYTE_PATTERN
from graphscope.base.errors import GraphscopeError, brief_error

HTML = "\x01"  # starts a string that stood in <...>
WORD, STRING, UNCLOSED, END = "word", "string", "unclosed", "end"
_KEYWORDS = frozenset(("strict", "graph", "digraph", "subgraph", "node", "edge"))
_TOKEN = re.compile(
    r"""(?: [ \t\n\f\v\ufeff]++ | /\*.*?\*/ | (?://|\#)[^\n]*+ )*+
    (?: (?P<word> (?![0-9]) (?: [0-9A-Za-z_\x80-\U0010ffff]++ | SPELT_OUT_BYTE )++
                  | -?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?) )
      | (?P<string> "(?:[^"\\]++|\\.)*+" )
      | (?P<unclosed> " | /\* | < )
      | (?P<sign> -> | -- | . )
      | (?P<end> ) )""".replace("SPELT_OUT_BYTE", ESCAPED_BYTE_PATTERN),
    re.DOTALL | re.VERBOSE,
)
_ANGLES = re.compile("[<>]")
_ESCAPE = re.compile(r'\\["\n\\]')
_ESCAPES = {'\\"': '"', "\\\n": "", "\\\\": "\\\\"}  # the others are left for `label_fields`
_OPENERS = {'"': "a quoted string", "/*": "a comment", "<": "an HTML string"}


class DotTokens:
    """A stream of DOT tokens, with one token of lookahead.

    `kind` is that of the current token. For a keyword or a sign it is the token itself, in lower
    case.
    """

    def __init__(self, text: str, where: str) -> None:
        lines = text.replace("\r\n", "\n").replace("\r", "\n")
        self._source = lines.replace("\0", " ").replace(HTML, " ")
        self._where, self._tokens = where, self._scan()
        self.kind, self._text, self._place = next(self._tokens)

    def advance(self) -> str:
        """Consume the current token, and return its text."""
        text = self._text
        self.kind, self._text, self._place = next(self._tokens)
        return text

    def skip(self, kind: str) -> bool:
        """Consume the current token if it is of this kind, and say whether it was."""
        if found := self.kind == kind:
            self.advance()
        return found

    def expect(self, kind: str) -> str:
        """Consume a token of this kind and return its text, or raise a syntax error."""
        if self.kind != kind:
            raise self.unexpected()
        return self.advance()

    def read_id(self) -> str:
        """Consume an ID: a word, a number, or quoted or HTML strings joined by `+`."""
        if self.kind == WORD:
            return self.advance()
        parts = [self.expect(STRING)]
        while self.skip("+"):
            parts.append(self.expect(STRING).removeprefix(HTML))
        return "".join(parts)

    def unexpected(self) -> GraphscopeError:
        """Return the syntax error for the current token."""
        if self.kind == UNCLOSED:
            return self.error(f"this is not valid DOT ({_OPENERS[self._text]} is not closed)")
        if self.kind == END:
            return self.error("this is not valid DOT (it ends too soon)")
        return self.error(f"this is not valid DOT near {brief_error(repr(self._text), 60)}")

    def error(self, cause: str) -> GraphscopeError:
        """Return an error that names the file and the current token's line."""
        line = self._source.count("\n", 0, self._place) + 1
        return GraphscopeError(f"{self._where}, line {line}: {cause}.")

    def _scan(self) -> Iterator[tuple[str, str, int]]:
        """Yield the kind, text and offset of each token, and then END for ever."""
        source, at = self._source, 0
        while token := _TOKEN.match(source, at):
            kind = token.lastgroup or END
            text, (start, at) = token[kind], token.span(kind)
            if kind == "sign" or (kind == WORD and text.lower() in _KEYWORDS):
                kind = text.lower()
            elif kind == STRING:
                text = _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], text[1:-1])
            elif text == "<" and (end := _end_of_html(source, at)):
                kind, text, at = STRING, HTML + source[at : end - 1], end
            elif kind == UNCLOSED:
                at = len(source)
            yield kind, text, start


def _end_of_html(text: str, start: int) -> int | None:
    """Return the offset after the `>` that closes an HTML string, or None if none does."""
    depth = 1
    for angle in _ANGLES.finditer(text, start):
        depth += 1 if angle[0] == "<" else -1
        if not depth:
            return angle.end()
    return None
