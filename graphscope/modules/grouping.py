"""Builds the module tree of a graph: from its ops' origins, and from its structure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, groupby, pairwise

from graphscope.ir.graph import Graph
from graphscope.ir.names import Namer
from graphscope.ir.records import INPUT, ROOT, Op
from graphscope.modules.origins import Origin, Scopes, path_pattern
from graphscope.modules.repeats import cheapest_near, find_repeats
from graphscope.modules.size_ops import SizeOps
from graphscope.modules.tree import Kind, Module, common_module

SMALL_MODULE = 3  # ops; a module with no more is drawn as its ops, on one row
_MANY_ITEMS = 24  # in one module, past which repeats are looked for
_MIN_REPEATED = 12  # ops in a run of blocks; fewer read better as they are
_MAX_OPEN = 64  # ops and modules in one picture
_MAX_PARTS = 10
_BLOCK_STARTS = frozenset(("Conv", "ConvTranspose", "Gemm", "MatMul"))

_Item = Op | Module


class TreeBuilder:
    """Builds `root`, and the `homes` of the root body's ops by op id.

    An op's home is where it is drawn. That is its own module, unless it has none or is shared by
    all the layers of a stack.
    """

    def __init__(self, graph: Graph, origins: Mapping[int, Origin]) -> None:
        self._graph, self._ops = graph, graph.ops(ROOT)
        self._inputs = graph.required_inputs()
        self.root = Module("", "")
        self.homes: dict[int, Module] = {}
        self._named: dict[Scopes, Module] = {}
        self._by_path = {"": self.root}
        self._positions = {op.id: n for n, op in enumerate(self._ops)}
        self._sources = self._runtime_sources()
        sizes = SizeOps()
        running = (
            op for op in (*self._inputs, *self._ops) if not op.computes or op.id in self._sources
        )
        self._size_ops = {op.id for op in running if sizes.add(op)}
        self._own: dict[Module, list[Op]] = {}
        self._place_by_name(origins)
        self._paths = Namer(self._by_path)
        self._cut_costs = self._count_live_results()
        for module in list(self.root.walk()):
            self._stack_repeats(module)
        for module in [module for module in self.root.walk() if module.kind != "stack"]:
            self._close_loose_items(module)
        for op in reversed(self._ops):  # an op that prepares a weight goes with its reader
            if op.id not in self.homes:
                readers = (self.homes.get(reader.id) for reader in graph.consumers(op))
                self.homes[op.id] = next(filter(None, readers), self.root)

    def _runtime_sources(self) -> dict[int, list[int]]:
        """For each op that depends on an input, the ids of its producers that do too."""
        graph, producer = self._graph, self._graph.store.links.producer
        sources: dict[int, list[int]] = {op.id: [] for op in self._inputs}
        for op in self._ops:
            found = [p for v in op.inputs if v is not None and (p := producer[v]) in sources]
            if found or op.bodies:
                sources[op.id] = found
        return {key: found for key, found in sources.items() if not graph.op(key).is_a(INPUT)}

    def _place_by_name(self, origins: Mapping[int, Origin]) -> None:
        """Make the named modules, and put each op that runs in one."""
        ops = [op for op in self._ops if op.id in self._sources]
        for op in ops:
            if scopes := origins[op.id].scopes:
                self.homes[op.id] = self._module_for(scopes)
        if 2 * len(self.homes) >= len(ops):
            self._place_between_neighbours([op for op in ops if op.id not in self.homes])
        spans: dict[Module, list[int]] = {}
        for op in ops:
            self._own.setdefault(home := self.homes.setdefault(op.id, self.root), []).append(op)
            for module in home.lineage():
                spans.setdefault(module, []).append(self._positions[op.id])
        for module, positions in spans.items():
            module.size, module.position = len(positions), positions[len(positions) // 2]

    def _module_for(self, scopes: Scopes) -> Module:
        """The named module with these scopes, made along with those around it if it is new."""
        if scopes not in self._named:
            module = self.root
            module.module_class = module.module_class or scopes[0][1]
            for name, module_class in scopes[1:]:
                path = f"{module.path}.{name}" if module.path else name
                if path not in self._by_path:
                    self._by_path[path] = Module(name, path, "named", module_class, module)
                    module.children.append(self._by_path[path])
                module = self._by_path[path]
            self._named[scopes] = module
        return self._named[scopes]

    def _place_between_neighbours(self, ops: Sequence[Op]) -> None:
        """Put each of these ops in the innermost module that holds what it reads and feeds."""
        below: dict[int, Module] = {}
        for op in reversed(ops):
            readers = self._graph.consumers(op)
            homes = [home for r in readers if (home := self.homes.get(r.id) or below.get(r.id))]
            below[op.id] = reduce(common_module, homes) if homes else self.root
        for op in ops:
            above = (self.homes[key] for key in self._sources[op.id][:1] if key in self.homes)
            self.homes[op.id] = reduce(common_module, above, below[op.id])

    def _count_live_results(self) -> list[int]:
        """For each place in the order of ops, how many ops before it are read from there on."""
        last_read = {
            source: self._positions[key] for key in self._sources for source in self._sources[key]
        }
        changes = [0] * (len(self._ops) + 1)
        for source, position in last_read.items():
            changes[self._positions.get(source, -1) + 1] += 1
            changes[position + 1] -= 1
        return list(accumulate(changes))

    def _stack_repeats(self, module: Module) -> None:
        """Gather a module's repeats in stacks. One that the file names is a unit already."""
        if len(module.children) + len(self._own.get(module, ())) < 2:
            return
        self._stack_numbered_children(module)
        items = self._items(module)
        is_flat_model = (
            module.size >= 0.9 * self.root.size and 2 * max(map(_size, items)) < module.size
        )
        if len(items) > (_MANY_ITEMS if is_flat_model else _MAX_OPEN):
            self._stack_repeated_items(module, items)

    def _items(self, module: Module) -> list[_Item]:
        """A module's children and own ops, in the order that they run. It sorts the children."""
        module.children = [child for child in module.children if child.parent is module]
        module.children.sort(key=self._position)
        own = self._own[module] = [
            op for op in self._own.get(module, ()) if self.homes[op.id] is module
        ]
        return sorted([*module.children, *own], key=self._position)

    def _position(self, item: _Item) -> int:
        return item.position if isinstance(item, Module) else self._positions[item.id]

    def _stack_numbered_children(self, module: Module) -> None:
        """Stack the children that follow each other and differ only in a number: layer.0, …"""
        runs: list[list[Module]] = [[]]
        for item in self._items(module):
            run = runs[-1]
            if isinstance(item, Op):  # one that is off the main path does not part two layers
                homes = (self.homes.get(key, self.root) for key in self._sources[item.id])
                runs += [[]] * bool(run and any(map(run[-1].holds, homes)))
            elif not item.stem_and_index[1]:
                runs.append([])
            elif run and run[0].stem_and_index[0] == item.stem_and_index[0]:
                run.append(item)
            else:
                runs.append([item])
        for run in runs:
            if len(run) > 1 and sum(layer.size for layer in run) > SMALL_MODULE * len(run):
                self._group(module, run, f"{run[0].stem_and_index[0]}*", "stack")
                self._lift_shared_ops(module, run)

    def _lift_shared_ops(self, module: Module, layers: Sequence[Module]) -> None:
        """Move out of a stack's first layer the ops that it computes for the others too.

        An exporter keeps one copy of what all layers compute alike, under the first one's name.
        """
        first, stack = layers[0], layers[0].parent
        if (extra := first.size - layers[1].size) <= 0:
            return
        shared: dict[int, Op] = {}
        for op in sorted(self._ops_of(first), key=self._position, reverse=True):
            readers = self._graph.consumers(op)
            homes = (self.homes.get(r.id, self.root) for r in readers if r.id not in shared)
            users = {m for home in homes for m in home.lineage() if m.parent is stack}
            if len(users) > 1 or (readers and all(r.id in shared for r in readers)):
                shared[op.id] = op
        for op in shared.values() if len(shared) <= extra else ():
            self._own[self.homes[op.id]].remove(op)
            for each in self.homes[op.id].lineage():
                each.size -= not each.holds(module)
            self.homes[op.id] = module
            self._own.setdefault(module, []).append(op)

    def _stack_repeated_items(self, module: Module, items: Sequence[_Item]) -> None:
        """Find runs of items that repeat, and make each a stack of blocks."""
        tokens = [path_pattern(i.name) if isinstance(i, Module) else i.kind for i in items]
        costs = [
            2 * self._cut_costs[self._position(item)] + (token not in _BLOCK_STARTS)
            for item, token in zip(items, tokens, strict=True)
        ]
        runs = find_repeats(tokens, costs)
        runs = [r for r in runs if sum(map(_size, items[r[0].start : r[-1].stop])) >= _MIN_REPEATED]
        for number, run in enumerate(runs, start=1):
            stem = f"block{number}." if len(runs) > 1 else "block."
            blocks = [
                self._group(module, items[span.start : span.stop], f"{stem}{index}", "block")
                for index, span in enumerate(run)
            ]
            self._group(module, blocks, f"{stem}*", "stack")

    def _close_loose_items(self, module: Module) -> None:
        """Close the connected ops around a stack, and cut a crowded module in parts."""
        items = self._items(module)
        runs = [list(run) for _, run in groupby(items, _has_stack)]
        is_overview = 2 * sum(_size(item) for item in items if _has_stack(item)) >= module.size
        for index, run in enumerate(runs if is_overview else ()):
            name = "start" if not index else "end" if index == len(runs) - 1 else "middle"
            minor = [
                i
                for i in run
                if _is_small(i) or (20 * _size(i) < module.size and not _has_stack(i))
            ]
            for group in (group for group in self._connected(minor) if len(group) > SMALL_MODULE):
                side_input = all(map(_is_small, group)) and self._side_input(group)
                self._close_loose_items(self._group(module, group, side_input or name, "part"))
        if len(items := self._items(module)) > _MAX_OPEN:
            length = max(_MAX_OPEN // 2, -(-len(items) // _MAX_PARTS))
            costs = [self._cut_costs[self._position(item)] for item in items]
            even = range(length, len(items) - length // 2, length)
            cuts = [0, *(cheapest_near(cut, length // 3, costs) for cut in even), len(items)]
            for number, (first, stop) in enumerate(pairwise(cuts), start=1):
                part = self._group(module, items[first:stop], f"part{number}", "part")
                self._close_loose_items(part)
            self._items(module)

    def _connected(self, items: Sequence[_Item]) -> list[list[_Item]]:
        """Sort items into groups that edges join, leaving out the ops that compute sizes."""
        ops = {op.id: n for n, item in enumerate(items) for op in self._ops_of(item)}
        ops = {key: n for key, n in ops.items() if key not in self._size_ops}
        groups = {n: [n] for n in ops.values()}  # importing networkx would delay the first frame
        for key, n in ops.items():
            for other in (ops[source] for source in self._sources[key] if source in ops):
                smaller, larger = sorted((groups[n], groups[other]), key=len)
                if smaller is not larger:
                    larger += smaller
                    groups |= dict.fromkeys(smaller, larger)
        distinct = {id(group): group for group in groups.values()}.values()
        return [[items[n] for n in sorted(group)] for group in distinct]

    def _ops_of(self, item: _Item) -> list[Op]:
        if isinstance(item, Op):
            return [item]
        return [op for each in item.walk() for op in self._own.get(each, ())]

    def _side_input(self, items: Sequence[_Item]) -> str | None:
        """The name of an input that only these ops read, such as a mask, if there are others."""
        ops = {op.id for item in items for op in self._ops_of(item)}
        for op in self._inputs if self._inputs[1:] else ():
            readers = {reader.id for reader in self._graph.consumers(op)} - self._size_ops
            if readers and readers <= ops:
                return op.name
        return None

    def _group(self, module: Module, items: Sequence[_Item], name: str, kind: Kind) -> Module:
        """Move some of a module's items into a new child of it."""
        path = self._paths.unique(f"{module.path}.{name}" if module.path else name)
        group = Module(name, path, kind, parent=module, size=sum(map(_size, items)))
        group.position = self._position(items[len(items) // 2])
        module.children.append(group)
        for item in items:
            if isinstance(item, Module):
                item.parent = group
                group.children.append(item)
            else:
                self.homes[item.id] = group
                self._own.setdefault(group, []).append(item)
        if kind == "stack":
            group.module_class = Counter(m.module_class for m in group.children).most_common()[0][0]
        return group


def _size(item: _Item) -> int:
    return item.size if isinstance(item, Module) else 1


def _has_stack(item: _Item) -> bool:
    return isinstance(item, Module) and any(each.kind == "stack" for each in item.walk())


def _is_small(item: _Item) -> bool:
    return _size(item) <= SMALL_MODULE
