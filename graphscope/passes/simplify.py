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
from graphscope.rewrite.passes import GraphPass, doc_summary, graph_pass, source_location
from graphscope.rewrite.rules import Rule, RuleSet
from graphscope.rewrite.worklist import Rewriter, rewrite_all

_LOCAL: dict[str, Callable[[Editor], Rewriter]] = {
    "fold-constants": FoldConstants,
    "fold-ifs": FoldIfs,
    "merge-duplicates": MergeDuplicates,
}


def simplify_passes(rules: Sequence[Rule], disabled: Collection[str]) -> list[GraphPass]:
    """Return the passes of the `simplify` stage in order, with `apply-rules` last."""

    def up_to(last: str, ed: Editor) -> list[Rewriter]:
        """Make the local rewriters up to and including `last`, except for disabled ones."""
        names = list(_LOCAL)[: list(_LOCAL).index(last) + 1]
        return [_LOCAL[name](ed) for name in names if name not in disabled]

    def local_pass(name: str) -> GraphPass:
        """Make the pass for one local rewriter, described by that class's docstring."""
        made = graph_pass(name, stage="simplify")(lambda ed: rewrite_all(ed, up_to(name, ed)))
        return replace(made, doc=doc_summary(_LOCAL[name]))

    @graph_pass("fold-shapes", stage="simplify")
    def shapes(ed: Editor) -> None:
        """Work out ahead of time what the model computes from shapes, symbolic ones too."""
        fold_shapes(ed, lambda: rewrite_all(ed, up_to("fold-ifs", ed)))

    @graph_pass("apply-rules", stage="simplify")
    def apply(ed: Editor) -> None:
        """Apply the pattern rules until none fires, and fold or merge what they expose."""
        rewrite_all(ed, [*up_to("merge-duplicates", ed), RuleSet(ed, rules)])

    constants, ifs, duplicates = map(local_pass, _LOCAL)
    shapes = replace(shapes, source=source_location(fold_shapes))
    return [drop_identities, drop_dead_ops, fold_priors, constants, ifs, shapes, duplicates, apply]
