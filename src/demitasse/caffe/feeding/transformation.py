"""`transform_param`: pictures become a batch by (pixel - mean) * scale, a crop and a mirror."""

import itertools
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.feeding.datums import Sample
from demitasse.caffe.feeding.prefetching import FOR_BATCH, Batches, Place
from demitasse.caffe.files.blobs import read_blob
from demitasse.caffe.files.opening import WrongFileError
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.spec import Array, Shape
from demitasse.data import cropped_batches

# These once stood in the block of each data layer, which still accepts them.
MOVED_FIELDS = "scale", "mean_file", "crop_size", "mirror"


def read_mean(options: Any) -> Array | None:
    """Return the mean image as C, H, W, or the mean values as C, 1, 1."""
    if not options.HasField("mean_file"):
        return np.array(options.mean_value, np.float32).reshape(-1, 1, 1) if options.mean_value else None
    if options.mean_value:
        raise DefinitionError("its transform_param has both mean_file and mean_value, but can use only one")
    log.info(f"Loading mean file from: {options.mean_file}")
    mean = read_blob(options.mean_file).data
    if mean.ndim > 4 or not mean.size:
        raise WrongFileError(f"the mean {options.mean_file} has the shape {mean.shape}, but needs (1, C, H, W)")
    if mean.ndim == 3 and mean.shape[2] > 1:  # C, H, W, as array_to_blobproto writes it; Caffe refuses that
        return mean
    return np.asarray(mean.reshape(mean.shape + (1,) * (4 - mean.ndim))[0])


class Transformation:
    """Makes the batches of one layer, from any place on."""

    def __init__(self, layer_param: Any) -> None:
        self._options = layer_param.transform_param
        self._training = layer_param.phase == caffe_pb2.TRAIN
        self._mean = read_mean(self._options)

    def batches(self, samples: Generator[Sample, None, None], size: int, place: Place) -> tuple[Batches, list[Shape]]:
        """Return batches of endless samples, and the shapes of the first, for which one sample is read now."""
        first = next(samples)
        try:
            return self._batches(first, samples, size, place), [(size, *self._cropped_shape(first)), (size,)]
        except BaseException:
            samples.close()
            raise

    def _batches(self, first: Sample, rest: Generator[Sample, None, None], size: int, place: Place) -> Batches:
        with closing(rest):
            batch = []
            for taken, sample in enumerate(itertools.chain([first], rest), 1):
                batch.append(sample)
                if len(batch) < size:
                    yield None
                else:
                    labels = np.array([sample.label for sample in batch], np.float32)
                    random = place.random(FOR_BATCH, place.samples + taken * place.ranks - 1)
                    yield self._transformed(batch, random, place), labels
                    batch = []

    def _transformed(self, batch: Sequence[Sample], random: np.random.Generator, place: Place) -> Array:
        """The choices are drawn for the batch of all ranks, so they are those that one process would make."""
        pictures, options = [sample.picture for sample in batch], self._options
        self._check(batch)
        whole = [picture for picture in pictures for _ in range(place.ranks)]
        crops = cropped_batches.crops(whole, options.crop_size, random if self._training else None)
        mirrored = list(place.own(random.integers(2, size=len(whole)).tolist())) if options.mirror else None
        return cropped_batches.batch_of(pictures, crops and list(place.own(crops)), mirrored, self._mean, options.scale)

    def _cropped_shape(self, sample: Sample) -> Shape:
        channels, height, width = sample.picture.shape
        crop = self._options.crop_size
        if crop > min(height, width):
            raise WrongFileError(f"{sample.origin} is {height} high and {width} wide, too small for crop_size: {crop}")
        return channels, crop or height, crop or width

    def _check(self, batch: Sequence[Sample]) -> None:
        first, shape = batch[0], self._cropped_shape(batch[0])
        for sample in {sample.picture.shape: sample for sample in reversed(batch)}.values():  # the first of each shape
            if self._cropped_shape(sample) != shape:
                same_channels = len(sample.picture) == len(first.picture)
                cure = "resize them, or set crop_size or batch_size: 1" if same_channels else "see force_color"
                raise WrongFileError(
                    f"{sample.origin} has the shape {sample.picture.shape}, but {first.origin}, in the same batch, "
                    f"has {first.picture.shape}; {cure}"
                )
            self._check_mean(sample)

    def _check_mean(self, sample: Sample) -> None:
        if self._mean is None:
            return
        shape = sample.picture.shape
        if self._options.mean_value:
            if len(self._mean) not in (1, shape[0]):
                raise DefinitionError(
                    f"got {len(self._mean)} mean_values, but needs 1 or one for each channel, "
                    f"and {sample.origin} has {shape[0]}"
                )
        elif self._mean.shape != shape:
            raise WrongFileError(
                f"the mean {self._options.mean_file} has the shape {self._mean.shape}, but needs that of the pictures "
                f"before they are cropped, and {sample.origin} has {shape}; mean_value suits any size"
            )
