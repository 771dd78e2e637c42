"""Bytes to text, for every reader.

A byte that is not valid in the file's encoding is spelt out, as in `\\xe9`. Nothing is guessed, and
names with different bytes stay different.
"""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from functools import partial

import webencodings

SPELT_OUT_BYTE = r"\\x[89a-f][0-9a-f]"  # a regular expression
# Error handlers for grammars whose strings have backslash escapes: one with `\xNN`, one without.
AS_BYTE_ESCAPES, AS_ESCAPED_TEXT = "graphscope-byte-escapes", "graphscope-escaped-text"


def decode_text(data: bytes, *, declared: str = "", errors: str = "backslashreplace") -> str:
    """Decode by the byte-order mark, or else the encoding that the file declares, or else UTF-8."""
    text: str = webencodings.decode(data, _encoding(declared), errors)[0]
    return text


def decode_name(data: bytes) -> str:
    """Decode one name, such that no two names give the same text."""
    return re.sub(rb"\\(?=x(5c|[89a-f][0-9a-f]))", rb"\\x5c", data).decode(
        errors="backslashreplace"
    )


def _encoding(declared: str) -> object:
    """A declaration that was read as ASCII cannot be true of an encoding that is not like it."""
    with suppress(LookupError, UnicodeError):
        if b"<a b>".decode(declared, "backslashreplace") == "<a b>":
            return webencodings.Encoding(declared, codecs.lookup(declared))
    return webencodings.UTF8


def _spell_out(backslash: str, error: UnicodeError) -> tuple[str, int]:
    """Take a backslash along: in Shift JIS, GBK and Big5 it is the character's second byte."""
    assert isinstance(error, UnicodeDecodeError)
    end = error.end + (error.object[error.end : error.end + 1] == b"\\")
    return "".join(f"{backslash}x{byte:02x}" for byte in error.object[error.start : end]), end


codecs.register_error(AS_BYTE_ESCAPES, partial(_spell_out, "\\"))
codecs.register_error(AS_ESCAPED_TEXT, partial(_spell_out, "\\\\"))
