"""What a Caffe net's `transform_param` says of its pictures.

Only the net's outline is read, so its data layer may be a fork's, such as SSD's AnnotatedData.
"""

import math
import os
import re
from pathlib import Path

from demitasse.caffe.files.outline import Entry, outline
from demitasse.cli.prediction.settings import LARGEST_SIDE, Setting, Size, Stated, per_channel, read_mean
from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.spec import Array
from demitasse.io.text import read_text

# Before transform_param, its fields stood in these.
_DATA_BLOCKS = "data_param", "image_data_param", "window_data_param"


def stated_in(path: Path, needs_mean: bool) -> Stated:
    """The settings of the data layer that tests, or else of the first. A mean file is read only if it is needed."""
    text = read_text(path)
    layers = [layer for layer in outline(text).all("layer", "layers") if layer.all("transform_param", *_DATA_BLOCKS)]
    if not layers:
        return Stated()
    return _DataLayer(path, text, min(layers, key=_only_trains)).stated(needs_mean)


def _only_trains(layer: Entry) -> bool:
    included, excluded = ({rule.value_of("phase") for rule in layer.all(kind)} for kind in ("include", "exclude"))
    return included == {"TRAIN"} or "TEST" in excluded


class _DataLayer:
    def __init__(self, path: Path, text: str, layer: Entry) -> None:
        self._path, self._text = path, text
        self._blocks = layer.all("transform_param", *_DATA_BLOCKS)
        self._blocks += [inner for block in self._blocks for inner in block.all("resize_param")]
        self._whole = f"{path}:{layer.line}"

    def stated(self, needs_mean: bool) -> Stated:
        """What the layer leaves out is known too: no mean, a scale of 1, and OpenCV's pixels."""
        crop = self._size("crop_size", "crop_size") or self._size("crop_h", "crop_w")
        resize = self._size("new_height", "new_width") or self._size("height", "width")
        size = crop or resize
        return Stated(
            size=Setting(size.value, size.origin) if size else None,
            resize=Setting(resize.value, resize.origin) if crop and resize else None,
            order=Setting("BGR", f"as Caffe's data layers read pictures, {self._whole}"),
            white=Setting(255, f"as Caffe's data layers read pictures, {self._whole}"),
            mean=self._mean() if needs_mean else None,
            scale=self._values("scale") or Setting(per_channel([1]), f"no scale in {self._whole}"),
            std=Setting(per_channel([1]), f"none in {self._whole}"),
        )

    def _mean(self) -> Setting[Array]:
        entry = self._first("mean_file")
        if entry is None:
            return self._values("mean_value") or Setting(per_channel([0]), f"no mean in {self._whole}")
        name, folder = entry.value.strip("\"'"), self._path.parent
        # Caffe starts at the working folder, but a published net seldom lies where it was trained.
        for place in name, folder / name, folder / re.split(r"[/\\]", name)[-1]:
            if os.path.isfile(place):
                return Setting(read_mean(str(place)), f"{place}, the {self._origin(entry)}")
        raise MissingFileError(
            f"{self._path}:{entry.line} names the mean file {name}, which is not there; "
            "put it beside the net, or give the file or its values with --mean"
        )

    def _size(self, height: str, width: str) -> Setting[Size] | None:
        high, wide = self._values(height), self._values(width)
        if not high or not wide or not high.value.all() or not wide.value.all():
            return None
        sides = [float(side.value.flat[0]) for side in (high, wide)]
        if not all(side.is_integer() and 0 < side <= LARGEST_SIDE for side in sides):
            raise DataError(f"the {high.origin} needs to be a whole number from 1 to {LARGEST_SIDE}")
        return Setting(Size(*map(int, sides)), high.origin)

    def _values(self, name: str) -> Setting[Array] | None:
        first = self._first(name)
        values = [value for block in self._blocks for entry in block.all(name) for value in self._numbers(block, entry)]
        return Setting(per_channel(values), self._origin(first)) if first else None

    def _numbers(self, block: Entry, entry: Entry) -> list[float]:
        """An outline keeps only the first number of a list, so go back to the text."""
        end = min((other.start for other in block.entries if other.start > entry.start), default=block.end)
        written = re.sub(r"#.*", "", self._text[entry.start + len(entry.name) : end]).strip(": \t\r\n,;")
        try:
            values = [float(part.strip().rstrip("fF")) for part in written.strip("[]").split(",")]
            # Outside a list, a comma can only be a decimal one.
            if all(math.fabs(value) < 1e30 for value in values) and (len(values) == 1 or written.startswith("[")):
                return values
        except ValueError:
            pass
        raise DataError(f"{self._path}:{entry.line}: {entry.name} is '{written[:40]}', but needs to be a number")

    def _first(self, name: str) -> Entry | None:
        return next((entry for block in self._blocks for entry in block.all(name)), None)

    def _origin(self, entry: Entry) -> str:
        return f"{entry.name} in {self._path}:{entry.line}"
