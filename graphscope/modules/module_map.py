"""The module and source line of every op that a trace has had, through every rewrite."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, proxy

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.ir.facts import SourceModule
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import CodeLocation
from graphscope.modules.grouping import TreeBuilder
from graphscope.modules.origins import Origin, read_origins, scopes_in_name
from graphscope.modules.tree import Module, common_module
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script

_maps: WeakKeyDictionary[Trace, ModuleMap] = WeakKeyDictionary()


def module_map(trace: Trace) -> ModuleMap:
    """The trace's ModuleMap, which is made once."""
    if trace not in _maps:
        _maps[trace] = ModuleMap(proxy(trace))
    return _maps[trace]


class _Place(NamedTuple):
    """An op's origin, and the module in which it is drawn."""

    origin: Origin
    home: Module


class _Replaced(NamedTuple):
    """The ops that one step replaced, indexed to find the one that a new op takes after."""

    by_name: dict[str, Op]
    by_kind: dict[str, list[Op]]
    by_result: dict[int | None, Op]  # by the id of the new value that took its result's name
    common: _Place


class ModuleMap:
    """Gives each op of a trace its origin and its home in the tree under `root`.

    An op that a rewrite made takes after the replaced op that it most resembles. If it resembles
    none, as when an Add and a norm become one op, it belongs to the module that held them all.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace, graph = trace, trace.first
        origins = read_origins(graph)
        tree = TreeBuilder(graph, origins)
        self.root = tree.root
        self._places: dict[int, _Place] = {}
        for key, origin in origins.items():
            home = tree.homes.get(key) or tree.homes[graph.outermost(graph.op(key)).id]
            self._places[key] = _Place(origin if origin.scopes else _in_block(origin, home), home)
        self._nowhere = _Place(Origin(), self.root)
        self._replaced: dict[int, _Replaced] = {}  # by step
        self._noted: dict[int, dict[object, Any]] = {}  # each step's facts

    def origin(self, op: int) -> Origin:
        """The module and source line of the op with this id."""
        return self._place(op).origin

    def home(self, op: int) -> Module:
        """The module in which the op with this id is drawn."""
        return self._place(op).home

    def __contains__(self, op: int) -> bool:
        """Whether the trace has had an op with this id so far."""
        return op in self._trace.known_ops

    @cached_property
    def by_path(self) -> dict[str, Module]:
        """Every module, by its path."""
        return {module.path: module for module in self.root.walk()}

    def find(self, path: str) -> Module:
        """The module with this dotted or slashed path, or the only one whose path ends so."""
        wanted = path if path in self.by_path else Origin(scopes_in_name(f"{path}/")).module or ""
        ends = [module for key, module in self.by_path.items() if key.endswith(f".{wanted}")]
        for module in self.by_path.get(wanted), *ends[: len(ends) == 1]:
            if module is not None:
                return module
        for stack in (f"{wanted}.*", f"{wanted}_*", f"{wanted}*"):
            if stack in self.by_path:
                return self.by_path[stack]
        where, known = self._trace.source.name, [module.path for module in ends]
        if known:
            raise GraphscopeError(f"{where}: {path!r} could be {known[0]} or {known[1]}.")
        if not self.root.children:
            raise GraphscopeError(f"{where} has no module {path!r}, nor any other.")
        hint = did_you_mean(wanted, filter(None, self.by_path))
        raise GraphscopeError(f"{where} has no module {path!r}; {hint}")

    def _place(self, op: int) -> _Place:
        """An op's place, worked out for its unplaced ancestors first."""
        pending, parents_of = [op], self._trace.lineage.provenance.parents
        while op not in self._places:
            key = pending[-1]
            if unplaced := [each.id for each in parents_of(key) if each.id not in self._places]:
                pending += unplaced
            elif pending.pop() not in self._places:
                self._places[key] = self._inherit(key, parents_of(key))
        return self._places[op]

    def _inherit(self, key: int, parents: Sequence[Op]) -> _Place:
        """Choose the place of an op that a step made from these parents."""
        if noted := self._noted_place(key):
            return noted
        if not parents:  # another compiler added it, so its name is all that there is to go by
            origin = Origin(scopes_in_name(self._trace.known_ops[key].name))
            home = self.by_path.get(origin.module or "", self.root)
            return _Place(origin, home) if origin.module else self._nowhere
        op, step = self._trace.known_ops[key], self._trace.lineage.creations[key].step
        if step not in self._replaced:
            self._replaced[step] = self._index_replaced(step, parents)
        replaced = self._replaced[step]
        alike = replaced.by_kind.get(op.kind, [])
        writer = next(filter(None, map(replaced.by_result.get, op.outputs)), None)
        model = replaced.by_name.get(op.name) or (
            writer if writer and writer.kind == op.kind else None
        )
        model = model or (alike[0] if len(alike) == 1 else None)
        if model is None and not replaced.common.origin.module:
            model = writer
        return self._places[model.id] if model else replaced.common

    def _noted_place(self, key: int) -> _Place | None:
        """The place that Inductor noted on an op as it made it, if that module is in the tree."""
        if (
            not is_of_script(self._trace)
            or (made := self._trace.lineage.creations.get(key)) is None
        ):
            return None
        if made.step not in self._noted:
            changes = self._trace.steps[made.step - 1].changes
            self._noted[made.step] = {c.key: c.after for c in changes if c.table == "fact"}
        if (fields := self._noted[made.step].get((key, SourceModule.__name__))) is None:
            return None
        note = SourceModule(**fields)
        origin = Origin(note.scopes, CodeLocation(note.file, note.line) if note.file else None)
        home = self.by_path.get(origin.module or "")
        return _Place(origin, home) if home else None

    def _index_replaced(self, step: int, parents: Sequence[Op]) -> _Replaced:
        """Index the parents, which all the new ops of one step share."""
        changes = self._trace.steps[step - 1].changes
        old_names = {c.key: c.before.name for c in changes if isinstance(c.before, Value)}
        new_ids = {c.after.name: c.after.id for c in changes if isinstance(c.after, Value)}
        by_kind: dict[str, list[Op]] = {}
        by_result: dict[int | None, Op] = {}
        for op in parents:
            by_kind.setdefault(op.kind, []).append(op)
            names = (old_names[value] for value in op.outputs if value in old_names)
            by_result |= {new_ids[name]: op for name in names if name in new_ids}
        places = [self._places[op.id] for op in sorted(parents, key=lambda op: op.rank)]
        return _Replaced({op.name: op for op in parents}, by_kind, by_result, _common(places))


def _common(places: Sequence[_Place]) -> _Place:
    """The place that holds all of these, with the line of the last that is nearest to it."""
    home = reduce(common_module, (place.home for place in places))
    if home.kind == "stack":  # a fusion across the seam of two layers
        return places[-1]
    known = [place.origin for place in places if place.origin.scopes]
    levels = zip(*(origin.scopes for origin in known), strict=False)
    scopes = tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
    sourced = (place.origin for place in reversed(places) if place.origin.source)
    nearest = min(sourced, key=lambda origin: len(origin.scopes), default=Origin())
    return _Place(Origin(scopes, nearest.source), home)


def _in_block(origin: Origin, home: Module) -> Origin:
    """An origin with no module, given that of the block which was found around its op, if any."""
    block = next((module for module in home.lineage() if module.kind == "block"), None)
    return Origin((("", ""), (block.path, "")), origin.source) if block else origin
