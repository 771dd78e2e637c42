"""Selects ops by name, for --place and --island."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from graphscope.base.errors import GraphscopeWarning, OptionError, did_you_mean
from graphscope.ir.records import ROOT
from graphscope.rewrite.editor import Editor


def names_matching(glob: str, names: Collection[str]) -> list[str]:
    """The names that a glob matches. One that is itself among them is taken literally."""
    return [glob] if glob in names else [name for name in names if fnmatchcase(name, glob)]


def match_globs(ed: Editor, option: str, globs: Mapping[str, str]) -> dict[int, str]:
    """Map the id of each op that a glob matches to that glob's value; the last glob wins.

    An op also matches by the names of those that it was made from.
    """
    if not globs:
        return {}
    provenance = ed.provenance
    ops = {op.id: [each.name for each in provenance.ancestry(op)] for op in ed.graph.ops(ROOT)}
    bearers: dict[str, list[int]] = {name: [] for name in provenance.model_names}
    for key, names in ops.items():
        for name in names:
            bearers.setdefault(name, []).append(key)
    inner = {op.name: op for op in ed.graph.ops() if op.body != ROOT}
    picked: dict[int, str] = {}
    for glob, choice in globs.items():
        names = names_matching(glob, bearers)
        if not names:
            raise OptionError(f"{option} {glob!r} matches no op; {did_you_mean(glob, bearers)}")
        if all(name in inner for name in names):
            owner = ed.graph.owner(inner[names[0]].body).name
            raise OptionError(f"{option} {glob!r} matches only ops in a body; name {owner}.")
        if not any(bearers[name] for name in names):
            text = f"{option} {glob!r} does nothing, as earlier passes removed what it matches."
            warnings.warn(f"{ed.graph.source.name}: {text}", GraphscopeWarning, stacklevel=1)
        picked |= {key: choice for name in names for key in bearers[name]}
    return picked
