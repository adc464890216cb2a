"""What the layers that read files have in common."""

from collections.abc import Generator, Sequence
from typing import Any

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import Blobs, Layer
from demitasse.core.spec import Array, Shape
from demitasse.data.background import ReadAhead

# Each batch is an array for each top. None in between marks a point at which the thread may be stopped.
Batches = Generator[Sequence[Array] | None, None, None]


class PrefetchingLayer(Layer):
    """A layer whose batches are made in a thread, which ends when the layer is dropped."""

    def _start(self, batches: Batches, shapes: Sequence[Shape], top: Blobs) -> None:
        """`batches` must not refer to the layer, which its thread would then keep alive."""
        self._batches = ReadAhead(batches, depth=max(self.layer_param.data_param.prefetch, 1))
        for blob, shape in zip(top, shapes, strict=False):
            blob.reshape(*shape)
        log.info(f"output data size: {','.join(map(str, shapes[0]))}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob, values in zip(top, self._batches.take(), strict=False):  # the labels may have no top
            blob._assign(values)


def source_options(layer_param: Any, block: str) -> Any:
    """Return a layer's block of options, having checked that it names a source and a batch size."""
    options = getattr(layer_param, block)
    if not options.source:
        raise DefinitionError(f"it needs a source in its {block}")
    if not options.batch_size:
        raise DefinitionError(f"it needs a batch_size above 0 in its {block}")
    return options


def warn_of_unused(layer_param: Any, block: str, fields: Sequence[str], better_block: str) -> None:
    """Caffe accepts some settings in two blocks, but reads them from only one."""
    options, used = getattr(layer_param, block), getattr(layer_param, better_block)
    for name in fields:
        if options.HasField(name) and getattr(options, name) != getattr(used, name):
            log.warning(f"Layer {layer_param.name}: {name} has no effect in {block}; it belongs in {better_block}")
