"""A layer makes its tops from its bottoms. It works on blobs, as Python layers do, or is a function of tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.caffe import fillers
from demitasse.caffe.blob import Activation, BlobVec, Weight
from demitasse.caffe.files.blobs import from_message
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.settings import next_seed
from demitasse.core.context import changed, context, record
from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.infer import infer
from demitasse.core.limits import require_room
from demitasse.core.operand import Operand
from demitasse.core.spec import UNKNOWN, Array, Shape, as_shape, float32
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.variable import Variable
from demitasse.core.wording import with_article
from demitasse.ops.checks import Caution, WarnWhere

Blobs = Sequence[Activation]
STATE = "state "  # begins the names of what a recurrent layer carries


class Layer:
    """The base of Python layers, which override the four methods. `param_str` and `phase` are set before `setup`."""

    param_str = ""
    _part = 0, 1  # in a solver's training net: the rank, and the number of ranks

    def __init__(self, layer_param: Any) -> None:
        self.layer_param, self.phase = layer_param, layer_param.phase
        self.blobs = BlobVec(Weight(from_message(blob).data) for blob in layer_param.blobs)
        self.type: str = layer_param.type
        layer_param.ClearField("blobs")

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Check the bottoms and make the parameters, once."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Give the tops their shapes. This runs after `setup`, and before each `forward`."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """Write the tops' data."""
        raise NotImplementedError(f"the layer class {type(self).__name__} has no method `forward`")

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Write the diffs of the bottoms that `propagate_down` marks, and add to those of the parameters."""
        if top and (bottom or self.blobs):
            raise NotImplementedError(f"the layer class {type(self).__name__} has no method `backward`")


class Resumable:
    """A layer with state beyond its parameters, which a solver's snapshot keeps."""

    def _progress(self) -> dict[str, Array]:
        raise NotImplementedError

    def _resume(self, progress: Mapping[str, Array]) -> None:
        """Take some of what `_progress` gave, in the same shapes and types."""
        raise NotImplementedError

    def _own_stream(self) -> ops.RandomStream | None:
        """The random numbers that each rank should have others of."""
        return None


class FunctionLayer(Layer, Resumable):
    """What a registered function gets as its first argument: the layer's settings, weights and state."""

    def __init__(self, layer_param: Any, function: Callable[..., Any], top_count: int) -> None:
        super().__init__(layer_param)
        self.training: bool = self.phase == caffe_pb2.TRAIN
        self.top_count = top_count
        self._function = function
        self._random: ops.RandomStream | None = None
        self._statistics: set[int] = set()  # the indices of the blobs that the layer assigns
        self._frozen: set[int] = set()  # and of those that get no gradient
        self._unfilled: set[int] = set()  # and of the weights that the net gives no filler
        self._cautions: dict[str, Caution] = {}
        self._states: dict[tuple[int, Shape], Variable] = {}
        self._blobs_taken = self._states_taken = 0  # in the present call
        self._sizes_follow_data = False

    @property
    def random(self) -> ops.RandomStream:
        """The layer's own random numbers, for `ops.dropout` and its like."""
        if self._random is None:
            with changed(trace=None):
                self._random = ops.RandomStream(next_seed())
        return self._random

    def weight(self, shape: Sequence[int], filler: Any = 0.0) -> Tensor:
        """Return the layer's next parameter, which the first call makes.

        `filler` is a number, a filler's type such as "xavier", or a FillerParameter.
        """
        frozen = self._blobs_taken in self._frozen
        if self._blobs_taken == len(self.blobs) == 0 and len(shape) > 1 and filler == caffe_pb2.FillerParameter():
            self._unfilled.add(0)
        blob = self._next_blob(shape, filler)
        value = blob._data.variable.value
        value = value if value.shape == blob.shape else value.reshape(blob.shape)
        return ops.stop_gradient(value) if frozen and context.recording else value

    def statistic(self, shape: Sequence[int], start: float = 0.0) -> Variable:
        """Return the next parameter as a Variable, for the layer to assign. The solver leaves it alone."""
        self._statistics.add(self._blobs_taken)
        return self._next_blob(shape, start)._data.variable

    def state(self, shape: Sequence[int]) -> Variable:
        """Return the next Variable that lasts from one forward to the next, but is not saved. It starts as zeros."""
        key = self._states_taken, as_shape(shape)
        self._states_taken += 1
        if key not in self._states:
            with changed(trace=None):
                self._states[key] = Variable(np.zeros(key[1], float32), trainable=False)
        return self._states[key]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        specs = infer(lambda *bottoms: self._compute(bottoms), *(blob.shape for blob in bottom))
        for blob, spec in zip(top, specs, strict=True):
            shape = spec.shape
            if any(size is UNKNOWN for size in shape):  # until a forward tells, take the first bottom's sizes
                self._sizes_follow_data = True
                shape = tuple(bottom[0]._legacy_size(axis) if n is UNKNOWN else n for axis, n in enumerate(shape))
            blob.reshape(*shape)

    def _compute(self, bottoms: Sequence[Tensor]) -> list[Tensor]:
        self._blobs_taken = self._states_taken = 0
        result = self._function(self, *bottoms)
        tops = list(result) if isinstance(result, tuple | list) else [] if result is None else [result]
        if strays := [type(top).__name__ for top in tops if not isinstance(top, Operand)]:
            raise DTypeError(f"its function returned {with_article(strays[0])}, but needs to return tensors")
        if len(tops) != self.top_count:
            raise ShapeError(f"it has {self.top_count} tops in the net, but makes {len(tops)}")
        if self._blobs_taken != len(self.blobs):
            raise ShapeError(f"it has {len(self.blobs)} parameter blobs, but its settings need {self._blobs_taken}")
        return [tensor(top, float32) for top in tops]

    def _next_blob(self, sizes: Sequence[int], filler: Any) -> Weight:
        shape, index = as_shape(sizes), self._blobs_taken
        self._blobs_taken += 1
        if index == len(self.blobs):
            with changed(trace=None, recording=False):
                self.blobs.append(Weight(_filled(shape, filler)))
        blob = self.blobs[index]
        if blob.shape != shape:
            if blob.shape != (1,) * (4 - len(shape)) + shape:
                raise ShapeError(f"its bottoms need parameter {index} in the shape {shape}, but it has {blob.shape}")
            with changed(trace=None):  # an old file's blob, which had four axes whatever it held
                self.blobs[index] = blob = Weight(blob.data.reshape(shape))
        return blob

    def _warn_where(self, suspect: Tensor, values: Tensor, text: str) -> None:
        """Warn, once, at the first of the values that is suspect. The text may hold `{value}`."""
        with record(False):
            WarnWhere(self._cautions.setdefault(text, Caution(text))).apply(ops.cast(suspect, float32), values)

    def _unsaved(self) -> dict[str, Variable]:
        states = {f"{STATE}{number} {list(shape)}": state for (number, shape), state in self._states.items()}
        return states if self._random is None else {**states, "random": self._random}

    def _progress(self) -> dict[str, Array]:
        return {name: np.asarray(variable) for name, variable in self._unsaved().items()}

    def _resume(self, progress: Mapping[str, Array]) -> None:
        for name, values in progress.items():
            self._unsaved()[name].assign(values)

    def _own_stream(self) -> ops.RandomStream | None:
        return self._random

    def _assigned(self) -> list[Variable]:
        """The Variables that a forward may change."""
        statistics = [self.blobs[index]._data.variable for index in sorted(self._statistics)]
        return [*statistics, *self._unsaved().values()]


def _filled(shape: Shape, filler: Any) -> Array:
    require_room(4 * math.prod(shape), f"a parameter of the shape {shape}")
    if isinstance(filler, int | float):
        return np.full(shape, filler, float32)
    if isinstance(filler, str):
        filler = caffe_pb2.FillerParameter(type=filler)
    if not hasattr(filler, "variance_norm"):
        raise DTypeError(f"got the filler {filler!r}, but needs a number, a type such as 'xavier' or a FillerParameter")
    return fillers.filled(shape, filler, next_seed())
