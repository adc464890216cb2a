"""Non-maximum suppression: of boxes that overlap, only the best stays."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from demitasse.core.errors import ShapeError
from demitasse.core.op import Op
from demitasse.core.spec import UNKNOWN, Array, Spec, differ, int64
from demitasse.core.tensor import Tensor
from demitasse.ops.index import Take
from demitasse.ops.rules import float_type
from demitasse.ops.shape import flatten, reshape


class Detections(NamedTuple):
    """A row for each, by picture, then by class, then by falling score."""

    pictures: Tensor
    classes: Tensor
    places: Tensor  # among its picture's candidates
    scores: Tensor
    boxes: Tensor


@dataclass(frozen=True)
class Suppress(Op):
    """The (picture, class, place) of each box that stays. `detect` describes the options."""

    max_overlap: float
    min_score: float | None
    candidates: int | None
    keep: int | None
    decay: float
    background: int | None
    inclusive: bool

    def shape(self, boxes: Spec, scores: Spec) -> Spec:
        float_type(boxes, scores)
        if (
            (boxes.ndim, scores.ndim) != (4, 3)
            or any(map(differ, (boxes.shape[0], *boxes.shape[2:]), (scores.shape[0], scores.shape[2], 4)))
            or (boxes.shape[1] != 1 and differ(boxes.shape[1], scores.shape[1]))
        ):
            problem = f"got boxes of shape {boxes.shape} and scores of shape {scores.shape}"
            raise ShapeError(f"{problem}, but needs (batch, 1 or classes, boxes, 4) and (batch, classes, boxes)")
        return Spec((UNKNOWN, 3), int64)

    def reference(self, xp: Any, boxes: Array, scores: Array) -> Array:
        found = [xp.zeros((0, 3), int64)]
        for picture, (its_boxes, its_scores) in enumerate(zip(boxes, scores, strict=True)):
            kept = [
                (picture, label, place)
                for label, line in enumerate(its_scores)
                if label != self.background
                for place in self._survivors(xp, its_boxes[label % len(its_boxes)], line)
            ]
            rows = xp.zeros((len(kept), 3), int64)
            if kept:
                rows[:] = kept
            best = xp.argsort(-its_scores[rows[:, 1], rows[:, 2]], kind="stable")[: self.keep]
            found.append(rows[xp.unique(best)])
        return xp.concatenate(found)

    def _survivors(self, xp: Any, boxes: Array, scores: Array) -> list[int]:
        places = xp.flatnonzero(scores == scores if self.min_score is None else scores > self.min_score)
        places = places[xp.argsort(-scores[places], kind="stable")[: self.candidates]]
        if len(places) < 2:
            return [int(place) for place in places]
        low, high, extra = boxes[places, :2].T, boxes[places, 2:].T, int(self.inclusive)
        areas = xp.prod(high - low + extra, 0)
        worst = xp.zeros(len(places), boxes.dtype)  # each one's greatest overlap with a kept box
        waiting, limit = xp.arange(len(places)), self.max_overlap
        kept: list[int] = []
        while len(waiting) and len(kept) != self.keep:  # a class's later boxes cannot be among the picture's best
            best, waiting = waiting[0], waiting[1:]
            kept.append(int(places[best]))
            if self.decay < 1 and limit > 0.5:
                limit *= self.decay
            sides = xp.minimum(high, high[:, best, None]) - xp.maximum(low, low[:, best, None])
            shared = xp.where((sides[0] >= 0) & (sides[1] >= 0), (sides[0] + extra) * (sides[1] + extra), 0)
            worst = xp.maximum(worst, shared / xp.where(shared > 0, areas + areas[best] - shared, 1))
            waiting = waiting[worst[waiting] <= limit]
        return kept


def detect(
    boxes: Tensor,
    scores: Tensor,
    *,
    max_overlap: float,
    min_score: float | None = None,
    candidates: int | None = None,
    keep: int | None = None,
    decay: float = 1.0,
    background: int | None = None,
    inclusive: bool = False,
) -> Detections:
    """Choose among boxes of (batch, 1 or classes, boxes, 4), by scores of (batch, classes, boxes).

    Each class but `background` takes its `candidates` best above `min_score`. Best first, a box stays unless its
    intersection over union with one that stayed exceeds `max_overlap`, which each that stays multiplies by `decay`
    while it is above 0.5. Each picture then keeps its `keep` best. A limit that is None or negative is none, and of
    equal scores the first wins. `inclusive` boxes are right - left + 1 wide.

    The count depends on the values, so a compiled function goes on eagerly from here.
    """
    candidates, keep = (None if limit is None or limit < 0 else limit for limit in (candidates, keep))
    rows = Suppress(max_overlap, min_score, candidates, keep, decay, background, inclusive)(boxes, scores)
    pictures, classes, places = rows[:, 0], rows[:, 1], rows[:, 2]
    class_count, count = (int(size) for size in scores.shape[1:])
    score_places = (pictures * class_count + classes) * count + places
    box_places = pictures * count + places if boxes.shape[1] == 1 else score_places
    all_boxes = reshape(boxes, (boxes.shape[0] * boxes.shape[1] * boxes.shape[2], 4))
    return Detections(pictures, classes, places, Take()(flatten(scores), score_places), Take()(all_boxes, box_places))
