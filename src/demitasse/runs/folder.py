"""The folder that a run leaves behind. docs/command-line.md describes its format."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from demitasse import nn
from demitasse.core.errors import ArgumentError, DataError, MissingFileError, WriteError
from demitasse.core.warning import warn
from demitasse.io.atomic import replacing, write_atomically
from demitasse.io.text import read_text
from demitasse.runs.nets import BUILT_IN, Net
from demitasse.runs.preprocessing import Preprocessing
from demitasse.runs.recipe import Recipe
from demitasse.runs.records import from_json

FORMAT_VERSION = 1
MODEL_COPY = "model.copy.py"


@dataclass(frozen=True)
class Result:
    """An epoch's row in the metrics table."""

    epoch: int
    train_loss: float
    test_loss: float
    test_accuracy: float
    test_top5: float | None

    def measures(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if name != "epoch" and value is not None}


@dataclass(frozen=True)
class Run:
    """What run.json holds."""

    model: str
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    recipe: Recipe
    data_digest: str
    results: tuple[Result, ...]


@dataclass(frozen=True)
class _Header:
    version: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = path / "run.json"
        self.model_copy = path / MODEL_COPY
        self.weights = path / "weights.safetensors"
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.csv"
        self.curves = path / "curves.png"
        self.confusion = path / "confusion.png"
        self.events = path / "tensorboard"

    def read(self) -> Run:
        if not os.path.isfile(self.description):
            raise MissingFileError(
                f"there is no run in {self.path}: it needs the run.json that `demitasse train` writes"
            )
        text = read_text(self.description)
        try:
            content = json.loads(text)
            version = from_json(_Header, content).version
            if version <= FORMAT_VERSION:
                return from_json(Run, content)
        except (ValueError, OverflowError, RecursionError) as error:
            raise DataError(f"{self.description} is damaged: {error}") from None
        raise DataError(
            f"{self.description} has format version {version}, but this demitasse reads {FORMAT_VERSION}; upgrade it"
        )

    def net(self, run: Run) -> Net:
        """The only code that a run can name is its own copy of the user's file."""
        file, _, function = run.model.partition(":")
        if file == MODEL_COPY:
            return Net.named(f"{self.model_copy}:{function}")
        if run.model not in BUILT_IN:
            raise DataError(f"{self.description} names the model '{run.model}', which this demitasse does not have")
        return Net(run.model)

    def trained_model(self, run: Run) -> nn.Module:
        """The model as its latest test found it, in eval mode."""
        model = self.net(run).make(len(run.classes), run.preprocessing.shape)
        if not run.results:
            message = f"{self.path} was stopped within its first epoch, so its model has learnt little"
            warn(message)
        nn.load_weights(model, self.weights if run.results else self.checkpoint)
        return model.eval()

    def check_free(self, overwrite: bool) -> None:
        """Raise unless a new run may be kept here."""
        if os.path.exists(self.description):
            if not overwrite:
                raise ArgumentError(
                    f"{self.path} already holds a run; add --resume to go on with it or --overwrite to replace it, "
                    "or choose another --out"
                )
        elif taken := [file for file in self._products() if os.path.lexists(file)]:
            raise ArgumentError(f"{taken[0]} is not part of a run, and would be replaced; choose another --out")

    def check_writable(self) -> None:
        """Find out before training, and not an epoch later."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK | os.X_OK):
            raise WriteError(f"cannot write in {self.path}: permission denied")

    def begin(self, run: Run, net: Net) -> None:
        """Clear away an earlier run, whose files must never pass for those of this one."""
        with writing(self.path):
            for file in self._products():
                file.unlink(missing_ok=True)
        self.write(run)
        if net.file:
            write_atomically(self.model_copy, net.source)

    def write(self, run: Run) -> None:
        text = json.dumps({"version": FORMAT_VERSION, **asdict(run)}, indent=2, ensure_ascii=False) + "\n"
        # A name's undecodable bytes become \udcXX, which JSON reads back.
        write_atomically(self.description, text.encode(errors="backslashreplace"))
        if run.results:
            self._write_metrics(run.results)

    def _write_metrics(self, results: tuple[Result, ...]) -> None:
        with replacing(self.metrics) as temporary, temporary.open("w", encoding="ascii", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["epoch", *results[0].measures()])
            table.writerows([row.epoch, *(f"{value:.6g}" for value in row.measures().values())] for row in results)

    def events_of(self, epoch: int) -> Path:
        return self.events / f"events.out.tfevents.{epoch:06}.demitasse"

    def _products(self) -> list[Path]:
        events = self.events.glob("events.out.tfevents.*.demitasse")
        return [self.checkpoint, self.weights, self.model_copy, self.metrics, self.curves, self.confusion, *events]


def saved_name(net: Net) -> str:
    """What run.json calls a model."""
    return f"{MODEL_COPY}:{net.name}" if net.file else net.name


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write in {folder}: {error.strerror}") from error
