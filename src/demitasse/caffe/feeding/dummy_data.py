"""The DummyData layer, whose tops come from fillers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.caffe import fillers
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import Blobs, Layer, Resumable
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.caffe.settings import next_seed
from demitasse.compiler.compiled import Compiled
from demitasse.core.spec import Array, Shape
from demitasse.core.tensor import Tensor
from demitasse.ops.random import Increment

_LEGACY_AXES = "num", "channels", "height", "width"


@register_layer("DummyData", bottoms=0, tops=(1, None))
class DummyData(Layer, Resumable):
    """Fills random tops at each forward, and constant ones only once, so that a script may write to those."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.layer_param.dummy_data_param
        self._fillers = _for_each_top(options.data_filler or [caffe_pb2.FillerParameter()], "data_filler", len(top))
        self._stream, self._draw = ops.RandomStream(next_seed()), Compiled(self._drawn)
        for blob, shape, filler in zip(top, _shapes(options, len(top)), self._fillers, strict=True):
            blob.reshape(*shape)
            values = fillers.filled(shape, filler, seed=0)  # which also finds a mistake in a random filler now
            if filler.type == "constant":
                blob._assign(values)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        drawn = self._draw(tuple(blob.shape for blob in top))
        for number, (blob, filler, values) in enumerate(zip(top, self._fillers, drawn, strict=True)):
            if values is not None:
                blob._data.write(values)
            elif filler.type != "constant":
                seed = np.random.default_rng([number, *np.asarray(self._stream).view(np.uint64)]).integers(2**63)
                blob._assign(fillers.filled(blob.shape, filler, int(seed)))

    def _progress(self) -> dict[str, Array]:
        return {"random": np.asarray(self._stream)}

    def _resume(self, progress: Mapping[str, Array]) -> None:
        self._stream.assign(progress["random"])

    def _own_stream(self) -> ops.RandomStream:
        return self._stream

    def _drawn(self, shapes: tuple[Shape, ...]) -> list[Tensor | None]:
        """The tops that the engine can fill, which it does many times faster than NumPy."""
        self._stream.assign(Increment()(self._stream.value))  # for NumPy's seeds, even if nothing is drawn here
        return [fillers.drawn(shape, filler, self._stream) for shape, filler in zip(shapes, self._fillers, strict=True)]


def _shapes(options: Any, tops: int) -> list[Shape]:
    if not any(getattr(options, axis) for axis in _LEGACY_AXES):
        return [tuple(shape.dim) for shape in _for_each_top(options.shape, "shape", tops)]
    if options.shape:
        raise DefinitionError("it has both shape and num, channels, height or width, but can use only one form")
    return list(zip(*(_for_each_top(getattr(options, axis), axis, tops) for axis in _LEGACY_AXES), strict=True))


def _for_each_top(values: Sequence[Any], name: str, tops: int) -> list[Any]:
    if len(values) not in (1, tops):
        raise DefinitionError(f"it has {name} {len(values)} times, but needs it once, or once for each top ({tops})")
    return list(values) * (tops // len(values))
