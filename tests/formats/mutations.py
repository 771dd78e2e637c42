"""Seeded damage to a sample file: to its bytes, or to its words while its syntax stays whole."""

import re

NUMBERS = "0 1 -1 2 3 5 -2 64 65 1000 65536 2147483647 4294967296 0.5 1e-9 1e30 nan inf -inf"
NUMBERS = [*NUMBERS.split(), *map(str, (10**6, 10**8, 2**33, 2**63 - 1, 2**63, -(2**63), 10**400))]
_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.e-]*")
_QUOTED = re.compile(r'"[^"\n]*"')
# Whole fields of a prototxt; attributes, dims and empty elements of XML; lines of TOML.
_PART = re.compile(r'\w+: \S+|[\w-]+="[^"]*"|<dim>[^<]*</dim>|<\w[^<>]*/>|(?m:^.* = .*\n)')
_ODD = ['""', '"é\\t"', '"1,2,3,4,5"', '"0,0"', '"-1,-1"', '"true"', "[]", "{}", '[["a::b"]]']


def damaged_bytes(data, rng):
    at, size = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 8, 40])
    start = rng.randrange(len(data) + 1)
    return rng.choice(
        [
            data[:at],
            data[:at] + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at + size :],
            data[:at] + bytes([rng.choice(b"\0\x01\x7f\x80\xff")]) * size + data[at + size :],
            data[:at] + data[start : start + size] + data[at:],
        ]
    )


def damaged_words(text, rng, spare=""):
    """`spare` is another sample, to borrow words from."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        pattern = rng.choice([_NUMBER, _NUMBER, _QUOTED, _PART])
        if not (found := list(pattern.finditer(text))):
            continue
        old, others = rng.choice(found), pattern.findall(text + spare)
        new = {
            _NUMBER: [rng.choice(NUMBERS)],
            _QUOTED: [rng.choice(others), rng.choice(others), rng.choice(_ODD)],
            _PART: ["", f"{old[0]} {old[0]}", f"{old[0]} {rng.choice(others)}"],
        }[pattern]
        word = rng.choice(new)
        if pattern is _NUMBER and rng.random() < 0.3:  # everywhere, so that sizes still agree
            text = re.sub(rf"(?<![\w.])(?<!id=.){re.escape(old[0])}(?![\w.])", word, text)
        else:
            text = text[: old.start()] + word + text[old.end() :]
    return text
