"""Decoding of bytes to text, for every file reader.

A byte that is not valid in the file's encoding is escaped, as in `\\xe9`. Nothing is guessed, and
names with different bytes stay different.
"""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from functools import partial

import webencodings

ESCAPED_BYTE_PATTERN = r"\\x[89a-f][0-9a-f]"  # a regular expression
# Error handlers for grammars whose strings have backslash escapes: one with `\xNN`, one without.
AS_BYTE_ESCAPES, AS_ESCAPED_TEXT = "graphscope-byte-escapes", "graphscope-escaped-text"


def decode_text(data: bytes, *, declared: str = "", errors: str = "backslashreplace") -> str:
    """Decode by the byte-order mark, or else the encoding that the file declares, or else UTF-8."""
    text: str = webencodings.decode(data, _ascii_compatible_encoding(declared), errors)[0]
    return text


def decode_name(data: bytes) -> str:
    """Decode one name, such that no two names give the same text."""
    unambiguous = re.sub(rb"\\(?=x(5c|[89a-f][0-9a-f]))", rb"\\x5c", data)
    return unambiguous.decode(errors="backslashreplace")


def _ascii_compatible_encoding(declared: str) -> object:
    """The declared encoding if it is known and extends ASCII, or else UTF-8.

    The declaration was itself read as ASCII, so it cannot be true of any other kind of encoding.
    """
    with suppress(LookupError, UnicodeError):
        if b"<a b>".decode(declared, "backslashreplace") == "<a b>":
            return webencodings.Encoding(declared, codecs.lookup(declared))
    return webencodings.UTF8


def _escape_invalid_bytes(backslash: str, error: UnicodeError) -> tuple[str, int]:
    """A codec error handler that writes undecodable bytes as hexadecimal escapes.

    It takes a following backslash along: in Shift JIS, GBK and Big5 that is the character's second
    byte.
    """
    assert isinstance(error, UnicodeDecodeError)
    end = error.end + (error.object[error.end : error.end + 1] == b"\\")
    return "".join(f"{backslash}x{byte:02x}" for byte in error.object[error.start : end]), end


codecs.register_error(AS_BYTE_ESCAPES, partial(_escape_invalid_bytes, "\\"))
codecs.register_error(AS_ESCAPED_TEXT, partial(_escape_invalid_bytes, "\\\\"))
