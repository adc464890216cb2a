"""What the sum of a loss over its places is divided by."""

from typing import Any

from demitasse import ops
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.spec import float32
from demitasse.core.tensor import Tensor


def divisor(loss_param: Any, default: int, *, outer: int, inner: int, valid: Tensor | None) -> Tensor | int:
    """The divisor that a LossParameter asks for, and never less than 1.

    `default` is the NormalizationMode to use if it names none. `outer` and `inner` count the places before and after
    the class axis. `valid` marks or counts the places that are not ignored, and is None if none can be.
    """
    modes, mode = caffe_pb2.LossParameter, default
    if loss_param.HasField("normalization"):
        mode = loss_param.normalization
    elif loss_param.HasField("normalize"):
        mode = modes.VALID if loss_param.normalize else modes.BATCH_SIZE
    if mode == modes.VALID and valid is not None:
        return ops.maximum(ops.cast(valid, float32).sum(), 1)
    return 1 if mode == modes.NONE else max(outer if mode == modes.BATCH_SIZE else outer * inner, 1)
