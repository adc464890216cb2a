"""The course of the command: each file is read, run and reported, and one that fails does not stop the others."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.cli.prediction import arrays, files
from demitasse.cli.prediction.answers import Answer, Raw
from demitasse.cli.prediction.endings import endings
from demitasse.cli.prediction.feeding import Feed, Feeder
from demitasse.cli.prediction.labels import read_labels
from demitasse.cli.prediction.reading import Kind, Output, Reader
from demitasse.cli.terminal import say, tell
from demitasse.core.errors import ArgumentError, DataError, MissingFileError, ShapeError
from demitasse.data.decoding import decode
from demitasse.opening.model import OpenedModel
from demitasse.ops.ragged import Ragged

JSON_VERSION = 1
RUN_BATCH = 32  # only a run is known to keep its samples apart; a published net may reshape to a batch of one
PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"


@dataclass(frozen=True)
class Wishes:
    """What is to be reported, and where."""

    kind: Kind | None
    labels: Path | None
    top: int
    threshold: float
    as_json: bool
    draw: Path | None
    save: Path | None


def predict(model: OpenedModel, paths: Sequence[str], feeder: Feeder, wishes: Wishes) -> int:
    """Report on each file that can be read, and return the exit status."""
    found, complete = files.listed(paths)
    report = _Report(model, found, wishes)
    feeder.check(found)
    step = RUN_BATCH if model.format == "run" else 1
    for start in range(0, len(found), step):
        for feed, outputs in _results(model, list(_readable(found[start : start + step], feeder))):
            report.add(feed, outputs)
    return 0 if complete and report.count == len(found) else 1


def _readable(found: Sequence[files.File], feeder: Feeder) -> Iterator[Feed]:
    for file in found:
        try:
            yield feeder(file)
        except (DataError, MissingFileError) as error:
            tell("error", error)


def _results(model: OpenedModel, feeds: Sequence[Feed]) -> Iterator[tuple[Feed, dict[str, Output]]]:
    if len(feeds) > 1 and not any(arrays.is_array_file(feed.file.path) for feed in feeds):
        joined = _run(model, {name: np.concatenate([feed.inputs[name] for feed in feeds]) for name in model.inputs})
        for row, feed in enumerate(feeds):
            yield feed, {name: Output(output.values[row : row + 1]) for name, output in joined.items()}
        return
    for feed in feeds:
        try:
            yield feed, _run(model, feed.inputs)
        except ShapeError as error:
            shapes = " and ".join(str(array.shape) for array in feed.inputs.values())
            cure = "\n  give the --size that it was made for" if feed.window else ""
            tell("error", f"the net cannot take {feed.file.path} in the shape {shapes}: {error}{cure}")


def _run(model: OpenedModel, inputs: Mapping[str, Any]) -> dict[str, Output]:
    results = model(inputs)
    return {
        name: Output(x.rows.numpy(), x.offsets[0]) if isinstance(x, Ragged) else Output(x.numpy())
        for name, x in (results if isinstance(results, dict) else {model.outputs[0]: results}).items()
    }


class _Report:
    def __init__(self, model: OpenedModel, found: Sequence[files.File], wishes: Wishes) -> None:
        self.count, self._wishes = 0, wishes
        self._notes: set[str] = set()
        if wishes.labels:
            names = read_labels(wishes.labels)
        else:
            is_whole_run = model.format == "run" and model.outputs[0] not in model.layers
            names = dict(enumerate(model._origin.read().classes)) if is_whole_run else {}
        origin = str(wishes.labels) if wishes.labels else None
        self._read = Reader(endings(model), wishes.kind, names, origin, wishes.top, wishes.threshold)
        self._drawings = files.destinations("--draw", wishes.draw, found, PICTURE_SUFFIXES) if wishes.draw else {}
        self._saved = files.destinations("--save", wishes.save, found, (".npz", ".npy")) if wishes.save else {}
        if len(model.outputs) > 1 and any(path.suffix.lower() == ".npy" for path in self._saved.values()):
            raise ArgumentError(f"the net has the outputs {list(model.outputs)}, so --save needs a .npz file")

    def add(self, feed: Feed, outputs: Mapping[str, Output]) -> None:
        answers = self._read(outputs, feed)
        self._note_raw([name for name, found in answers.items() if isinstance(found[0], Raw)])
        for row, by_output in _by_row(answers).items():
            if self._wishes.as_json:
                _say_json(feed.file.path, row, by_output)
            else:
                _say_text(feed.file.path, row, by_output, named=len(answers) > 1)
        if feed.file in self._saved:
            values = {name: output.values for name, output in outputs.items()}
            arrays.write_arrays(files.make_room(self._saved[feed.file]), values)
        if feed.file in self._drawings:
            self._draw(feed, [found[0] for found in answers.values() if not isinstance(found[0], Raw)])
        self.count += 1

    def _note_raw(self, names: Sequence[str]) -> None:
        if names and not self._wishes.kind:
            layers = ", ".join(dict.fromkeys(self._read.endings[name].layer for name in names))
            self._note(
                f"the net's end ({layers}) does not mark {', '.join(names)} as classes, boxes or a mask, "
                "so these are raw outputs\n  --save keeps them, and --as says what they are"
            )

    def _draw(self, feed: Feed, answers: Sequence[Answer]) -> None:
        from demitasse.cli.prediction.drawing import draw

        if arrays.is_array_file(feed.file.path):
            self._note("arrays are not drawn on", "warning")
        elif not answers:
            self._note("nothing is drawn, since the outputs are raw", "warning")
        else:
            draw(decode(feed.file.path, 3), feed.window, answers, files.make_room(self._drawings[feed.file]))

    def _note(self, message: str, kind: str = "note") -> None:
        if message not in self._notes:
            self._notes.add(message)
            tell(kind, message)


def _by_row(answers: Mapping[str, Sequence[Answer]]) -> dict[int | None, dict[str, Answer]]:
    """An output's only answer is under None."""
    rows: dict[int | None, dict[str, Answer]] = {}
    for name, found in answers.items():
        for row, answer in enumerate(found):
            rows.setdefault(row if len(found) > 1 else None, {})[name] = answer
    return rows


def _say_text(path: str, row: int | None, answers: Mapping[str, Answer], named: bool) -> None:
    for name, answer in answers.items():
        first, *rest = answer.lines()
        say(f"{path}{'' if row is None else [row]}: {f'{name}: ' * named}{first}")
        for line in rest:
            say(f"  {line}")


def _say_json(path: str, row: int | None, answers: Mapping[str, Answer]) -> None:
    outputs = {name: answer.record() for name, answer in answers.items()}
    say(json.dumps({"version": JSON_VERSION, "input": path, "row": row, "outputs": outputs}))
