"""How far training has come: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from demitasse.cli.terminal import say
from demitasse.ranks.joining import is_follower
from demitasse.train import EpochStart, StepEnd

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 10.0
LOSS_SMOOTHING = 0.9


class Meter:
    """Keeps the figures, and prints them as lines."""

    def __init__(self, steps_per_epoch: int, epochs: int) -> None:
        self._steps_per_epoch, self._epochs = steps_per_epoch, epochs
        self._loss: float | None = None
        self._steps = self._pictures = 0
        self._training_seconds = 0.0
        self._began = self._latest = self._printed = time.monotonic()

    def start_epoch(self, start: EpochStart) -> None:
        self._latest = time.monotonic()

    def step(self, step: StepEnd) -> None:
        now = time.monotonic()
        if self._steps == 1:  # the first step also compiles, so it serves as the estimate only until there is another
            self._began, self._pictures, self._training_seconds = self._latest, 0, 0.0
        self._steps += 1
        self._pictures += step.samples
        self._training_seconds += now - self._latest
        self._latest = now
        self._loss = step.loss if self._loss is None else step.loss + LOSS_SMOOTHING * (self._loss - step.loss)
        seconds_per_step = (now - self._began) / max(self._steps - 1, 1)  # with its share of testing and saving
        left = timedelta(seconds=round((self._epochs * self._steps_per_epoch - step.step) * seconds_per_step))
        speed = self._pictures / max(self._training_seconds, 1e-9)
        self._show(step, f"loss {self._loss:.4f}  {speed:,.0f} pictures/s  {left} left")

    def start_test(self, pictures: int) -> None:
        """Only a bar shows the test."""

    def tested(self, pictures: int) -> None:
        """Only a bar shows the test."""

    def _show(self, step: StepEnd, figures: str) -> None:
        if step.batch == self._steps_per_epoch or self._latest - self._printed >= SECONDS_BETWEEN_LINES:
            self._printed = self._latest
            say(f"epoch {step.epoch}/{self._epochs}  step {step.batch}/{self._steps_per_epoch}  {figures}")


class _Bar(Meter):
    def __init__(self, steps_per_epoch: int, epochs: int, bar: "Progress") -> None:
        super().__init__(steps_per_epoch, epochs)
        self._bar, self._task = bar, bar.add_task("", visible=False, figures="")

    def start_epoch(self, start: EpochStart) -> None:
        super().start_epoch(start)
        title = f"epoch {start.epoch}/{start.epochs}"
        self._bar.reset(
            self._task, description=title, total=start.batches, completed=start.done, visible=True, figures=""
        )

    def start_test(self, pictures: int) -> None:
        self._bar.reset(self._task, description="testing", total=pictures, figures="")

    def tested(self, pictures: int) -> None:
        (task,) = self._bar.tasks
        self._bar.advance(self._task, min(pictures, task.remaining or 0))  # other ranks' last batches may be short

    def _show(self, step: StepEnd, figures: str) -> None:
        self._bar.update(self._task, completed=step.batch, figures=figures)


@contextmanager
def meter(steps_per_epoch: int, epochs: int) -> Iterator[Meter]:
    if sys.stdout.isatty() and not is_follower():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        # While the bar shows, lines are printed through its console, which must take them as they are.
        console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        if console.is_interactive:
            columns = "{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[figures]}"
            with Progress(
                *columns, console=console, transient=True, refresh_per_second=4, redirect_stderr=sys.stderr.isatty()
            ) as bar:
                yield _Bar(steps_per_epoch, epochs, bar)
            return
    yield Meter(steps_per_epoch, epochs)
