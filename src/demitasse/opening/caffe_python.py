"""A layer that works on blobs, as Python layers do, as a function of tensors."""

from collections.abc import Sequence

import numpy as np

from demitasse import ops
from demitasse.caffe.blob import Activation, Blob
from demitasse.caffe.node import Node, blaming
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.store import adopted
from demitasse.core.context import changed, context
from demitasse.core.spec import Array, Shape, Spec, float32
from demitasse.core.tensor import Tensor


class BlobLayer:
    def __init__(self, node: Node, top_shapes: Sequence[Shape]) -> None:
        self._node = node
        self._bottoms: list[Activation] = [Blob() for _ in node.bottoms]
        self._tops: list[Activation] = [Blob(*shape) for shape in top_shapes]
        self.__name__ = "the Python layer"  # as errors call it

    def __call__(self, bottoms: Sequence[Tensor], training: bool) -> list[Tensor]:
        layer = self._node.layer
        layer.phase = caffe_pb2.TRAIN if training else caffe_pb2.TEST
        with blaming(self._node.label):
            if context.recording or (context.trace and not context.trace.runnable):
                weights = [blob._data.variable for blob in layer.blobs]
                specs = self._top_specs([x.shape for x in bottoms])
                return ops.python_call(self._forward, [*bottoms, *weights], specs, self._backward)
            # Many size their tops only in `forward`, which no plan could know beforehand.
            if context.trace:
                context.trace.abandon("")
            return list(map(adopted, self._forward(*(x.numpy() for x in bottoms))))

    def _top_specs(self, shapes: Sequence[Shape]) -> list[Spec]:
        with changed(trace=None, recording=False):
            for blob, shape in zip(self._bottoms, shapes, strict=True):
                blob.reshape(*shape)
            self._node.layer.reshape(self._bottoms, self._tops)
        return [Spec(blob.shape, float32) for blob in self._tops]

    def _forward(self, *arrays: Array) -> list[Array]:
        for blob, array in zip(self._bottoms, arrays, strict=False):
            blob._assign(np.array(array))
        self._node.layer.reshape(self._bottoms, self._tops)
        self._node.layer.forward(self._bottoms, self._tops)
        return [np.array(blob.data) for blob in self._tops]

    def _backward(self, *arrays: Array) -> list[Array]:
        """It gets the tops' gradients first. The layer still holds what its `forward` saw."""
        layer = self._node.layer
        for blob, gradient in zip(self._tops, arrays, strict=False):
            blob.diff[...] = gradient
        for other in (*self._bottoms, *layer.blobs):
            other.diff[...] = 0
        layer.backward(
            self._tops, list(self._node.message.propagate_down) or [True] * len(self._bottoms), self._bottoms
        )
        return [np.array(other.diff) for other in (*self._bottoms, *layer.blobs)]
