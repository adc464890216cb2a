"""The boxes of a detector that predicts them cell by cell, as YOLOv3 does (Redmon and Farhadi, 2018)."""

from collections.abc import Sequence

from demitasse.core.errors import ShapeError
from demitasse.core.spec import differ, shapes_differ
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops import elementwise as e
from demitasse.ops.index import arange
from demitasse.ops.shape import broadcast_to, concatenate, reshape, stack, transpose


def grid_boxes(
    x: Tensor,
    picture_sizes: Tensor,
    anchors: Sequence[tuple[float, float]],
    *,
    cells: tuple[int, int],
    classes: int,
    threshold: float,
    clip: bool = True,
    reach: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Boxes of (pictures, anchors * rows * columns, 4) in pixels, and their scores for each class.

    For each anchor, a (width, height) in cells, `x` has the channels x, y, width, height, confidence and the classes.
    A centre lies sigmoid(x) * reach - (reach - 1) / 2 cells from its cell's corner, and a box is exp(width) anchors
    wide. A picture's size, and the `cells` that span it, are (height, width). Where the confidence is below the
    threshold, both results are 0.
    """
    each = 5 + classes
    if x.ndim != 4 or differ(x.shape[1], len(anchors) * each):
        needed = f"(pictures, {len(anchors) * each}, rows, columns), for {len(anchors)} anchors and {classes} classes"
        raise ShapeError(f"got the shape {x.shape}, but needs {needed}")
    count, _, rows, columns = x.shape
    if shapes_differ(picture_sizes.shape, (count, 2)):
        raise ShapeError(f"got sizes of shape {picture_sizes.shape}, but needs a height and a width for each picture")
    x = transpose(reshape(x, (count, len(anchors), each, rows, columns)), (0, 1, 3, 4, 2))
    across, down = arange(columns), reshape(arange(rows), (rows, 1))
    corners = stack([broadcast_to(places, (rows, columns)) for places in (across, down)], -1).astype(x.dtype)
    centres = corners + (e.sigmoid(x[..., :2]) * reach - (reach - 1) / 2)
    halves = e.exp(x[..., 2:4]) * reshape(tensor(list(anchors), x.dtype), (len(anchors), 1, 1, 2)) / 2
    pixels = reshape(picture_sizes[:, ::-1].astype(x.dtype), (count, 1, 1, 1, 2))
    cell = pixels / tensor([max(int(span), 1) for span in cells[::-1]], x.dtype)
    first, last = (centres - halves) * cell, (centres + halves) * cell
    boxes = concatenate([e.maximum(first, 0), e.minimum(last, pixels - 1)] if clip else [first, last], -1)
    confidence = e.sigmoid(x[..., 4:5])
    doubtful, total = confidence < threshold, len(anchors) * rows * columns
    boxes, scores = (e.where(doubtful, 0, y) for y in (boxes, confidence * e.sigmoid(x[..., 5:])))
    return reshape(boxes, (count, total, 4)), reshape(scores, (count, total, classes))
