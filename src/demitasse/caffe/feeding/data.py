"""The Data layer, which reads an LMDB or a LevelDB."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.feeding import databases, datums
from demitasse.caffe.feeding.prefetching import (
    Batches,
    Place,
    PrefetchingLayer,
    first_sample,
    source_options,
    warn_of_unused,
)
from demitasse.caffe.feeding.transformation import MOVED_FIELDS, Transformation
from demitasse.caffe.layer import Blobs
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import register_layer
from demitasse.core.spec import Shape


@register_layer("Data", bottoms=0, tops=(1, 2))
class Data(PrefetchingLayer):
    """Gives the records of a database and their labels in key order, starting again after the last."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options, transform = source_options(self.layer_param, "data_param"), self.layer_param.transform_param
        warn_of_unused(self.layer_param, "data_param", MOVED_FIELDS, "transform_param")
        if options.force_encoded_color and not transform.force_color:
            log.warning(f"Layer {self.layer_param.name}: force_encoded_color has no effect; use force_color")
        if transform.force_color and transform.force_gray:
            raise DefinitionError("its transform_param has both force_color and force_gray, but can use only one")
        self._channels = 3 if transform.force_color else 1 if transform.force_gray else None
        self._transformation = Transformation(self.layer_param)
        self._start(top)
        if self._channels not in (None, top[0].shape[1]):
            log.warning(f"Layer {self.layer_param.name}: force_color and force_gray change only encoded records")

    def _open(self, place: Place) -> tuple[Batches, list[Shape]]:
        options = self.layer_param.data_param
        samples = _samples(options, place, self._channels)
        return self._transformation.batches(samples, options.batch_size, place)


def _samples(options: Any, place: Place, channels: int | None) -> Generator[datums.Sample, None, None]:
    backend = "lmdb" if options.backend == caffe_pb2.DataParameter.LMDB else "leveldb"
    skipped = first_sample(options, place)
    records = databases.read_records(options.source, backend, start=skipped, endless=True, setting=_backend_field)
    with closing(records):
        yield from datums.samples(place.own(records), options.source, channels)


def _backend_field(backend: str) -> str:
    return f"data_param {{ backend: {backend.upper()} }}"
