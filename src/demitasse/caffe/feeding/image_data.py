"""The ImageData layer, which reads the picture files of a list."""

from collections.abc import Generator
from typing import Any

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.feeding.datums import Sample
from demitasse.caffe.feeding.picture_lists import Entry, read_list
from demitasse.caffe.feeding.prefetching import PrefetchingLayer, source_options, warn_of_unused
from demitasse.caffe.feeding.transformation import MOVED_FIELDS, Transformation
from demitasse.caffe.layer import Blobs
from demitasse.caffe.registry import register_layer
from demitasse.caffe.settings import next_seed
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
        entries, prefix = read_list(options.source, options.root_folder)
        log.info(f"A total of {len(entries)} images.")
        random = np.random.default_rng(next_seed())
        skipped = int(random.integers(options.rand_skip)) if options.rand_skip else 0
        samples = _samples(options, entries, prefix, skipped % len(entries), random)
        self._start(*Transformation(self.layer_param, random).batches(samples, options.batch_size), top)


def _samples(
    options: Any, entries: list[Entry], prefix: str, start: int, random: np.random.Generator
) -> Generator[Sample, None, None]:
    while True:
        order = random.permutation(len(entries)).tolist() if options.shuffle else range(len(entries))
        for index in order[start:]:
            name, label, line = entries[index]
            origin = f"the picture {prefix}{name} ({options.source}, line {line})"
            content = bgr_pictures.read_file(prefix + name, origin)
            picture = bgr_pictures.decode(content, 3 if options.is_color else 1, origin)
            if options.new_height:
                picture = resizing.resized_by_four_neighbours(picture, options.new_height, options.new_width)
            yield Sample(picture, label, origin)
        start = 0
