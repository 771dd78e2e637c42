"""Decoding the output of a network trained with CTC."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, Shape
from graphscope.ops.layers.base import LayerOp, Operand
from graphscope.ops.layers.checks import check_rank
from graphscope.ops.layers.dims import common_dim


class CTCGreedyDecoder(LayerOp):
    """Greedy CTC decoding: the best class at each step, without blanks, padded with -1.

    Scores are [T, N, C], and the last class is the blank. A sequence ends at the first 0 in its
    column of the mask, except that a 0 and then a 1 at the very start is how Caffe marks a
    beginning.
    """

    ctc_merge_repeated: bool = True

    def infer_shapes(self, scores: Operand, mask: Operand) -> list[Shape | None]:
        score_dims, mask_dims = check_rank(scores, "scores", 3), check_rank(mask, "mask", 2)
        steps = common_dim("the number of steps", scores=score_dims[0], mask=mask_dims[0])
        return [(common_dim("the batch", scores=score_dims[1], mask=mask_dims[1]), steps, 1, 1)]

    def run(self, scores: Array, mask: Array) -> Array:
        best, live = scores.argmax(axis=2).T, mask.T != 0
        live[:, :1] = live[:, :2].any(axis=1, keepdims=True)
        kept = np.logical_and.accumulate(live, axis=1) & (best != scores.shape[2] - 1)
        if self.ctc_merge_repeated:
            kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        kept_first = np.argsort(~kept, axis=1, kind="stable")
        return np.take_along_axis(np.where(kept, best, -1), kept_first, axis=1)
