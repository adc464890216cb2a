"""Curves, a confusion matrix and TensorBoard events. They need the extra `plots`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demitasse.cli.terminal import printable
from demitasse.cli.training.examining import Answers
from demitasse.io.atomic import replacing
from demitasse.runs.folder import Result, writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CLASSES = 100  # in the matrix
MOST_CLASSES_WITH_COUNTS = 20
LONGEST_NAME = 24
FONT = "DejaVu Sans"  # comes with matplotlib


def installed() -> bool:
    return all(map(find_spec, ("matplotlib", "tensorboardX")))


def write_events(result: Result, path: Path) -> None:
    """Each epoch has a file of its own, since a file that grows could not be written atomically."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    events = [Event(wall_time=time.time(), file_version="brain.Event:2")]
    for name, value in result.measures().items():
        events.append(Event(wall_time=time.time(), step=result.epoch, summary=scalar(name.replace("_", "/"), value)))
    with writing(path.parent):
        path.parent.mkdir(exist_ok=True)
    with replacing(path) as temporary, closing(RecordWriter(str(temporary))) as writer:
        for event in events:
            writer.write(event.SerializeToString())


def draw_curves(results: Sequence[Result], path: Path) -> None:
    from matplotlib.ticker import MaxNLocator

    epochs = [result.epoch for result in results]
    with _figure(path, 9, 3.6) as figure:
        loss, accuracy = figure.subplots(1, 2)
        for name in results[0].measures():
            values = [result.measures()[name] for result in results]
            (loss if name.endswith("loss") else accuracy).plot(epochs, values, ".-", label=name.replace("_", " "))
        for axes, title in (loss, "Loss"), (accuracy, "Accuracy"):
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(alpha=0.3)
            axes.legend()


def draw_confusion(answers: Answers, classes: Sequence[str], path: Path) -> None:
    """Of very many classes, those with the most mistakes are shown."""
    mistakes = np.bincount(answers.labels[answers.labels != answers.guesses], minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    rows = [answers.guesses[answers.labels == label] for label in shown]
    counts = np.array([np.bincount(row, minlength=len(classes))[shown] for row in rows])
    shares = counts / np.array([[max(len(row), 1)] for row in rows])
    names, fonts = _legible({int(label): classes[label] for label in shown})
    title = "Test pictures" if len(shown) == len(classes) else f"The {len(shown)} classes with the most mistakes"
    few = len(shown) <= MOST_CLASSES_WITH_COUNTS
    side = 4 + len(shown) * (0.35 if few else 0.13)

    with _figure(path, side + 1, side, fonts) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, label="share of the true class", shrink=0.7)
        axes.set(title=title, xlabel="predicted class", ylabel="true class")
        axes.set_xticks(
            range(len(names)), names, rotation=45 if few else 90, ha="right", va="center", rotation_mode="anchor"
        )
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(labelsize=10 if few else 7)
        for row, column in np.argwhere(counts) if few else ():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), color=colour, size=9, ha="center", va="center")


def _legible(classes: dict[int, str]) -> tuple[list[str], list[str]]:
    """Return names to draw, and the fonts that they need. A name that no installed font has gives way to its number."""
    from matplotlib.font_manager import fontManager, get_font

    names = {label: printable(name) for label, name in classes.items()}
    lacking, fonts = set("".join(names.values())), [FONT]
    regular = [font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
    for font in sorted(regular, key=lambda font: font.name != FONT):
        if not lacking:
            break
        if "lastresort" in font.name.lower().replace(" ", ""):  # it has a placeholder for every character
            continue
        with suppress(OSError, RuntimeError):  # removed since matplotlib listed it, or not one that it can read
            face = get_font(font.fname)
            if face.scalable and (found := {letter for letter in lacking if face.get_char_index(ord(letter))}):
                lacking -= found
                fonts.append(font.name)
    return [f"class {label}" if lacking & set(name) else _short(name) for label, name in names.items()], fonts


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}…{name[-8:]}"


@contextmanager
def _figure(path: Path, width: float, height: float, fonts: Sequence[str] = (FONT,)) -> Iterator["Figure"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # Without these, a `$` in a class name would begin a formula.
    with rc_context({"text.parse_math": False, "text.usetex": False, "font.family": list(fonts)}):
        figure = Figure((width, height), layout="constrained")
        yield figure
        with replacing(path) as temporary:
            figure.savefig(temporary, format="png", dpi=120)
