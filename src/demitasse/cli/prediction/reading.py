"""From a model's outputs to answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demitasse import ops
from demitasse.cli.prediction import labels
from demitasse.cli.prediction.answers import Answer, Box, Boxes, Class, Classes, Mask, Raw
from demitasse.cli.prediction.endings import Ending
from demitasse.cli.prediction.feeding import Feed
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.spec import Array
from demitasse.core.tensor import tensor

Kind = Literal["classes", "boxes", "mask", "raw"]
MOST_COLOURS = 4  # an enlarged map with no more channels may well be a picture
_NEEDS = {"classes": "(N, classes)", "mask": "(N, classes, H, W) or (N, H, W)", "boxes": "rows of 6 or 7 numbers"}


@dataclass(frozen=True)
class Output:
    values: Array
    offsets: Array | None = None  # where each input's rows start, if they are sequences


@dataclass(frozen=True)
class Reader:
    endings: Mapping[str, Ending]
    wanted: Kind | None
    names: dict[int, str]
    names_origin: str | None  # the labels file
    top: int
    threshold: float

    def __call__(self, outputs: Mapping[str, Output], feed: Feed) -> dict[str, list[Answer]]:
        """For each output, an answer for each of its samples, or a raw one for all."""
        kinds = {name: self._kind(self.endings[name], output, feed) for name, output in outputs.items()}
        if self.wanted and self.wanted not in kinds.values():
            shapes = " and ".join(f"{name} has the shape {output.values.shape}" for name, output in outputs.items())
            raise ArgumentError(f"--as {self.wanted} needs an output of {_NEEDS[self.wanted]}, but {shapes}")
        names = self._names({name: kind for name, kind in kinds.items() if kind != "raw"}, outputs)
        answers: dict[str, list[Answer]] = {}
        for name, output in outputs.items():
            ending, values = self.endings[name], output.values
            if kinds[name] == "classes":
                answers[name] = [self._classes(row, names[name]) for row in self._probabilities(ending, values)]
            elif kinds[name] == "boxes":
                answers[name] = [self._boxes(rows, ending, feed, names[name]) for rows in _rows(output, feed.count)]
            elif kinds[name] == "mask":
                answers[name] = [Mask(plane, names[name]) for plane in _label_maps(ending, values)]
            else:
                answers[name] = [Raw(values)]
        return answers

    def _kind(self, ending: Ending, output: Output, feed: Feed) -> Kind:
        values = output.values
        is_row = values.ndim > 1 and values.size > 0 and math.prod(values.shape[2:]) == 1
        is_map = values.ndim in (3, 4) and values.size > 0 and not is_row
        if self.wanted:
            is_table = ending.meaning == "boxes" or (values.ndim > 1 and values.shape[-1] in (6, 7))
            fits = {"classes": is_row, "mask": is_map, "boxes": is_table, "raw": True}
            return self.wanted if fits[self.wanted] else "raw"
        if ending.meaning == "boxes":
            return "boxes" if values.dtype.kind == "f" else "raw"  # the other output only numbers the boxes
        if ending.meaning == "labels":
            return "mask" if is_map and (values.ndim == 3 or values.shape[1] == 1) else "raw"
        if output.offsets is not None or not (is_row or (is_map and values.ndim == 4)):  # steps are no samples
            return "raw"
        count = values.shape[1]
        if ending.meaning == "probabilities":  # a softmax along another axis gives no classes
            is_scores = _sums_to_one(values)
        elif ending.meaning == "enlarged" and count > MOST_COLOURS:
            is_scores = is_map and values.shape[2:] == feed.size
        else:
            is_named = self.names_origin is not None and count == len(self.names) > 1
            is_scores = ending.meaning == "logits" or (is_named and is_row)
        return "raw" if not is_scores else "classes" if is_row else "mask"

    def _names(self, kinds: Mapping[str, Kind], outputs: Mapping[str, Output]) -> dict[str, dict[int, str]]:
        """A net with several heads has its labels on those that they fit."""
        if self.names_origin is None:
            return dict.fromkeys(kinds, self.names)
        counts = {name: _class_count(kind, self.endings[name], outputs[name].values) for name, kind in kinds.items()}
        found = {
            name: labels.fitted(self.names, count, self.endings[name].has_background) if count else self.names
            for name, count in counts.items()
        }
        if kinds and not any(found.values()):
            has = " and ".join(f"{name} has {count}" for name, count in counts.items())
            raise DataError(f"{self.names_origin} names {len(self.names)} classes, but {has}")
        return {name: names or {} for name, names in found.items()}

    def _probabilities(self, ending: Ending, values: Array) -> Array:
        rows = values.reshape(values.shape[:2])
        if ending.meaning != "logits" and (ending.layer.lower() == "sigmoid" or _sums_to_one(rows)):
            return rows
        return ops.softmax(tensor(rows, np.float32), 1).numpy()

    def _classes(self, row: Array, names: Mapping[int, str]) -> Classes:
        best = np.argsort(-row, kind="stable")[: self.top]
        return Classes([(Class.of(label, names), float(row[label])) for label in best])

    def _boxes(self, rows: Array, ending: Ending, feed: Feed, names: Mapping[int, str]) -> Boxes:
        rows = rows[np.isfinite(rows).all(1) & (rows[:, 0] >= 0)]  # a class of -1 stands for no box
        rows = rows[np.argsort(-rows[:, 1], kind="stable")]
        kept, hidden = rows[rows[:, 1] >= self.threshold], rows[rows[:, 1] < self.threshold]
        boxes = [Box(Class.of(row[0], names), float(row[1]), feed.in_picture(row[2:], ending.units)) for row in kept]
        return Boxes(boxes, float(hidden[0, 1]) if len(hidden) else None)


def _sums_to_one(values: Array) -> bool:
    return bool(values.min() >= 0 and np.allclose(values.sum(1), 1, atol=1e-3))


def _class_count(kind: Kind, ending: Ending, values: Array) -> int | None:
    if kind == "boxes":
        return ending.classes
    return None if kind == "mask" and (values.ndim == 3 or values.shape[1] == 1) else int(values.shape[1])


def _rows(output: Output, count: int) -> list[Array]:
    """Each picture's rows of class, score, left, top, right and bottom. Rows of 7 start with the picture's number."""
    width = output.values.shape[-1]
    if width not in (6, 7):  # Fluid gives a lone -1 if no picture has a box
        return [np.empty((0, 6))] * count
    rows = output.values.reshape(-1, width)
    if width == 7:
        return [rows[rows[:, 0] == number, 1:] for number in range(count)]
    if output.offsets is not None:
        return np.split(rows, output.offsets[1:-1])
    return list(output.values) if output.values.ndim == 3 else [rows]


def _label_maps(ending: Ending, values: Array) -> Array:
    if values.ndim == 4 and values.shape[1] > 1:
        return values.argmax(1)
    planes = values.reshape(len(values), *values.shape[-2:])
    if ending.meaning == "labels" or planes.dtype.kind != "f":
        return planes.astype(np.int64)
    # One channel tells object from background, as a probability or else as a logit.
    return (planes > (0.5 if planes.min() >= 0 and planes.max() <= 1 else 0)).astype(np.int64)
