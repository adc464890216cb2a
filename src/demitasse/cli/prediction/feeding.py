"""From a file to a model's inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from demitasse import data
from demitasse.cli.prediction import arrays
from demitasse.cli.prediction.endings import Units, decodes_in_pixels
from demitasse.cli.prediction.files import File
from demitasse.cli.prediction.preparing import Preparation, Row, Window, describe_resize, describe_values
from demitasse.cli.prediction.settings import DEFAULT, Setting, Size, Stated
from demitasse.cli.terminal import tell
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.spec import UNKNOWN, Array, Spec, is_known
from demitasse.data.decoding import decode
from demitasse.opening.model import OpenedModel
from demitasse.runs.preprocessing import Preprocessing


@dataclass(frozen=True)
class Feed:
    file: File
    inputs: dict[str, Array]
    size: Size | None = None  # of the pictures in `inputs`
    window: Window | None = None  # only a picture file has one
    whole: Size | None = None

    @property
    def count(self) -> int:
        return len(np.atleast_1d(next(iter(self.inputs.values()))))

    def in_picture(self, corners: Array, units: Units) -> tuple[float, ...]:
        """A box's left, top, right and bottom in the picture's pixels, or for an array in the input's."""
        height, width = self.size or (1, 1)
        window = self.window or Window(0, 0, width, height)
        extent = {"shares": (1, 1), "input": (width, height), "picture": window[2:]}[units]
        points = corners.reshape(2, 2) / extent * np.array(window[2:]) + window[:2]
        return tuple((points.clip(0, self.whole[::-1]) if self.whole else points).ravel().tolist())


class Feeder:
    """It tells how pictures are prepared when it meets the first, and likewise for arrays."""

    def __init__(self, model: OpenedModel, flags: Stated, training_net: Path | None) -> None:
        if model.format == "run" and (flags or training_net):
            raise ArgumentError("a run prepares pictures as its tests did, and takes no options for that")
        self._model, self._flags, self._training_net = model, flags, training_net
        sizes = {name: spec for name, spec in model.inputs.items() if self._is_size(name, spec)}
        self._sizes, self._others = sizes, [name for name in model.inputs if name not in sizes]

    def check(self, files: list[File]) -> None:
        """Say what will be done, or raise now what would be wrong with every picture."""
        kinds = {arrays.is_array_file(file.path) for file in files}
        if False in kinds:
            rows = list(self._run_rows() if self._model.format == "run" else self._preparation.rows())
            rows += [(name, "the picture's size", "an input of the net") for name in self._sizes]
            _tell_settings(rows)
        if True in kinds:
            unused = "; the preprocessing options are for pictures" * bool(self._flags or self._training_net)
            tell("preprocessing", f"none for arrays, which go into the net as they are{unused}")

    def __call__(self, file: File) -> Feed:
        if arrays.is_array_file(file.path):
            feed = self._from_arrays(file)
        else:
            feed = self._from_run_picture(file) if self._model.format == "run" else self._from_picture(file)
        sizes = {name: self._size_input(feed, spec) for name, spec in self._sizes.items() if name not in feed.inputs}
        return replace(feed, inputs=feed.inputs | sizes)

    # Pictures

    def _from_picture(self, file: File) -> Feed:
        picture = decode(file.path, self._preparation.channels)
        values, window = self._preparation(picture, file.path)
        (name,) = self._others
        batch = values.reshape(1, -1) if self._model.inputs[name].ndim == 2 else values[None]
        return Feed(file, {name: batch}, Size(*values.shape[1:]), window, Size(*picture.shape[1:]))

    @cached_property
    def _preparation(self) -> Preparation:
        if len(self._others) != 1:
            raise ArgumentError(f"the net has the inputs {self._others}, so it needs a .npz file with those names")
        stated = self._flags.over(self._from_training_net())
        if self._flags.size and self._flags.size.value is None:
            stated = replace(stated, resize=self._flags.resize)  # training's resizing only served its crop
        channels, size = self._declared(self._others[0], stated.size)
        usual_order = "RGB" if self._model.format == "fluid" else "BGR"
        preparation = Preparation.settled(replace(stated, size=self._flags.size or size), channels, usual_order)
        if self._model.inputs[self._others[0]].ndim == 2 and preparation.size.value is None:
            raise ArgumentError("the net takes a fixed number of values, so it needs pictures of one size")
        return preparation

    def _from_training_net(self) -> Stated:
        if self._training_net is None and self._model.format != "caffe":
            return Stated()
        from demitasse.cli.prediction.training_nets import stated_in

        stated = stated_in(self._training_net or self._model._source.path, needs_mean=not self._flags.mean)
        if self._training_net and not stated:
            raise DataError(f"{self._training_net} has no data layer with a transform_param")
        return stated

    def _declared(self, name: str, stated: Setting[Size | None] | None) -> tuple[int, Setting[Size | None] | None]:
        """The channels and the size of the net's pictures. The training net's size counts if it declares none."""
        shape, dtype = self._model.inputs[name]
        if dtype.kind == "f" and len(shape) == 4 and shape[1] in (1, 3):
            return shape[1], Setting(Size(*shape[2:]), f"the input {name}") if is_known(shape[2:]) else stated
        if dtype.kind == "f" and len(shape) == 2 and shape[1] is not UNKNOWN:
            for channels in 1, 3:
                side = math.isqrt(shape[1] // channels)
                size = stated or Setting(Size(side, side), f"a guess from the {shape[1]} values of the input {name}")
                if size.value and channels * math.prod(size.value) == shape[1]:
                    return channels, size
        cure = "give a --size with as many values, or a .npy file" if len(shape) == 2 else "give a .npy file"
        raise ArgumentError(f"the input {name} is {dtype} of the shape {shape}, which is no known picture; {cure}")

    # Pictures for a run, which go through the very pipeline that tested it

    @cached_property
    def _run(self) -> Preprocessing:
        preprocessing: Preprocessing = self._model._origin.read().preprocessing
        return preprocessing

    def _from_run_picture(self, file: File) -> Feed:
        [(values,)] = self._run(data.pictures(file.path, channels=self._run.channels))
        return Feed(file, {self._others[0]: values[None]}, Size(self._run.size, self._run.size))

    def _run_rows(self) -> Iterator[Row]:
        run = self._run
        settings = {
            "size": str(Size(run.size, run.size)),
            "resize": describe_resize(run.short_side, cropped=True),
            "order": "RGB" if run.channels == 3 else "grey",
            "range": "0 to 1",
            "mean": describe_values(run.mean),
            "std": describe_values(run.std),
        }
        return ((name, value, str(self._model._origin.description)) for name, value in settings.items())

    # Arrays

    def _from_arrays(self, file: File) -> Feed:
        given, specs = arrays.read_arrays(file.path), self._model.inputs
        if len(given) == len(self._others) == 1:
            given = dict(zip(self._others, given.values(), strict=True))
        if not set(self._others) <= given.keys() <= specs.keys():
            found = "one array" if "" in given else str(list(given))
            raise DataError(f"{file.path} holds {found}, but the net needs a .npz file with {self._others}")
        inputs = {name: _batch(given[name], name, spec, file.path) for name, spec in specs.items() if name in given}
        size = next((Size(*array.shape[2:]) for array in inputs.values() if array.ndim == 4), None)
        return Feed(file, inputs, size)

    # Inputs that only describe the picture

    def _is_size(self, name: str, spec: Spec) -> bool:
        if spec.ndim != 2 or len(self._model.inputs) == 1:
            return False
        return (name == "im_info" and spec.shape[1] == 3) or (spec.shape[1] == 2 and decodes_in_pixels(self._model))

    def _size_input(self, feed: Feed, spec: Spec) -> Array:
        """YOLO takes the picture's height and width. Faster R-CNN takes the input's, and the factor between them."""
        height, width = feed.size or (1, 1)
        window = feed.window or Window(0, 0, width, height)
        row = [height, width, height / window.height] if spec.shape[1] == 3 else np.rint([window.height, window.width])
        return np.array([row] * feed.count, spec.dtype)


def _batch(array: Array, name: str, spec: Spec, path: str) -> Array:
    """One sample gets its batch axis. Other sizes than the declared ones are the net's to refuse."""
    if spec.dtype.kind != "f" and array.dtype.kind == "f":
        raise DataError(f"{path} holds {array.dtype}, but the input {name} needs whole numbers")
    batch = array[None] if array.ndim == spec.ndim - 1 else array
    if batch.ndim != spec.ndim or (spec.ndim == 4 and spec.shape[1] not in (UNKNOWN, batch.shape[1])):
        cure = "; put the channels before the rows" * (spec.ndim == 4 and array.shape[-1:] == spec.shape[1:2])
        raise DataError(f"{path} has the shape {array.shape}, but the input {name} is like {spec.shape}{cure}")
    return batch.astype(spec.dtype, copy=False)


def _tell_settings(rows: list[Row]) -> None:
    name_width, value_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = [f"{name:{name_width}}  {value:{value_width}}  {origin}" for name, value, origin in rows]
    if any(origin == DEFAULT for _, _, origin in rows):
        lines.append("A default is only a guess: look up how the net was trained.")
    tell("preprocessing", "\n  ".join(["(pixel - mean) * scale / std", *lines]))
