"""The layers that make a single-shot detector's boxes (Liu et al., 2016)."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

from demitasse import ops
from demitasse.caffe.catalog.checks import listed_shapes, require_pictures
from demitasse.caffe.catalog.forks.fields import pair_of, require_at_least
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.errors import ShapeError
from demitasse.core.spec import float32
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.boxes import Coding, Pair, decode_boxes, prior_boxes, prior_sizes
from demitasse.ops.suppression import detect

CodeType = enum.Enum("CodeType", "CORNER CENTER_SIZE CORNER_SIZE")
_CODINGS: dict[CodeType, Coding] = {
    CodeType.CORNER: "corners",
    CodeType.CENTER_SIZE: "centre",
    CodeType.CORNER_SIZE: "scaled_corners",
}
_ResizeMode = enum.Enum("_ResizeMode", "WARP FIT_SMALL_SIZE FIT_LARGE_SIZE_AND_PAD")
_PadMode = enum.Enum("_PadMode", "CONSTANT MIRRORED REPEAT_NEAREST")
_InterpMode = enum.Enum("_InterpMode", "LINEAR AREA NEAREST CUBIC LANCZOS4")


@dataclass(frozen=True)
class Suppression:
    nms_threshold: float = 0.3
    top_k: int = -1
    eta: float = 1


@dataclass(frozen=True)
class _Resize:
    prob: float = 1
    resize_mode: _ResizeMode | None = None
    height: int = 0
    width: int = 0
    height_scale: int = 0
    width_scale: int = 0
    pad_mode: _PadMode | None = None
    pad_value: Sequence[float] = ()
    interp_mode: Sequence[_InterpMode] = ()


@dataclass(frozen=True)
class _SaveOutput:
    """Published nets have this block, so it is read. No file is written."""

    output_directory: str = ""
    output_name_prefix: str = ""
    output_format: str = ""
    label_map_file: str = ""
    name_size_file: str = ""
    num_test_image: int = 0
    resize_param: _Resize | None = None


@register_layer("PriorBox", tops=1, labels=[0, 1])
def prior_box(
    layer: FunctionLayer,
    features: Tensor,
    image: Tensor,
    *,
    min_size: Sequence[float] = (),
    max_size: Sequence[float] = (),
    aspect_ratio: Sequence[float] = (),
    flip: bool = True,
    clip: bool = False,
    variance: Sequence[float] = (0.1,),
    img_size: int | None = None,
    img_h: int | None = None,
    img_w: int | None = None,
    step: float | None = None,
    step_h: float | None = None,
    step_w: float | None = None,
    offset: float | None = None,
    offset_h: Sequence[float] = (),
    offset_w: Sequence[float] = (),
    width: Sequence[float] = (),
    height: Sequence[float] = (),
) -> Tensor:
    """SSD's default boxes around each cell of a feature map, as a constant of (1, 2, 4 * priors).

    The bottoms are the map and the picture, of which only the sizes count. Channel 0 has xmin, ymin, xmax and ymax, as
    shares of the picture, and channel 1 their variances.
    """
    require_pictures(features)
    require_at_least(1, img_size=img_size, img_h=img_h, img_w=img_w)
    require_at_least(0, step=step, step_h=step_h, step_w=step_w)
    if len(variance) not in (1, 4) or min(variance) <= 0:
        raise DefinitionError(f"got the variances {list(variance)}, but needs one or four, above 0")
    picture = tuple(map(int, pair_of(0, img_size=img_size, img_h=img_h, img_w=img_w)))
    if not all(picture):
        require_pictures(image)
        picture = image.shape[2:]
    if (height or width) and (min_size or max_size or aspect_ratio):
        raise DefinitionError("got height or width, which take the place of min_size, max_size and aspect_ratio")
    if (offset_h or offset_w) and offset is not None:
        raise DefinitionError("got offset with offset_h or offset_w, but needs only one of the two forms")
    boxes = prior_boxes(
        features.shape[2:],
        picture,
        _paired(height=height, width=width) or _sizes(min_size, max_size, aspect_ratio, flip),
        step=pair_of(0, step=step, step_h=step_h, step_w=step_w),
        offset=_paired(offset_h=offset_h, offset_w=offset_w) or (0.5 if offset is None else offset),
        clip=clip,
    ).numpy()
    constant = boxes.reshape(1, 1, -1, 4).repeat(2, 1)
    constant[:, 1] = variance
    return tensor(constant.reshape(1, 2, -1))


def _paired(**fields: Sequence[float]) -> list[Pair]:
    (first, heights), (second, widths) = fields.items()
    if len(heights) != len(widths):
        raise DefinitionError(f"got {first} {len(heights)} times and {second} {len(widths)}, but needs them in pairs")
    return list(zip(heights, widths, strict=True))


def _sizes(least: Sequence[float], most: Sequence[float], ratios: Sequence[float], flip: bool) -> list[Pair]:
    if not least or not all(1 <= size < math.inf for size in (*least, *most)):
        problem = f"got min_size: {list(least)} and max_size: {list(most)}"
        raise DefinitionError(f"{problem}, but needs a min_size, and sizes of at least 1 pixel")
    if most and (len(most) != len(least) or any(a >= b for a, b in zip(least, most, strict=True))):
        raise DefinitionError(f"got max_size: {list(most)}, but needs a greater one for each min_size: {list(least)}")
    # SSD keeps the sizes in integers while it makes the boxes, and its weights have learnt those.
    return prior_sizes(list(map(int, least)), list(map(int, most)), ratios, flip=flip, squares_first=True)


@register_layer("DetectionOutput", tops=1, labels=[0, 1, 2, 3])
def detection_output(
    layer: FunctionLayer,
    offsets: Tensor,
    scores: Tensor,
    priors: Tensor,
    image: Tensor | None = None,
    *,
    num_classes: int,
    share_location: bool = True,
    background_label_id: int = 0,
    nms_param: Suppression = Suppression(),
    code_type: CodeType = CodeType.CORNER,
    keep_top_k: int = -1,
    variance_encoded_in_target: bool = False,
    confidence_threshold: float | None = None,
    clip: bool = False,
    normalized_bbox: bool = True,
    save_output_param: _SaveOutput | None = None,
    visualize: bool = False,
    visualize_threshold: float = 0,
    save_file: str = "",
) -> Tensor:
    """SSD's detections: rows of (image, label, score, xmin, ymin, xmax, ymax), in a top of (1, 1, rows, 7).

    The bottoms are offsets of (N, 4 * priors), probabilities of (N, classes * priors), and PriorBox's top. It moves
    each prior by its offsets, and suppresses overlaps within each class. A batch without detections gives each image a
    row of its index and six times -1. A fourth bottom, for SSD's own display, is ignored.
    """
    require_at_least(1, num_classes=num_classes)
    require_at_least(0, nms_threshold=nms_param.nms_threshold)
    if not 0 < nms_param.eta <= 1:
        raise DefinitionError(f"got eta: {nms_param.eta:g}, but needs more than 0 and at most 1")
    if not normalized_bbox:
        raise DefinitionError("got OpenCV's `normalized_bbox: false`, but only boxes in fractions are supported")
    locations = 1 if share_location else num_classes
    num, count = _counts(offsets, scores, priors, locations, num_classes)
    offsets, scores, priors = map(ops.stop_gradient, (offsets, scores, priors))
    corners, variances = (priors[0, part].reshape(count, 4) for part in range(2))
    offsets = ops.moveaxis(offsets.reshape(num, count, locations, 4), 2, 1)
    boxes = decode_boxes(offsets if variance_encoded_in_target else offsets * variances, corners, _CODINGS[code_type])
    *numbers, chosen = detect(
        ops.clip(boxes, 0, 1) if clip else boxes,
        ops.moveaxis(scores.reshape(num, count, num_classes), 2, 1),
        max_overlap=nms_param.nms_threshold,
        min_score=confidence_threshold,
        candidates=nms_param.top_k,
        keep=keep_top_k,
        decay=nms_param.eta,
        background=background_label_id,
    )
    pictures, labels, _, best = (ops.cast(column, float32)[:, None] for column in numbers)
    if chosen.shape[0] == 0:  # SSD's blobs cannot be empty
        columns = [ops.cast(ops.arange(num), float32)[:, None], ops.full((num, 6), -1.0)]
    else:
        columns = [pictures, labels, best, chosen]
    return ops.concatenate(columns, 1)[None, None]


def _counts(offsets: Tensor, scores: Tensor, priors: Tensor, locations: int, classes: int) -> tuple[int, int]:
    """The number of pictures, and of priors."""
    count, rest = divmod(math.prod(priors.shape[2:]), 4)
    if rest or priors.ndim < 3 or priors.shape[1] != 2 or not offsets.ndim or offsets.shape[:1] != scores.shape[:1]:
        problem = f"got bottoms of shape {listed_shapes([offsets, scores, priors])}"
        raise ShapeError(f"{problem}, but needs offsets and scores of (num, ...), and priors of (1, 2, 4 * priors)")
    found = math.prod(offsets.shape[1:]), math.prod(scores.shape[1:])
    if found != (needed := (count * locations * 4, count * classes)):
        problem = f"got {found[0]} offsets and {found[1]} scores for each picture"
        cure = "check num_classes and the PriorBox layers"
        if found[0] * needed[1] == found[1] * needed[0]:
            cure = "the net may be from a fork whose PriorBox makes other boxes, as that of FaceBoxes does"
        raise ShapeError(
            f"{problem}, but {count} priors and {classes} classes need {needed[0]} and {needed[1]}; {cure}"
        )
    return offsets.shape[0], count
