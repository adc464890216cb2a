"""What text recognisers begin and end with: a picture as a sequence, and the best path as a text."""

from collections.abc import Sequence
from typing import Any

from demitasse import ops
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.spec import is_whole
from demitasse.core.tensor import Tensor
from demitasse.ops.ctc import collapse_padded_paths, collapse_paths
from demitasse.ops.patches import patches
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.paddle.fluid.catalog.ranking import topk
from demitasse.paddle.fluid.catalog.reshaping import squeeze
from demitasse.paddle.fluid.catalog.windows import shape_of, sizes
from demitasse.paddle.fluid.graph.lowering import Described, dense, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.running.lod_tensor import NoText

__all__ = ["ctc_greedy_decoder", "im2sequence"]


def im2sequence(
    input: Var,
    filter_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    input_image_size: Var = None,
    out_stride: Any = 1,
    name: str | None = None,
) -> Var:
    """A sequence for each picture, whose steps are what a window covers, line by line.

    `padding` is one number, (vertical, horizontal), or (top, left, bottom, right). In a batch of several,
    `input_image_size` gives each picture's own height and width, before a net shrank them by `out_stride`.
    """
    helper = LayerHelper("im2sequence", name=name)
    with helper._blamed():
        attrs = {"kernels": sizes(filter_size, 2, "filter_size"), "strides": sizes(stride, 2, "stride")}
        is_short = is_whole(padding) or (isinstance(padding, Sequence) and len(padding) == 2)
        attrs["paddings"] = sizes(padding, 2, "padding", 0) * 2 if is_short else sizes(padding, 4, "padding", 0)
        attrs["out_stride"] = sizes(out_stride, 2, "out_stride")
    return helper._apply("im2sequence", {"X": input, "Y": input_image_size}, **attrs)


def _steps(X: Var, kernels: Sequence[int], **_: Any) -> Described:
    channels, (height, width) = shape_of(X, 4)[1] if X._known else -1, sizes(kernels, 2, "kernels")
    return Described((-1, max(channels * height * width, -1)), X.dtype, 1)


@lowers("im2sequence", lod=None, describe=_steps)
def _im2sequence(
    X: Tensor,
    Y: Tensor | None = None,
    *,
    kernels: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0, 0, 0),
    out_stride: Sequence[int] = (1, 1),
) -> Ragged:
    if X.ndim != 4:
        raise ShapeError(f"got an input of shape {X.shape}, but needs 4 axes")
    top, left, bottom, right = sizes(paddings, 4, "paddings", 0)
    padding = [(top, bottom), (left, right)]
    covered = patches(X, kernels, stride=strides, padding=padding)
    count, channels, taps, rows, columns = covered.shape
    steps, width = ops.transpose(covered, (0, 3, 4, 1, 2)), channels * taps
    if Y is None or count <= 1:  # PaddlePaddle takes a lone picture to have no margin
        return Ragged(ops.reshape(steps, (count * rows * columns, width)), [offsets_of([rows * columns] * count)])
    if Y.shape != (count, 2):
        raise ShapeError(f"got sizes of shape {Y.shape}, but needs a height and a width for each of {count} pictures")
    parts = []
    for place, sides in enumerate(Y.numpy().tolist()):
        axes = zip(sides, sizes(out_stride, 2, "out_stride"), padding, kernels, strides, strict=True)
        down, across = ((-(-int(n) // shrunk) + sum(ends) - k) // s + 1 for n, shrunk, ends, k, s in axes)
        if not (0 <= down <= rows and 0 <= across <= columns):
            raise ShapeError(
                f"the size {sides} gives {down} by {across} windows, but the input has {rows} by {columns}"
            )
        parts.append(ops.reshape(steps[place, :down, :across], (down * across, width)))
    return Ragged(ops.concatenate(parts), [offsets_of(list(map(len, parts)))])


def ctc_greedy_decoder(
    input: Var, blank: int, input_length: Var = None, padding_value: int = 0, name: str | None = None
) -> Any:
    """The likeliest class of each step, without repeats and blanks, as sequences.

    With `input_length`, the input is (samples, steps, classes), and the results are padded texts and their lengths.
    """
    helper = LayerHelper("ctc_greedy_decoder", name=name)
    _, paths = topk(input, 1)
    if input_length is None:
        return helper._apply("ctc_align", {"Input": paths}, blank=blank, merge_repeated=True)
    inputs = {"Input": squeeze(paths, [2]), "InputLength": input_length}
    made = helper._apply_all("ctc_align", inputs, blank=blank, merge_repeated=True, padding_value=padding_value)
    return made["Output"][0], made["OutputLength"][0]


def _texts(Input: Var, InputLength: Var = None, **_: Any) -> tuple[Described, ...]:
    if InputLength is None:
        return (Described((-1, 1), Input.dtype, max(Input.lod_level, 1)),)
    return Input._described._replace(lod_level=0), Described((*(Input.shape[:1] or [-1]), 1), Input.dtype)


@lowers("ctc_align", outputs="Output OutputLength", lod=None, describe=_texts)
def _ctc_align(
    Input: Any,
    InputLength: Tensor | None = None,
    *,
    blank: int = 0,
    merge_repeated: bool = True,
    padding_value: int = 0,
) -> Any:
    if isinstance(Input, Ragged):
        texts = collapse_paths(Input, blank, merge=merge_repeated)
        return texts if len(texts.rows) else NoText(texts.rows, texts.offsets)
    if InputLength is None:
        raise DTypeError("got a tensor without a LoD, but needs sequences, or input_length for a padded batch")
    return collapse_padded_paths(dense(Input), InputLength, blank, merge=merge_repeated, filler=padding_value)
