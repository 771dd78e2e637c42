"""Reads and validates a device profile's TOML."""

from __future__ import annotations

import math
import re
import tomllib
from typing import Any

from graphscope.backends.hosts import HOSTS
from graphscope.base.decoding import AS_ESCAPED_TEXT, decode_text
from graphscope.base.errors import GraphscopeError, brief_error, did_you_mean
from graphscope.base.files import LFS_HINT, LFS_PREFIX
from graphscope.formats.layered.layer_types import kind_hint
from graphscope.ir.facts import UNSUPPORTED
from graphscope.ops.schema import attribute_names, standard_kinds

_KEYS = {
    "name": (str, "a string"),
    "description": (str, "a string"),
    "runs_on": (str, "a string"),
    "dtypes": (list, "a list of names"),
    "max_island_ops": (int, "a whole number"),
    "precision": (str, "a string"),
    "per_item": (bool, "true or false"),
    "host_ops": (list, "a list of kinds"),
    "hardware": (dict, "a table"),
    "ops": (dict, "a table"),
}
_MAX_DOTS = 1000  # on a line: tomllib's memory grows with the square of a dotted key's length


class _BadKey(Exception):
    """A mistake in a profile, with the key by which to find its line."""

    def __init__(self, key: str, text: str) -> None:
        self.key, self.text = key, text


def read_profile_table(data: bytes, where: str) -> dict[str, Any]:
    """Parse and validate a profile file, which `where` names in errors."""
    if data.startswith(LFS_PREFIX):
        raise GraphscopeError(f"{where}: this is {LFS_HINT}.")
    lines = re.split(r"\r\n?|\n", decode_text(data, errors=AS_ESCAPED_TEXT))
    if not any(map(str.strip, lines)):
        raise GraphscopeError(f"{where}: the file is empty.")
    for number, line in enumerate(lines, 1):
        if line.count(".") > _MAX_DOTS:
            raise GraphscopeError(f"{where}: line {number}: it has over {_MAX_DOTS:,} dots.")
    try:
        table = tomllib.loads("\n".join(lines))
        _validate(table)
    except RecursionError:
        raise GraphscopeError(f"{where}: its lists or tables nest too deeply.") from None
    except ValueError as error:
        raise GraphscopeError(f"{where}: this is not valid TOML ({brief_error(error)}).") from None
    except _BadKey as bad:
        raise GraphscopeError(f"{where}: {_line_prefix(lines, bad.key)}{bad.text}") from None
    return table


def _line_prefix(lines: list[str], key: str) -> str:
    """Return "line N: " for the line that sets a key, or "" unless exactly one does.

    tomllib keeps no positions, so the text is searched.
    """
    sets = re.compile(rf"""[\s\[]*+(?:\w++\.)?["']?{re.escape(key)}["']?\s*+[=.\]]""")
    numbers = [number for number, line in enumerate(lines, 1) if sets.match(line)]
    return f"line {numbers[0]}: " if len(numbers) == 1 else ""


def _validate(table: dict[str, Any]) -> None:
    """Raise at the first mistake in a parsed profile."""
    from graphscope.ops.proto import DTYPE_CODES

    for key, value in table.items():
        if key not in _KEYS:
            raise _BadKey(key, f"{key!r} is not a profile key; {did_you_mean(key, _KEYS)}")
        not_strings = isinstance(value, list) and not all(isinstance(each, str) for each in value)
        if type(value) is not _KEYS[key][0] or not_strings:
            raise _BadKey(key, f"{key} must be {_KEYS[key][1]}.")
    if not table.get("name") or "ops" not in table:
        raise _BadKey("", "a profile needs a name and an [ops] table.")
    hosts = [host.name for host in HOSTS]
    if table["name"] in (*hosts, UNSUPPORTED):
        raise _BadKey("name", f"the name {table['name']!r} is taken, so choose another.")
    if (host := table.get("runs_on", hosts[0])) not in hosts:
        raise _BadKey("runs_on", f"runs_on cannot be {host!r}; {did_you_mean(host, hosts)}")
    if not _is_count(table.get("max_island_ops", 1), least=1):
        raise _BadKey("max_island_ops", "max_island_ops must be at least 1, and fit in 64 bits.")
    for dtype in table.get("dtypes", ()):
        if dtype not in DTYPE_CODES:
            raise _BadKey("dtypes", f"{dtype!r} is not a dtype; write float32, int8 and the like.")
    if table.get("precision", "float16") != "float16":
        raise _BadKey("precision", 'precision can only be "float16"; leave it out for float32.')
    for kind, limits in (*table["ops"].items(), *table.get("hardware", {}).items()):
        _validate_kind(kind, kind)
        _validate_limits(kind, limits)
    for kind in table.get("host_ops", ()):
        _validate_kind("host_ops", kind)
        if kind in table["ops"]:
            raise _BadKey("host_ops", f"{kind} cannot be both in host_ops and under [ops].")
    for kind in (kind for kind in table.get("hardware", ()) if kind not in table["ops"]):
        raise _BadKey(kind, f"{kind} is under [hardware], so it must be under [ops] too.")


def _validate_kind(key: str, kind: str) -> None:
    """Raise unless `kind` is a standard op, or is qualified by another domain."""
    if kind.startswith(("ai.onnx::", "::")):
        raise _BadKey(key, f"write {kind!r} as {kind.partition('::')[2]}, with no domain.")
    if kind in _KEYS and kind == key:
        raise _BadKey(key, f"{kind} must come before the first [table].")
    if "::" not in kind and kind not in standard_kinds():
        raise _BadKey(
            key,
            f'{kind!r} is not an op that we know (write another domain\'s as "domain::{kind}"); '
            f"{kind_hint(kind, standard_kinds())}",
        )


def _validate_limits(kind: str, limits: Any) -> None:
    """Raise unless `limits` is a table of valid limits on the attributes of `kind`."""
    if not isinstance(limits, dict):
        raise _BadKey(kind, f"write `{kind} = {{}}`, with any limits between the braces.")
    holds_text = None if "::" in kind or not limits else attribute_names(kind)
    for key, limit in limits.items():
        if key == "max_rank":
            if not _is_count(limit, least=0):
                raise _BadKey(kind, f"{kind}.max_rank must be a whole number.")
        elif holds_text is not None and key not in holds_text:
            hint = did_you_mean(key, [*sorted(holds_text), "max_rank"])
            raise _BadKey(kind, f"{kind} has no attribute {key!r}; {hint}")
        elif flaw := _limit_problem(limit, None if holds_text is None else holds_text[key]):
            raise _BadKey(kind, f"{kind}.{key} {flaw}.")


def _limit_problem(limit: Any, holds_text: bool | None) -> str | None:
    """Say what is wrong with the limit on one attribute, if anything.

    `holds_text` is whether the attribute is a string, or None where no schema tells.
    """
    is_range = isinstance(limit, dict) and all(
        bound in ("min", "max") and type(number) in (int, float) for bound, number in limit.items()
    )
    if not (is_range or isinstance(limit, list)):
        return "must be a list of values or { min = …, max = … }"
    choices = limit.values() if is_range else limit
    for item in (each for c in choices for each in (c if isinstance(c, list) else [c])):
        if isinstance(item, int) and not -(2**63) <= item < 2**63:
            return "has a number that does not fit in 64 bits"
        is_number = isinstance(item, int | float) and not math.isnan(item)
        if not (holds_text is not False if isinstance(item, str) else is_number and not holds_text):
            wanted = {True: "a list of strings", False: "numbers", None: "numbers or strings"}
            return f"takes {wanted[holds_text]}, so {brief_error(repr(item), 60)} would never match"
    if is_range and limit.get("min", -math.inf) > limit.get("max", math.inf):
        return "has a min that is above its max"
    return None


def _is_count(number: Any, least: int) -> bool:
    """Whether it is an integer from `least` up that fits in 64 bits."""
    return type(number) is int and least <= number < 2**63
