"""Rules that simplify Casts."""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import Value
from graphscope.ir.steps import Refusal
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import P
from graphscope.rewrite.rules import rule

_FLOAT_BITS = {  # of the significand, and of the exponent
    "bfloat16": (8, 8),
    "float16": (11, 5),
    "float32": (24, 8),
    "float64": (53, 11),
}
_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_PLAIN = {"bool", *_INTEGERS, *_FLOAT_BITS}


@rule("cast-chain", P.op("Cast", P.op("Cast", "x", name="middle")))
def cast_chain(m: Match, b: Builder) -> Value | Refusal:
    """Cast(Cast(x)) → one Cast, or x, if the type between loses nothing"""
    source, middle = str(m["x"].dtype), str(m["middle"].dtype)
    target = str(m.graph.value(m.root.outputs[0]).dtype)
    if not _PLAIN.issuperset((source, middle, target)):
        return Refusal("dtype", f"runtimes differ on a Cast from {source} by {middle} to {target}")
    if not _is_lossless(middle, source):
        return Refusal("lossy-cast", f"{middle} does not hold every {source}")
    # An integer that is out of range wraps round, and a float does not.
    via_float = source in _INTEGERS and middle in _FLOAT_BITS and target in _INTEGERS
    if via_float and not _is_lossless(target, source):
        return Refusal("lossy-cast", f"{target} does not hold every {source}")
    return m["x"] if source == target else b.op("Cast", m["x"], to=m.root.attr("to"))


@rule("cast-like", P.op("CastLike", "x", "like"))
def cast_like(m: Match, b: Builder) -> Value | Refusal:
    """CastLike(x, y) → Cast(x), which no longer reads y, and so folds if x is constant"""
    from graphscope.ops.proto import DTYPE_CODES

    if m["like"].dtype not in DTYPE_CODES:
        return Refusal("dtype", f"the type of {m['like'].name} is unknown")
    return b.op("Cast", m["x"], to=DTYPE_CODES[m["like"].dtype], **m.root.attrs)


def _is_lossless(wide: str, narrow: str) -> bool:
    """Whether the dtype `wide` represents every value of `narrow` exactly."""
    if narrow == "bool" or wide == narrow:
        return True
    if narrow in _FLOAT_BITS:
        pairs = zip(_FLOAT_BITS.get(wide, (0, 0)), _FLOAT_BITS[narrow], strict=True)
        return all(have >= need for have, need in pairs)
    if wide in _FLOAT_BITS:
        return int(np.iinfo(narrow).max).bit_length() <= _FLOAT_BITS[wide][0]
    return bool(np.can_cast(narrow, wide))
