"""The changes to a model that a plan is made of, and which of them suit a partition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from graphscope.compiler.options import Options
from graphscope.explain.plan.output_check import LONG_AXIS
from graphscope.explain.plan.trials import Trial
from graphscope.external.providers.reasons import DYNAMIC
from graphscope.ir.binding import SizeBinding
from graphscope.ir.names import short_kind
from graphscope.passes.respelling.rewrite import Rewrite
from graphscope.rewrite.editor import Editor


@dataclass(frozen=True)
class Cure:
    """One change to the model: a rewrite, fixed `sizes`, or else constant initializers."""

    rewrite: Rewrite | None = None
    sizes: tuple[tuple[str, int], ...] = ()
    is_guess: bool = False  # the sizes are the defaults, and not the user's

    @property
    def is_exact(self) -> bool:
        """Whether it is meant to keep the results, in real arithmetic."""
        return self.rewrite is None or self.rewrite.is_exact

    @property
    def words(self) -> list[str]:
        """The command-line options that ask for it."""
        if self.rewrite:
            return ["--rewrite", self.rewrite.name]
        return [word for name, n in self.sizes for word in ("--shape", f"{name}={n}")] or [
            "--freeze"
        ]

    def enlarged(self) -> Cure:
        """The same with long axes, for a model whose windows or strides outgrow the default."""
        return Cure(sizes=tuple((name, LONG_AXIS if n > 1 else n) for name, n in self.sizes))

    def added_to(self, options: Options) -> Options:
        """The options with this change too."""
        if self.rewrite:
            return replace(options, rewrites=(*options.rewrites, self.rewrite.name))
        if self.sizes:
            shapes = {**(options.shapes or {}), **{name: (size,) for name, size in self.sizes}}
            return replace(options, shapes=shapes)
        return replace(options, freeze=True)

    def describe(self, trial: Trial) -> str:
        """Say what it did in a trial."""
        if self.rewrite:
            kinds = trial.respelt.get(self.rewrite.name, Counter()).most_common()
            *others, last = [f"{count:,} {short_kind(kind)}" for kind, count in kinds] or ["no"]
            counts = f"{', '.join(others)} and {last}" if others else last
            return self.rewrite.action.replace(
                "{ops}", counts + " op" + "s" * (sum(n for _, n in kinds) != 1)
            )
        if self.sizes:
            return f"fix the sizes at {', '.join(f'{name}={size}' for name, size in self.sizes)}"
        return "make constants of the weights that are also inputs"


_FREEZE = Cure()


def cures_for(trial: Trial, rewrites: Sequence[Rewrite], binding: SizeBinding) -> Iterator[Cure]:
    """Yield the changes that would alter an op which a trial left on the host."""
    partition = trial.partition
    graph, left = partition.graph, partition.host_ops
    if trial.error or any(code == DYNAMIC or op.kind == "Shape" for op, code, _ in left):
        if free := SizeBinding.default(graph).sizes:
            sizes = {name: binding.sizes.get(name, size) for name, size in free.items()}
            yield Cure(sizes=tuple(sizes.items()), is_guess=sizes == free)
    operands = (value for op, _, _ in left for value in op.inputs if value is not None)
    if not trial.options.freeze and any(map(graph.is_overridable, operands)):
        yield _FREEZE
    graph, refused = trial.refused()
    if refused:
        ed = Editor(graph.copy(), lambda _: None)
        unused = (each for each in rewrites if each.name not in trial.options.rewrites)
        yield from (Cure(each) for each in unused if each.would_apply(ed, refused))
