"""Which operators treat each sample by itself, so that ranks can run them on their shares of a batch.

One that is missing here is still right: it gets the whole batch on every rank.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from demitasse.core.spec import Shape
from demitasse.paddle.fluid.graph.operators import Operator

Shapes = Mapping[str, Sequence[Shape]]  # of each slot's values
Condition = Callable[[Mapping[str, Any], Shape], bool]  # of the attributes, and the shape of the first input

_RULES: dict[str, tuple[list[str], Condition]] = {}
_BINARY = frozenset(
    "elementwise_add elementwise_div elementwise_floordiv elementwise_max elementwise_min elementwise_mod "  # noqa: SIM905
    "elementwise_mul elementwise_pow elementwise_sub equal greater_equal greater_than less_equal less_than "
    "logical_and logical_or logical_xor not_equal".split()
)
# These give an axis or a size at run time, where no rule can see it.
_HIDDEN = frozenset({"AxisTensor", "AxesTensor", "AxesTensorList", "ExpandTimes", "expand_times_tensor"})
_HIDDEN |= {"Shape", "ShapeTensor"}


def _enter(types: str, slots: str, condition: Condition = lambda attrs, shape: True) -> None:
    """`slots` are those that have the batch. All others must be the same on every rank, as weights are."""
    _RULES.update(dict.fromkeys(types.split(), (slots.split(), condition)))


def _spares_rows(attribute: str, default: Any, added: int = 0) -> Condition:
    """The axes that the attribute names do not include the first."""

    def holds(attrs: Mapping[str, Any], shape: Shape) -> bool:
        given = attrs.get(attribute, default)
        axes = given if isinstance(given, list | tuple) else [given]
        count = len(shape) + added  # unsqueeze's later axes may count from further back
        return bool(axes) and not attrs.get("reduce_all") and all(axis > -count and axis % count for axis in axes)

    return holds


def _reshapes_rows(attrs: Mapping[str, Any], shape: Shape) -> bool:
    first, *rest = attrs.get("shape") or [1]
    row = math.prod(size or shape[axis] for axis, size in enumerate(rest, 1) if size or axis < len(shape))
    return bool(first == 0 or (first == -1 and row > 0 and math.prod(shape[1:]) % row == 0))


def _keeps_batch_axis(attrs: Mapping[str, Any], shape: Shape) -> bool:
    return not (attrs.get("input_dim_idx") or attrs.get("output_dim_idx"))


_enter(
    "abs acos asin atan brelu ceil clip cos elu erf exp floor gelu hard_sigmoid hard_swish leaky_relu log logsigmoid "
    "pow prelu reciprocal relu relu6 round rsqrt sigmoid sign sin softplus softsign sqrt square swish tanh tanh_shrink "
    "assign cast dropout fill_any_like fill_zeros_like label_smooth logical_not one_hot one_hot_v2 scale sum "
    "affine_channel batch_norm group_norm instance_norm lrn max_pool2d_with_index pad2d pool2d "
    "bilinear_interp nearest_interp trilinear_interp im2sequence "
    "sequence_concat sequence_conv sequence_erase sequence_pool sequence_reshape sequence_reverse sequence_softmax",
    "X",
)
_enter("conv2d conv2d_transpose conv3d depthwise_conv2d depthwise_conv2d_transpose", "Input")
_enter("lookup_table lookup_table_v2", "Ids")
_enter("cross_entropy cross_entropy2", "X Label")
_enter("cos_sim huber_loss sequence_expand sequence_expand_as", "X Y")
_enter("smooth_l1_loss", "X Y InsideWeight OutsideWeight")
_enter("log_loss", "Predicted Labels")
_enter("margin_rank_loss", "X1 X2 Label")
_enter("lstm gru gru_unit", "Input H0 C0 HiddenPrev")
_enter("lstm_unit", "X C_prev")
_enter("linear_chain_crf crf_decoding", "Emission Label Length")
_enter("sequence_unpad", "X Length")
_enter("sequence_pad", "X", lambda attrs, shape: attrs.get("padded_length", -1) > 0)
_enter("sequence_mask", "X", lambda attrs, shape: attrs.get("maxlen", -1) > 0)
_enter("sigmoid_cross_entropy_with_logits", "X Label", lambda attrs, shape: not attrs.get("normalize"))
_enter("softmax_with_cross_entropy", "Logits Label", _spares_rows("axis", -1))
_enter("softmax argsort arg_max arg_min cumsum top_k", "X", _spares_rows("axis", -1))
_enter("concat split unstack reverse", "X", _spares_rows("axis", 0))
_enter("norm flatten flatten2", "X", _spares_rows("axis", 1))
_enter("stack", "X", _spares_rows("axis", 0, added=1))
_enter("squeeze squeeze2", "X", _spares_rows("axes", ()))
_enter("unsqueeze unsqueeze2", "X", _spares_rows("axes", (), added=1))
_enter("slice strided_slice", "Input", _spares_rows("axes", ()))
_enter("reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_all reduce_any", "X", _spares_rows("dim", 0))
_enter("layer_norm", "X", _spares_rows("begin_norm_axis", 1))
_enter("mul", "X", _spares_rows("x_num_col_dims", 1))
_enter("transpose transpose2", "X", lambda attrs, shape: list(attrs.get("axis", ()))[:1] == [0])
_enter("expand", "X", lambda attrs, shape: list(attrs.get("expand_times", ()))[:1] == [1])
_enter("pad", "X", lambda attrs, shape: not any(attrs.get("paddings", ())[:2]))
_enter("reshape reshape2", "X", _reshapes_rows)
_enter("fill_constant_batch_size_like", "Input", _keeps_batch_axis)
_enter("gaussian_random_batch_size_like uniform_random_batch_size_like", "Input", _keeps_batch_axis)


def is_row_wise(op: Operator, shapes: Shapes, shared: Mapping[str, Sequence[bool]]) -> bool:
    """`shared` says which inputs are a share of the batch. The answer never depends on the size of a share."""
    if op.type in _BINARY or op.type == "matmul":
        (x,), (y,), is_shared = shapes["X"], shapes["Y"], (shared["X"][0], shared["Y"][0])
        return (_multiplies_rows if op.type == "matmul" else _pairs_rows)(op.attrs, x, y, is_shared)
    if op.type not in _RULES or not _HIDDEN.isdisjoint(shapes):
        return False
    slots, condition = _RULES[op.type]
    if any(is_shared != (slot in slots) for slot, each in shared.items() for is_shared in each):
        return False
    return condition(op.attrs, shapes[slots[0]][0])


def _pairs_rows(attrs: Mapping[str, Any], x: Shape, y: Shape, shared: tuple[bool, bool]) -> bool:
    """A share must lie along the result's first axis, and anything else must be broadcast along it."""
    for shape, is_shared in zip((x, y), shared, strict=True):
        spans_rows = len(shape) == max(len(x), len(y)) or attrs.get("axis", -1) == 0
        if is_shared != spans_rows and (is_shared or shape[:1] != (1,)):
            return False
    return True


def _multiplies_rows(attrs: Mapping[str, Any], x: Shape, y: Shape, shared: tuple[bool, bool]) -> bool:
    if shared == (True, False):
        return len(y) == 2 and (len(x) > 2 or (len(x) == 2 and not attrs.get("transpose_X")))
    return all(shared) and len(x) == len(y) > 2
