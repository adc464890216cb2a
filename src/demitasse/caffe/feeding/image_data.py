"""The ImageData layer, which reads the picture files of a list."""

import itertools
from collections.abc import Generator, Iterator
from typing import Any

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.feeding.datums import Sample
from demitasse.caffe.feeding.picture_lists import Entry, read_list
from demitasse.caffe.feeding.prefetching import (
    FOR_ORDER,
    Batches,
    Place,
    PrefetchingLayer,
    first_sample,
    source_options,
    warn_of_unused,
)
from demitasse.caffe.feeding.transformation import MOVED_FIELDS, Transformation
from demitasse.caffe.layer import Blobs
from demitasse.caffe.registry import register_layer
from demitasse.core.spec import Shape
from demitasse.data import bgr_pictures, resizing


@register_layer("ImageData", bottoms=0, tops=2)
class ImageData(PrefetchingLayer):
    """Gives the listed pictures, as BGR or grey, and their labels. With `shuffle`, each pass has a new order."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = source_options(self.layer_param, "image_data_param")
        warn_of_unused(self.layer_param, "image_data_param", MOVED_FIELDS, "transform_param")
        if bool(options.new_height) != bool(options.new_width):
            raise DefinitionError(
                f"got new_height: {options.new_height} and new_width: {options.new_width}, but needs both or neither"
            )
        self._entries, self._prefix = read_list(options.source, options.root_folder)
        log.info(f"A total of {len(self._entries)} images.")
        self._transformation = Transformation(self.layer_param)
        self._start(top)

    def _open(self, place: Place) -> tuple[Batches, list[Shape]]:
        options = self.layer_param.image_data_param
        samples = _samples(options, self._entries, self._prefix, place)
        return self._transformation.batches(samples, options.batch_size, place)


def _samples(options: Any, entries: list[Entry], prefix: str, place: Place) -> Generator[Sample, None, None]:
    for index in place.own(_indices(options, len(entries), place)):
        name, label, line = entries[index]
        origin = f"the picture {prefix}{name} ({options.source}, line {line})"
        content = bgr_pictures.read_file(prefix + name, origin)
        picture = bgr_pictures.decode(content, 3 if options.is_color else 1, origin)
        if options.new_height:
            picture = resizing.resized_by_four_neighbours(picture, options.new_height, options.new_width)
        yield Sample(picture, label, origin)


def _indices(options: Any, count: int, place: Place) -> Iterator[int]:
    first_pass, start = divmod(first_sample(options, place), count)
    for number in itertools.count(first_pass):
        order = place.random(FOR_ORDER, number).permutation(count).tolist() if options.shuffle else range(count)
        yield from order[start:]
        start = 0
