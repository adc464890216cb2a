"""The MemoryData layer, which reads a script's arrays."""

from collections.abc import Mapping

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.layer import Blobs, Layer, Resumable
from demitasse.caffe.registry import register_layer
from demitasse.core.spec import Array, Shape
from demitasse.core.wording import a_type


@register_layer("MemoryData", bottoms=0, tops=2)
class MemoryData(Layer, Resumable):
    """Gives the rows of the arrays from `Net.set_input_arrays`, as they are at the time of each forward."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.layer_param.memory_data_param
        if missing := [name for name in ("batch_size", "channels", "height", "width") if not getattr(options, name)]:
            raise DefinitionError(f"it needs {' and '.join(missing)} above 0 in its memory_data_param")
        self._batch_size: int = options.batch_size
        self._row_shape = options.channels, options.height, options.width
        self._arrays: tuple[Array, ...] = ()
        self._position = 0
        top[0].reshape(self._batch_size, *self._row_shape)
        top[1].reshape(self._batch_size)  # as in Caffe, it has four axes from the first forward on

    def reset(self, data: Array, labels: Array) -> None:
        """Start at the first row of these float32 arrays, which are not copied."""
        if isinstance(labels, np.ndarray) and labels.ndim == 1:
            labels = np.ascontiguousarray(labels).reshape(-1, 1, 1, 1)
        _check(data, "data", self._row_shape)
        _check(labels, "labels", (1, 1, 1))
        if len(data) != len(labels):
            raise UsageError(f"got {len(data)} rows of data and {len(labels)} labels, but needs as many of each")
        if not len(data) or len(data) % self._batch_size:
            raise UsageError(f"got {len(data)} rows, but needs a multiple of the batch size, {self._batch_size}")
        if self.layer_param.HasField("transform_param"):
            log.warning(f"Layer {self.layer_param.name}: transform_param has no effect on the arrays of MemoryData")
        self._arrays, self._position = (data, labels), 0

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if not self._arrays:
            raise UsageError("it has no arrays yet; call `net.set_input_arrays(data, labels)` first")
        rank, ranks = self._part
        end = self._position + self._batch_size * ranks
        rows = np.arange(self._position + rank, end, ranks) % len(self._arrays[0])
        for blob, array in zip(top, self._arrays, strict=True):
            blob._assign(np.asarray(array)[rows])
        self._position = end % len(self._arrays[0])

    def _progress(self) -> dict[str, Array]:
        return {"position": np.array([self._position], np.uint64)}

    def _resume(self, progress: Mapping[str, Array]) -> None:
        if self._arrays:
            self._position = int(progress["position"][0]) // self._batch_size * self._batch_size % len(self._arrays[0])


def _check(array: object, name: str, row_shape: Shape) -> None:
    if not isinstance(array, np.ndarray):
        raise UsageError(f"got the {name} as {a_type(array)}, but needs a NumPy array")
    if array.dtype != np.float32:
        raise UsageError(f"got the {name} as {array.dtype}, but needs float32; use `.astype(np.float32)`")
    if array.shape[1:] != row_shape:
        raise UsageError(f"got the {name} in the shape {array.shape}, but needs (N, {', '.join(map(str, row_shape))})")
    if not array.flags.c_contiguous:
        raise UsageError(f"the {name} array needs to be C contiguous; use `np.ascontiguousarray`")
