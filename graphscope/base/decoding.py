"""Bytes to text, for every reader.

A byte that is not valid in the file's encoding is spelt out, as in `\\xe9`. Nothing is guessed, and
names with different bytes stay different.
"""

from __future__ import annotations

import codecs
from typing import cast

import webencodings

SPELT_OUT_BYTE = r"\\x[89a-f][0-9a-f]"  # a regular expression
# An error handler for grammars, such as TOML's, whose strings would take `\x` for an escape.
ESCAPED_BACKSLASH = "graphscope-escaped-backslash"


def decode_text(data: bytes, *, declared: str = "", errors: str = "backslashreplace") -> str:
    """Decode by the byte-order mark, or else the encoding that the file declares, or else UTF-8."""
    text: str = webencodings.decode(data, webencodings.lookup(declared) or "utf-8", errors)[0]
    return text


def _spell_out_with_escaped_backslash(error: UnicodeError) -> tuple[str, int]:
    text, end = codecs.backslashreplace_errors(error)
    return cast(str, text).replace("\\", "\\\\"), end


codecs.register_error(ESCAPED_BACKSLASH, _spell_out_with_escaped_backslash)
