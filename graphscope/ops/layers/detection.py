"""The last layer of an SSD: decode the boxes, and keep the best of each class."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np

from graphscope.base.wording import plural
from graphscope.ir.types import Array, Dim, Shape, static_shape
from graphscope.ops.layers.base import LayerOp, Operand
from graphscope.ops.layers.boxes import apply_deltas, greedy_nms, top_indices
from graphscope.ops.layers.checks import check_choice, check_positive, check_rank
from graphscope.ops.layers.dims import common_dim, differ, product, quotient


class DetectionOutput(LayerOp):
    """Decodes an SSD's boxes, and keeps the best of each class by non-maximum suppression.

    It gives rows of (image, label, score, x0, y0, x1, y1), by image, then label, then falling
    score. If rows are left over, the first has image -1 and all else is zero.
    """

    num_classes: int = 0
    background_label_id: int = 0
    top_k: int = -1
    keep_top_k: int = -1
    code_type: str = "CORNER"
    share_location: bool = True
    variance_encoded_in_target: bool = False
    nms_threshold: float = 0.3
    eta: float = 1.0
    confidence_threshold: float = 0.0
    clip_before_nms: bool = False
    clip_after_nms: bool = False
    decrease_label_id: bool = False
    normalized: bool = True
    input_height: int = 1
    input_width: int = 1
    objectness_score: float = 0.0

    def __post_init__(self) -> None:
        check_choice(self, "code_type", "CORNER", "CENTER_SIZE", "CORNER_SIZE")
        if self.num_classes < 0:
            raise ValueError(f"num_classes must be 0 or more, not {self.num_classes}")
        if not self.normalized:
            check_positive(self, "input_height", "input_width")

    def infer_shapes(
        self,
        locations: Operand,
        confidences: Operand,
        priors: Operand,
        arm_confidences: Operand | None = None,
        arm_locations: Operand | None = None,
    ) -> list[Shape | None]:
        given = {"locations": locations, "confidences": confidences}
        if arm_confidences is not None:
            if arm_locations is None:
                raise ValueError("arm_confidences need arm_locations, as a fifth operand")
            given |= {"arm_confidences": arm_confidences, "arm_locations": arm_locations}
        shapes = {name: check_rank(operand, name, 2, 3, 4) for name, operand in given.items()}
        batch = common_dim("the batch", **{name: shape[0] for name, shape in shapes.items()})
        sizes = {name: product(*shape[1:]) for name, shape in shapes.items()}
        count, classes = self._prior_and_class_counts(sizes, self._prior_count(priors, batch))
        most = product(self.top_k if self.top_k > 0 else count, classes)
        return [(1, 1, product(batch, self.keep_top_k if self.keep_top_k > 0 else most), 7)]

    def _prior_count(self, priors: Operand, batch: Dim) -> Dim:
        """Check the shape of the priors, and return how many each image has."""
        sets, rows, length = check_rank(priors, "priors", 3)
        if sets != 1 and differ(sets, batch):
            raise ValueError(f"the batch is {batch} in locations but {sets} in priors")
        if rows == 1 and not self.variance_encoded_in_target:
            raise ValueError(
                "priors have 1 row, and need a second with the variances"
                " unless variance_encoded_in_target is set"
            )
        if differ(rows, 1) and differ(rows, 2):
            raise ValueError(f"priors have {rows} rows, not one of boxes and one of variances")
        return quotient(length, 4 if self.normalized else 5, "the length of priors", "one prior")

    def _prior_and_class_counts(self, sizes: dict[str, Dim], count: Dim) -> tuple[Dim, Dim]:
        """Deduce the numbers of priors and classes from the operands' sizes, which must agree."""
        scores, classes = sizes["confidences"], self.num_classes or None
        boxes = quotient(sizes["locations"], 4, "the length of locations", "one box")
        if count is None and self.share_location:
            count = boxes
        if count is None:
            count = quotient(scores, classes, "the length of confidences", "num_classes")
        if classes is None:
            classes = quotient(scores, count, "the length of confidences", "the number of priors")
        priors, by_class = f"{count} priors", f"{count} priors and {classes} classes"
        if count is None or classes is None:  # the confidences still say how many pairs there are
            pairs, by_class = scores, f"{scores} confidences"
        else:
            pairs = product(count, classes)
        each, owners = (count, priors) if self.share_location else (pairs, by_class)
        needs = {
            "locations": (product(each, 4), owners),
            "confidences": (pairs, by_class),
            "arm_confidences": (product(count, 2), priors),
            "arm_locations": (product(each, 4), owners),
        }
        for name, size in sizes.items():
            needed, who = needs[name]
            if isinstance(size, int) and differ(size, needed):
                raise ValueError(
                    f"{name} have {plural(size, 'value')} for each image, but {who} need {needed:,}"
                )
        return count, classes

    def run(self, locations: Array, confidences: Array, priors: Array, *arm: Array) -> Array:
        (shape,) = self.infer_shapes(*(Operand(x.shape) for x in (locations, confidences, priors)))
        found = [
            (image, *row)
            for image, item in enumerate(zip(locations, confidences, *arm, strict=True))
            for row in self._detect_in_image(priors[image % len(priors)], *item)
        ]
        result = np.zeros(static_shape(shape) or (0, 7), locations.dtype).reshape(-1, 7)
        result[: len(found)] = np.reshape(found, (-1, 7))
        result[len(found) : len(found) + 1, 0] = -1
        return result

    def _detect_in_image(
        self, priors: Array, locations: Array, confidences: Array, *arm: Array
    ) -> Iterator[tuple[float, ...]]:
        """Yield the detections of one image, as (label, score, x0, y0, x1, y1)."""
        if not priors.size:
            return
        anchors = priors[0].reshape(-1, 1, 4 if self.normalized else 5)
        count = len(anchors)
        scores = confidences.reshape(count, -1)
        variances: Array = np.ones(4, "f")
        if not self.variance_encoded_in_target:
            variances = priors[1, : count * 4].reshape(count, 1, 4)
        live = np.ones(count, bool)
        if not self.normalized:  # they are a Proposal's rows, in pixels and up to its end marker
            live = np.logical_and.accumulate(anchors[:, 0, 0] != -1)
            anchors = anchors[..., 1:] / np.array([self.input_width, self.input_height] * 2, "f")
        if arm:  # RefineDet's first stage rules out some priors, and moves the others
            empty = arm[0].reshape(count, 2)[:, 1:] < self.objectness_score
            scores = np.where(empty, 0, scores)
            anchors = self._decode(anchors, arm[1].reshape(count, -1, 4) * variances)
        boxes = self._decode(anchors, locations.reshape(count, -1, 4) * variances)
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))

        def nms_of_label(label: int, ranked: Array) -> Iterator[tuple[float, int, int]]:
            for at in greedy_nms(boxes[ranked, label], self.nms_threshold, eta=self.eta):
                yield -scores[ranked[at], label], ranked[at], label

        # Merging lazily suppresses only as far into each class as keep_top_k reaches.
        merged = heapq.merge(*(nms_of_label(*each) for each in self._candidates(scores[live])))
        kept = islice(merged, self.keep_top_k if self.keep_top_k >= 0 else None)
        for _, prior, label in sorted(kept, key=lambda each: each[2]):
            box = boxes[prior, label].clip(0, 1) if self.clip_after_nms else boxes[prior, label]
            yield label - bool(self.decrease_label_id), scores[prior, label], *box

    def _decode(self, anchors: Array, deltas: Array) -> Array:
        """Apply predicted offsets to the anchor boxes, as `code_type` says."""
        if self.code_type == "CORNER_SIZE":
            deltas = deltas * np.tile(anchors[..., 2:] - anchors[..., :2], 2)
        centred = self.code_type == "CENTER_SIZE"
        boxes = apply_deltas(anchors, deltas) if centred else anchors + deltas
        return boxes.clip(0, 1) if self.clip_before_nms else boxes

    def _candidates(self, scores: Array) -> Iterator[tuple[int, Array]]:
        """Yield each label, with the indices of the priors that score enough for it, best first."""
        if not self.decrease_label_id:
            for label, column in enumerate(scores.T):
                if label != self.background_label_id:
                    passed = np.flatnonzero(column > self.confidence_threshold)
                    yield label, passed[top_indices(column[passed], self.top_k)]
        elif scores.shape[1] > 1:  # MXNet: one label for each prior, and top_k over all of them
            labels, best = scores[:, 1:].argmax(axis=1) + 1, scores[:, 1:].max(axis=1)
            passed = np.flatnonzero(best >= self.confidence_threshold)
            ranked = passed[top_indices(best[passed], self.top_k)]
            for label in range(1, scores.shape[1]):
                yield label, ranked[labels[ranked] == label]
