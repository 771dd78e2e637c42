"""The passes of the `simplify` stage, in order.

One kind of rewrite opens the way for another: a folded shape makes an If's condition constant,
whose branch holds a duplicate. So each pass also carries on the work of the passes before it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from graphscope.passes.branches import FoldIfs
from graphscope.passes.cleanup import drop_dead_ops, drop_identities
from graphscope.passes.duplicates import MergeDuplicates
from graphscope.passes.folding import FoldConstants
from graphscope.passes.priors import fold_priors
from graphscope.passes.shape_folding import fold_shapes
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass, place_of
from graphscope.rewrite.rules import Rule, RuleSet
from graphscope.rewrite.worklist import Rewriter, rewrite_all

_LOCAL: dict[str, Callable[[Editor], Rewriter]] = {
    "fold-constants": FoldConstants,
    "fold-ifs": FoldIfs,
    "merge-duplicates": MergeDuplicates,
}


def simplify_passes(rules: Sequence[Rule], disabled: Collection[str]) -> list[GraphPass]:
    def up_to(last: str, ed: Editor) -> list[Rewriter]:
        names = list(_LOCAL)[: list(_LOCAL).index(last) + 1]
        return [_LOCAL[name](ed) for name in names if name not in disabled]

    @graph_pass("fold-constants", stage="simplify")
    def constants(ed: Editor) -> None:
        """Compute ahead of time each op whose operands are all constant, up to 64 MB a result."""
        rewrite_all(ed, up_to("fold-constants", ed))

    @graph_pass("fold-ifs", stage="simplify")
    def ifs(ed: Editor) -> None:
        """Replace each If that has a constant condition by the branch that it takes."""
        rewrite_all(ed, up_to("fold-ifs", ed))

    @graph_pass("fold-shapes", stage="simplify")
    def shapes(ed: Editor) -> None:
        """Work out ahead of time what the model computes from shapes, symbolic ones too."""
        fold_shapes(ed, lambda: rewrite_all(ed, up_to("fold-ifs", ed)))

    @graph_pass("merge-duplicates", stage="simplify")
    def duplicates(ed: Editor) -> None:
        """Keep one of the ops that have the same kind, attributes and operands."""
        rewrite_all(ed, up_to("merge-duplicates", ed))

    @graph_pass("apply-rules", stage="simplify")
    def apply(ed: Editor) -> None:
        """Apply the pattern rules until none fires, and fold or merge what they expose."""
        rewrite_all(ed, [*up_to("merge-duplicates", ed), RuleSet(ed, rules)])

    shapes = replace(shapes, source=place_of(fold_shapes))
    return [drop_identities, drop_dead_ops, fold_priors, constants, ifs, shapes, duplicates, apply]
