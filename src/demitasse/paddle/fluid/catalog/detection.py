"""From a detector's predictions to its boxes."""

import itertools
from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import differ, int32, shapes_differ
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.warning import warn
from demitasse.ops.boxes import decode_boxes, encode_boxes
from demitasse.ops.grid_boxes import grid_boxes
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.ops.rules import whole_number
from demitasse.ops.suppression import Detections, detect
from demitasse.paddle.fluid.catalog.activations import softmax
from demitasse.paddle.fluid.catalog.amounts import is_variable
from demitasse.paddle.fluid.catalog.reshaping import transpose
from demitasse.paddle.fluid.catalog.windows import require_choice
from demitasse.paddle.fluid.graph.lowering import Described, dense, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var

__all__ = ["box_coder", "detection_output", "multiclass_nms", "yolo_box"]


def box_coder(
    prior_box: Var,
    prior_box_var: Any,
    target_box: Var,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    name: str | None = None,
    axis: int = 0,
) -> Var:
    """Encode N boxes as offsets from M priors, (N, M, 4); or decode such offsets, with `axis=1` from N priors.

    The variances are a variable like the priors, four numbers, or None.

        offsets = ((centre - the prior's) / the prior's size, log(size / the prior's size)) / variances

    A box is left, top, right and bottom. `code_type` is "encode_center_size" or "decode_center_size".
    """
    variable, numbers = (prior_box_var, None) if is_variable(prior_box_var) else (None, prior_box_var)
    inputs = {"PriorBox": prior_box, "PriorBoxVar": variable, "TargetBox": target_box}
    attrs = {"code_type": code_type, "box_normalized": box_normalized, "axis": axis, "variance": numbers}
    return LayerHelper("box_coder", name=name)._apply("box_coder", inputs, **attrs)


@lowers("box_coder", outputs="OutputBox", lod="TargetBox")
def _box_coder(
    PriorBox: Tensor,
    TargetBox: Tensor,
    PriorBoxVar: Tensor | None = None,
    *,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: Sequence[float] = (),
) -> Tensor:
    require_choice(code_type, "code_type", "encode_center_size", "decode_center_size")
    if axis not in (0, 1) or len(variance) not in (0, 4):
        raise ArgumentError(f"got axis={axis} and {len(variance)} variances, but needs 0 or 1, and none or four")
    if PriorBox.ndim != 2 or (PriorBoxVar is not None and shapes_differ(PriorBoxVar.shape, PriorBox.shape)):
        shapes = " and ".join(str(x.shape) for x in (PriorBox, PriorBoxVar) if x is not None)
        raise ShapeError(f"got {shapes}, but needs priors, and any variances, of the shape (priors, 4)")
    scale = tensor(list(variance) or [1.0] * 4, PriorBox.dtype) if PriorBoxVar is None else PriorBoxVar
    if code_type == "encode_center_size":
        if TargetBox.ndim != 2:
            raise ShapeError(f"got boxes of shape {TargetBox.shape} to encode, but needs (boxes, 4)")
        return encode_boxes(ops.expand_dims(TargetBox, 1), PriorBox, inclusive=not box_normalized) / scale
    if TargetBox.ndim != 3 or differ(TargetBox.shape[1 - axis], PriorBox.shape[0]):
        problem = f"got offsets of shape {TargetBox.shape} and priors of shape {PriorBox.shape}"
        raise ShapeError(f"{problem}, but needs {'(priors, N, 4)' if axis else '(N, priors, 4)'}")
    priors, scale = (ops.expand_dims(x, axis) if x.ndim == 2 else x for x in (PriorBox, scale))
    return decode_boxes(TargetBox * scale, priors, inclusive=not box_normalized)


def yolo_box(
    x: Var,
    img_size: Var,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> tuple[Var, Var]:
    """The boxes of one of YOLOv3's outputs, in pixels of pictures whose heights and widths are given, and their scores.

    `anchors` are widths and heights in turn. Both results are 0 where the confidence is below `conf_thresh`.

    `x` is (N, anchors * (5 + classes), H, W). The boxes are (N, anchors * H * W, 4), and the scores have a column for
    each class.
    """
    attrs = {"anchors": anchors, "class_num": class_num, "conf_thresh": conf_thresh, "clip_bbox": clip_bbox}
    attrs |= {"downsample_ratio": downsample_ratio, "scale_x_y": scale_x_y}
    made = LayerHelper("yolo_box", name=name)._apply_all("yolo_box", {"X": x, "ImgSize": img_size}, **attrs)
    return made["Boxes"][0], made["Scores"][0]


@lowers("yolo_box", outputs="Boxes Scores", lod=None)
def _yolo_box(
    X: Tensor,
    ImgSize: Tensor,
    *,
    class_num: int,
    anchors: Sequence[int] = (),
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
) -> tuple[Tensor, Tensor]:
    if not anchors or len(anchors) % 2:
        raise ArgumentError(f"got anchors={list(anchors)}, but needs a width and a height for each")
    cell, classes = whole_number(downsample_ratio, "downsample_ratio", 1), whole_number(class_num, "class_num", 1)
    in_cells = [(width / cell, height / cell) for width, height in zip(anchors[::2], anchors[1::2], strict=True)]
    rows, columns = X.shape[2:] if X.ndim == 4 else (1, 1)
    if differ(rows, columns):
        message = (
            f"yolo_box got {rows} by {columns} cells and, as in 1.8, places its boxes as if there were {rows} by {rows}"
        )
        warn(f"{message}; feed square pictures")
    options: dict[str, Any] = {"classes": classes, "threshold": conf_thresh, "clip": clip_bbox, "reach": scale_x_y}
    return grid_boxes(X, ImgSize, in_cells, cells=(rows, rows), **options)


def multiclass_nms(
    bboxes: Var,
    scores: Var,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    name: str | None = None,
) -> Var:
    """A sequence of rows (class, score, left, top, right, bottom) for each picture; or [[-1]] if none has any.

    It takes boxes of (pictures, boxes, 4) and scores of (pictures, classes, boxes), or sequences of boxes of
    (classes, 4) and scores of (boxes, classes). A limit or `background_label` of -1 is none.

    Within a class, best first, a box is dropped if its intersection over union with one that stayed exceeds
    `nms_threshold`.
    """
    attrs = {"score_threshold": score_threshold, "nms_top_k": nms_top_k, "keep_top_k": keep_top_k, "nms_eta": nms_eta}
    attrs |= {"nms_threshold": nms_threshold, "normalized": normalized, "background_label": background_label}
    return _suppressed(LayerHelper("multiclass_nms", name=name), "multiclass_nms", bboxes, scores, attrs)[0]


def _suppressed(helper: LayerHelper, kind: str, boxes: Var, scores: Var, attrs: dict[str, Any]) -> list[Var]:
    outputs = [y for (y,) in helper._apply_all(kind, {"BBoxes": boxes, "Scores": scores}, **attrs).values()]
    for y in outputs:
        y.stop_gradient = True
    return outputs


def _require_candidates(boxes: Sequence[int], scores: Sequence[int]) -> None:
    """Sizes of -1 are unknown."""
    needed = (scores[0], scores[2], 4) if len(scores) == 3 else (*scores, 4)
    if not len(boxes) == len(needed) == 3 or any(a != b and min(a, b) >= 0 for a, b in zip(boxes, needed, strict=True)):
        problem = f"got boxes of shape {tuple(boxes)} and scores of shape {tuple(scores)}, but needs"
        forms = "(pictures, boxes, 4) and (pictures, classes, boxes), or (boxes, classes, 4) and (boxes, classes)"
        raise ShapeError(f"{problem} {forms}")


def _rows(BBoxes: Var, Scores: Var, **_: Any) -> tuple[Described, Described]:
    if BBoxes._known and Scores._known:
        _require_candidates(BBoxes.shape, Scores.shape)
    return Described((-1, 6), BBoxes.dtype, 1), Described((-1, 1), int32, 1)


def _suppression(indexed: bool) -> Any:
    def lowering(
        BBoxes: Any,
        Scores: Tensor,
        *,
        score_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        nms_threshold: float = 0.3,
        nms_eta: float = 1.0,
        normalized: bool = True,
        background_label: int = 0,
    ) -> tuple[Ragged, ...]:
        boxes, scores = ops.stop_gradient(dense(BBoxes)), ops.stop_gradient(Scores)
        _require_candidates(boxes.shape, scores.shape)
        options: dict[str, Any] = {"max_overlap": nms_threshold, "min_score": score_threshold, "decay": nms_eta}
        options |= {"candidates": nms_top_k, "keep": keep_top_k, "background": background_label}
        options["inclusive"] = not normalized
        if scores.ndim == 3:
            found = detect(ops.expand_dims(boxes, 1), scores, **options)
            table, places = _table(found), found.pictures * scores.shape[2] + found.places
            counts = ops.one_hot(found.pictures, max(len(scores), 1), "int64").sum(0).numpy()[: len(scores)]
        elif isinstance(BBoxes, Ragged):
            table, places, counts = _of_regions(BBoxes.with_rows(boxes), scores, options)
        else:
            raise DTypeError("got scores of (boxes, classes), so it needs a LoD that gives each picture's boxes")
        if not indexed and not len(table):
            return (Ragged(ops.full((1, 1), -1, boxes.dtype), [[0, 1]]),)
        levels = [offsets_of(counts)]
        return Ragged(table, levels), Ragged(ops.expand_dims(places.astype(int32), 1), levels)

    return lowering


lowers("multiclass_nms", lod=None, describe=_rows)(_suppression(indexed=False))
lowers("multiclass_nms2", outputs="Out Index", lod=None, describe=_rows)(_suppression(indexed=True))


def _table(found: Detections) -> Tensor:
    columns = [x.astype(found.boxes.dtype) for x in (found.classes, found.scores)]
    return ops.concatenate([ops.stack(columns, 1), found.boxes], 1)


def _of_regions(boxes: Ragged, scores: Tensor, options: dict[str, Any]) -> tuple[Tensor, Tensor, list[int]]:
    """Each region has a box for each class. Within a class, PaddlePaddle lists them in the order of the regions."""
    tables, places = [ops.zeros((0, 6), boxes.rows.dtype)], [ops.zeros(0, "int64")]
    for start, end in itertools.pairwise(boxes.offsets[-1].tolist()):
        its_boxes, its_scores = (ops.expand_dims(ops.moveaxis(x[start:end], 1, 0), 0) for x in (boxes.rows, scores))
        found = detect(its_boxes, its_scores, **options)
        order = ops.argsort(found.classes * (end - start) + found.places)
        tables.append(ops.take(_table(found), order))
        places.append(ops.take((start + found.places) * scores.shape[1] + found.classes, order))
    return ops.concatenate(tables), ops.concatenate(places), list(map(len, tables[1:]))


def detection_output(
    loc: Var,
    scores: Var,
    prior_box: Var,
    prior_box_var: Var,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    score_threshold: float = 0.01,
    nms_eta: float = 1.0,
    return_index: bool = False,
) -> Any:
    """Decode what `multi_box_head` gives, and apply softmax and `multiclass_nms`.

    `return_index` adds each row's place among all the batch's priors, and then no detections are no rows.
    """
    helper = LayerHelper("detection_output")
    if background_label != 0 or nms_eta != 1:
        message = "detection_output ignores background_label and nms_eta, as in 1.8; multiclass_nms applies them"
        warn(message)
    boxes = box_coder(prior_box, prior_box_var, loc, "decode_center_size")
    by_class = transpose(softmax(scores), [0, 2, 1])
    by_class.stop_gradient = True
    attrs = {"score_threshold": score_threshold, "nms_top_k": nms_top_k, "keep_top_k": keep_top_k}
    attrs |= {"nms_threshold": nms_threshold, "nms_eta": 1.0, "background_label": 0}
    outputs = _suppressed(helper, "multiclass_nms2" if return_index else "multiclass_nms", boxes, by_class, attrs)
    return tuple(outputs) if return_index else outputs[0]
