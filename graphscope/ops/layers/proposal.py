"""The region proposals of Faster R-CNN."""

from __future__ import annotations

from itertools import islice

import numpy as np

from graphscope.ir.types import Array, Shape
from graphscope.ops.layers.base import Floats, LayerOp, Operand
from graphscope.ops.layers.boxes import apply_deltas, greedy_nms, round_half_away, top_indices
from graphscope.ops.layers.checks import check_choice, check_positive, check_rank
from graphscope.ops.layers.dims import common_dim, differ, product


class Proposal(LayerOp):
    """Moves anchor boxes by predicted deltas, and keeps the best by non-maximum suppression.

    It gives `post_nms_topn` rows of (image, x0, y0, x1, y1) for each image, best first, and their
    scores. If an image's rows are left over, the first has image -1 and all else is zero. With
    `framework` tensorflow, y comes before x in the deltas and the rows.
    """

    base_size: int
    pre_nms_topn: int
    post_nms_topn: int
    nms_thresh: float
    feat_stride: int
    min_size: int
    ratio: Floats
    scale: Floats
    clip_before_nms: bool = True
    clip_after_nms: bool = False
    normalize: bool = False
    box_size_scale: float = 1.0
    box_coordinate_scale: float = 1.0
    framework: str = ""

    def __post_init__(self) -> None:
        check_choice(self, "framework", "", "tensorflow")
        check_positive(self, "base_size", "post_nms_topn", "feat_stride", "ratio", "scale")
        check_positive(self, "box_size_scale", "box_coordinate_scale")

    def infer_shapes(
        self, scores: Operand, deltas: Operand, im_info: Operand
    ) -> list[Shape | None]:
        score_dims, delta_dims = check_rank(scores, "scores", 4), check_rank(deltas, "deltas", 4)
        batch = common_dim("the batch", scores=score_dims[0], deltas=delta_dims[0])
        common_dim("the height", scores=score_dims[2], deltas=delta_dims[2])
        common_dim("the width", scores=score_dims[3], deltas=delta_dims[3])
        anchors = len(self.ratio) * len(self.scale)
        for name, channels, each in (("scores", score_dims[1], 2), ("deltas", delta_dims[1], 4)):
            if differ(channels, each * anchors):
                raise ValueError(
                    f"{name} have {channels} channels, but {anchors} anchors (each ratio at each"
                    f" scale) need {each * anchors}"
                )
        *images, length = check_rank(im_info, "im_info", 1, 2)
        if images and images[0] != 1:
            batch = common_dim("the batch", scores=batch, im_info=images[0])
        if isinstance(length, int) and length < 3:
            raise ValueError(f"im_info needs a height, a width and a scale, not {length} values")
        rows = product(batch, self.post_nms_topn)
        return [(rows, 5), (rows,)]

    def run(self, scores: Array, deltas: Array, im_info: Array) -> tuple[Array, Array]:
        batch, channels, height, width = scores.shape
        anchors = self._anchors(height, width)
        infos = np.broadcast_to(im_info, (batch, im_info.shape[-1]))
        rows = np.zeros((batch, self.post_nms_topn, 6), scores.dtype)
        for image, out in enumerate(rows):
            foreground = scores[image, channels // 2 :].transpose(1, 2, 0).ravel()
            moves = deltas[image].transpose(1, 2, 0).reshape(-1, 4)
            found = self._propose(anchors, foreground, moves, infos[image])
            out[: len(found), 0], out[: len(found), 1:] = image, found
            out[len(found) : len(found) + 1, 0] = -1
        return rows[..., :5], rows[..., 5]

    @property
    def _pixel_offset(self) -> int:
        """What to add to a box's extent: 1 for Caffe, which counts both corners as inside, or 0."""
        return 0 if self.framework else 1

    def _anchors(self, height: int, width: int) -> Array:
        """The anchor boxes of a feature map, ordered by row, column, ratio and scale."""
        ratios, scales = np.array(self.ratio, "f"), np.array(self.scale, "f")
        rounded = np.asarray if self.framework else round_half_away
        widths = rounded(np.sqrt(self.base_size**2 / ratios))
        sides = np.stack([widths, rounded(widths * ratios)], axis=-1)
        half = (sides[:, None] * scales[:, None] - self._pixel_offset).reshape(-1, 2) / 2
        cells = np.indices((height, width), "f").reshape(2, -1, 1).transpose(1, 2, 0)
        centres = cells * self.feat_stride
        if not self.framework:
            centres = centres[..., ::-1] + (self.base_size - 1) / 2
        return np.concatenate([centres - half, centres + half], axis=-1).reshape(-1, 4)

    def _propose(self, anchors: Array, scores: Array, deltas: Array, info: Array) -> Array:
        """The proposals for one image, as rows of a box and its score."""
        if not (info[:2] > 0).all():  # made-up inputs get here, so it is not an error
            return np.zeros((0, 5))
        edges = np.tile(info[:2] if self.framework else info[1::-1], 2)
        if self.framework:
            anchors = anchors.clip(0, edges)
        scales = np.array([self.box_coordinate_scale, self.box_size_scale], "f").repeat(2)
        boxes = apply_deltas(anchors, deltas / scales, self._pixel_offset)
        if self.clip_before_nms:
            boxes = np.maximum(np.minimum(boxes, edges - self._pixel_offset), 0)
        # A small box is not dropped: it scores 0, and may still fill a row.
        least = self.min_size * info[2:4][::-1]
        scores = scores * (boxes[:, 2:] - boxes[:, :2] + self._pixel_offset >= least).all(axis=1)
        ranked = top_indices(scores, self.pre_nms_topn)
        kept = greedy_nms(boxes[ranked], self.nms_thresh, pixel=self._pixel_offset)
        ranked = ranked[list(islice(kept, self.post_nms_topn))]
        boxes = boxes[ranked].clip(0, edges) if self.clip_after_nms else boxes[ranked]
        return np.column_stack([boxes / edges if self.normalize else boxes, scores[ranked]])
