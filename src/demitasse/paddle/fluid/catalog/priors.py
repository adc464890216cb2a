"""The boxes that a single-shot detector starts from, and its predictions for them."""

import math
from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.boxes import prior_boxes, prior_sizes
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.convolution import conv2d
from demitasse.paddle.fluid.catalog.joining import concat
from demitasse.paddle.fluid.catalog.reshaping import flatten, reshape, transpose
from demitasse.paddle.fluid.graph.lowering import lowers
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, blaming

__all__ = ["density_prior_box", "multi_box_head", "prior_box"]

_VARIANCES = (0.1, 0.1, 0.2, 0.2)


def _priors(kind: str, input: Var, image: Var, steps: Any, name: str | None, **attrs: Any) -> tuple[Var, Var]:
    helper = LayerHelper(kind, name=name)
    with helper._blamed():
        if not isinstance(steps, list | tuple) or len(steps) != 2:
            raise ArgumentError(f"got steps={steps!r}, but needs a width and a height")
    made = helper._apply_all(kind, {"Input": input, "Image": image}, step_w=steps[0], step_h=steps[1], **attrs)
    (boxes,), (variances,) = made["Boxes"], made["Variances"]
    boxes.stop_gradient = variances.stop_gradient = True
    return boxes, variances


def _sides(grid: Tensor, picture: Tensor) -> tuple[Sequence[int], Sequence[int]]:
    if not grid.ndim == picture.ndim == 4:
        raise ShapeError(
            f"got an input of shape {grid.shape} and an image of {picture.shape}, but needs 4 axes in each"
        )
    return grid.shape[2:], picture.shape[2:]


def _with_variances(boxes: Tensor, variances: Sequence[float], like: Tensor) -> tuple[Tensor, Tensor]:
    if len(variances) != 4 or min(variances) <= 0:
        raise ArgumentError(f"got the variances {list(variances)}, but needs four numbers above 0")
    dtype = like.dtype if like.dtype.kind == "f" else boxes.dtype
    return boxes.astype(dtype), ops.broadcast_to(tensor(list(variances), dtype), boxes.shape)


def prior_box(
    input: Var,
    image: Var,
    min_sizes: Any,
    max_sizes: Any = None,
    aspect_ratios: Any = (1.0,),
    variance: Sequence[float] = _VARIANCES,
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Var, Var]:
    """The priors of each cell of `input` in fractions of `image`, and their variances: (rows, columns, priors, 4).

    Each of `min_sizes`, in pixels, gives a box of that area for each of `aspect_ratios`, and with `flip` for their
    inverses. Each of `max_sizes` adds a square with the side sqrt(min * max). A box is left, top, right and bottom.
    """
    greatest = list(max_sizes) if hasattr(max_sizes, "__len__") else as_list(max_sizes)
    return _priors(
        "prior_box",
        input,
        image,
        steps,
        name,
        min_sizes=min_sizes,
        max_sizes=greatest if greatest and greatest[0] else None,
        aspect_ratios=aspect_ratios,
        variances=variance,
        flip=flip,
        clip=clip,
        offset=offset,
        min_max_aspect_ratios_order=min_max_aspect_ratios_order,
    )


@lowers("prior_box", outputs="Boxes Variances", lod=None)
def _prior_box(
    Input: Tensor,
    Image: Tensor,
    *,
    min_sizes: Sequence[float],
    max_sizes: Sequence[float] = (),
    aspect_ratios: Sequence[float] = (),
    variances: Sequence[float] = _VARIANCES,
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    sizes = prior_sizes(min_sizes, max_sizes, aspect_ratios, flip=flip, squares_first=min_max_aspect_ratios_order)
    step = (step_h, step_w) if step_h and step_w else (0, 0)
    boxes = prior_boxes(*_sides(Input, Image), sizes, step=step, offset=offset, clip=clip)
    return _with_variances(boxes, variances, Input)


def density_prior_box(
    input: Var,
    image: Var,
    densities: Any = None,
    fixed_sizes: Any = None,
    fixed_ratios: Any = None,
    variance: Sequence[float] = _VARIANCES,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    flatten_to_2d: bool = False,
    name: str | None = None,
) -> tuple[Var, Var]:
    """Like `prior_box`, but a size of density d comes d by d times in each cell, at each ratio."""
    attrs = {"densities": densities, "fixed_sizes": fixed_sizes, "fixed_ratios": fixed_ratios, "variances": variance}
    attrs |= {"clip": clip, "offset": offset, "flatten_to_2d": flatten_to_2d}
    return _priors("density_prior_box", input, image, steps, name, **attrs)


@lowers("density_prior_box", outputs="Boxes Variances", lod=None)
def _density_prior_box(
    Input: Tensor,
    Image: Tensor,
    *,
    densities: Sequence[int] = (),
    fixed_sizes: Sequence[float] = (),
    fixed_ratios: Sequence[float] = (),
    variances: Sequence[float] = _VARIANCES,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    flatten_to_2d: bool = False,
) -> tuple[Tensor, Tensor]:
    if len(densities) != len(fixed_sizes) or not all(
        min(x, default=0) > 0 for x in (densities, fixed_sizes, fixed_ratios)
    ):
        problem = f"got the sizes {list(fixed_sizes)}, densities {list(densities)} and ratios {list(fixed_ratios)}"
        raise ArgumentError(f"{problem}, but needs a density for each size, a ratio or more, and all above 0")
    grid, picture = _sides(Input, Image)
    even = [max(int(length), 1) / max(int(cells), 1) for length, cells in zip(picture, grid, strict=True)]
    step = (step_h, step_w) if step_h and step_w else (even[0], even[1])
    span, parts = int(sum(step) / 2), []  # PaddlePaddle spaces them by whole pixels
    for size, density in zip(fixed_sizes, densities, strict=True):
        shifts = [(place + 0.5) * (span // density) - span / 2 for place in range(density)]
        offsets = [(offset + down / step[0], offset + across / step[1]) for down in shifts for across in shifts]
        sizes = [(size / math.sqrt(ratio), size * math.sqrt(ratio)) for ratio in fixed_ratios]
        parts.append(prior_boxes(grid, picture, sizes, step=step, offset=offsets, clip=clip))
    boxes = ops.concatenate(parts, 2)
    boxes = ops.concatenate([ops.maximum(boxes[..., :2], 0), ops.minimum(boxes[..., 2:], 1)], -1)  # whatever `clip` is
    return _with_variances(ops.reshape(boxes, (boxes.size // 4, 4)) if flatten_to_2d else boxes, variances, Input)


def multi_box_head(
    inputs: Sequence[Var],
    image: Var,
    base_size: float,
    num_classes: int,
    aspect_ratios: Any,
    min_ratio: int | None = None,
    max_ratio: int | None = None,
    min_sizes: Any = None,
    max_sizes: Any = None,
    steps: Any = None,
    step_w: Any = None,
    step_h: Any = None,
    offset: float = 0.5,
    variance: Sequence[float] = _VARIANCES,
    flip: bool = True,
    clip: bool = False,
    kernel_size: Any = 1,
    pad: Any = 0,
    stride: Any = 1,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Var, Var, Var, Var]:
    """SSD's head: offsets of (pictures, priors, 4), scores of (pictures, priors, classes), the priors and variances.

    The sizes, ratios and steps have an item for each input. Without sizes, they rise from `min_ratio` to `max_ratio`
    per cent of `base_size`. With one input, as in 1.8, the first two are flat and the others are `prior_box`'s.

    It gives each input its `prior_box`, and two convolutions, for the offsets and the scores.
    """
    with blaming("multi_box_head"):
        if not isinstance(inputs, list | tuple) or not inputs:
            raise ArgumentError(f"got inputs={inputs!r}, but needs a list of feature maps")
        if min_sizes is None:
            min_sizes, max_sizes = _rising_sizes(len(inputs), base_size, min_ratio, max_ratio)
        step_w, step_h = (step_w, step_h) if steps is None else (steps, steps)
        given = {"min_sizes": min_sizes, "max_sizes": max_sizes, "aspect_ratios": aspect_ratios}
        lists = [_one_each(*item, len(inputs)) for item in (given | {"step_w": step_w, "step_h": step_h}).items()]
    offsets: list[Var] = []
    scores: list[Var] = []
    priors = []
    for x, least, most, ratios, across, down in zip(inputs, *lists, strict=True):
        settings = variance, flip, clip, [across or 0.0, down or 0.0], offset, None, min_max_aspect_ratios_order
        priors.append(prior_box(x, image, least, most, () if ratios is None else ratios, *settings))
        for outputs, each in (offsets, 4), (scores, num_classes):
            predicted = conv2d(x, priors[-1][0].shape[2] * each, kernel_size, stride, pad)
            outputs.append(flatten(transpose(predicted, [0, 2, 3, 1]), 1))
    if len(inputs) == 1:
        return offsets[0], scores[0], *priors[0]
    flat = [[flatten(x, 3) for x in pair] for pair in priors]
    boxes, variances = (concat(list(parts)) for parts in zip(*flat, strict=True))
    boxes.stop_gradient = variances.stop_gradient = True
    return reshape(concat(offsets, 1), [0, -1, 4]), reshape(concat(scores, 1), [0, -1, num_classes]), boxes, variances


def _rising_sizes(count: int, base: float, low: Any, high: Any) -> tuple[list[float], list[float]]:
    if count < 3 or low is None or high is None:
        raise ArgumentError("needs min_sizes and max_sizes, or for three or more inputs, min_ratio and max_ratio")
    low = whole_number(low, "min_ratio", 1)
    rise = (whole_number(high, "max_ratio", low + count - 2) - low) // (count - 2)
    shares = [(10, 20), *((low + place * rise, low + (place + 1) * rise) for place in range(count - 1))]
    return [base * least / 100 for least, _ in shares], [base * most / 100 for _, most in shares]


def _one_each(name: str, values: Any, count: int) -> Sequence[Any]:
    if values is None or (isinstance(values, list | tuple) and not values):
        return [None] * count
    if not isinstance(values, list | tuple) or len(values) < count or (len(values) > count and "sizes" not in name):
        raise ArgumentError(f"got {name}={values!r}, but needs a list with an item for each of {count} inputs")
    return values[:count]
