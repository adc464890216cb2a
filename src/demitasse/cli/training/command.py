"""`demitasse train`: runs a job, and keeps its folder up to date."""

import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from demitasse import nn
from demitasse.cli.terminal import counted, say, tell
from demitasse.cli.training import plots, progress
from demitasse.cli.training.examining import Answers, Examiner
from demitasse.cli.training.starting import Job
from demitasse.cli.training.unreadable import naming_all_unreadable
from demitasse.core.extras import install_command
from demitasse.core.threads import get_threads
from demitasse.io.matching import listed
from demitasse.ranks.joining import count, is_follower
from demitasse.runs.folder import Result
from demitasse.train import EpochEnd, EpochStart, Event, StepEnd

SECONDS_BETWEEN_CHECKPOINTS = 600.0  # within an epoch
SECONDS_BETWEEN_PLOTS = 30.0  # drawing takes longer than a short epoch


def train(job: Job) -> int:
    """Return the exit status."""
    epochs, out = job.run.recipe.epochs, shlex.quote(str(job.folder.path))
    if job.trainer.epoch >= epochs:
        say(f"{out} has finished its {counted(epochs, 'epoch')}; a higher --epochs extends it")
        return 0
    _introduce(job)
    with naming_all_unreadable(job.splits), progress.meter(len(job.batches), epochs) as meter:
        signal_number = _Training(job, meter).run()
    if job.trainer.epoch < epochs:
        say(f"stopped and saved; go on with: demitasse train --resume --out {out}")
    else:
        say(f"saved; try it with: demitasse predict {out} PICTURE")
    return 128 + signal_number if signal_number else 0


def _introduce(job: Job) -> None:
    recipe, splits, prepared = job.run.recipe, job.splits, job.run.preprocessing
    parameters = sum(parameter.size for parameter in job.trainer.model.parameters())
    pictures = f"{prepared.size}x{prepared.size} {'grey' if prepared.channels == 1 else 'colour'} pictures"
    test = f"{len(splits.test):,} {'held out ' * splits.held_out}to test"
    dropout = "" if recipe.dropout == 1 else f"dropout scaled by {recipe.dropout:g}, "
    start = "pretrained, " * recipe.pretrained
    say(f"model   {job.net}: {start}{counted(parameters, 'parameter')}, on {pictures}")
    say(f"data    {recipe.data}: {len(splits.classes):,} classes, {len(splits.train):,} pictures to train, {test}")
    if splits.train.classes:  # a list file has no names for them
        say(f"classes {listed(job.run.classes)}")
    say(
        f"recipe  {counted(recipe.epochs, 'epoch')}, batch {job.batches.batch_size}, rate {recipe.rate:g}, "
        f"{'flips' if recipe.flip else 'no flips'}, {dropout}"
        f"seed {recipe.seed}, {counted(get_threads(), 'thread')}{f' on each of {count()} ranks' * (count() > 1)}"
    )
    if not job.is_new:
        say(f"resuming in epoch {job.trainer.epoch + 1}, after {counted(job.trainer.optimizer.steps, 'step')}")
    if not plots.installed():
        tell("note", f"for curves, a confusion matrix and TensorBoard events, run `{install_command('plots')}`")


class _Training:
    def __init__(self, job: Job, meter: progress.Meter) -> None:
        self._job, self._meter, self._examiner = job, meter, Examiner(job)
        self._run = job.run
        self._begun = not job.is_new  # nothing is written or replaced until there is something to keep
        self._undrawn: Answers | None = None
        self._saved_at = self._drawn_at = time.monotonic()
        self._signal_number = 0

    def run(self) -> int:
        """Return the number of the signal that stopped it, or 0."""
        job, epochs = self._job, self._run.recipe.epochs
        with _catching_signals(self._stop):
            job.trainer.fit(job.batches, epochs, on_event=self._on_event)
            if job.trainer.epoch < epochs:
                self._save()
            self._draw()
        return self._signal_number

    def _stop(self, signal_number: int) -> None:
        self._signal_number = signal_number
        self._job.trainer.stop()

    def _on_event(self, event: Event) -> None:
        match event:
            case EpochStart():
                self._meter.start_epoch(event)
                if self._signal_number:  # it came just before `fit` began
                    self._job.trainer.stop()
            case StepEnd():
                self._meter.step(event)
                if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
            case EpochEnd():
                self._finish_epoch(event)

    def _finish_epoch(self, end: EpochEnd) -> None:
        self._meter.start_test(len(self._job.splits.test))
        result, self._undrawn = self._examiner.examine(end, self._meter.tested)
        self._save(result)
        top5 = "" if result.test_top5 is None else f"  top-5: {result.test_top5:.4f}"
        losses = f"train loss: {result.train_loss:.4f}  test loss: {result.test_loss:.4f}"
        say(f"epoch {end.epoch}/{end.epochs}  {losses}  test accuracy: {result.test_accuracy:.4f}{top5}")
        if time.monotonic() - self._drawn_at >= SECONDS_BETWEEN_PLOTS:
            self._draw()

    def _save(self, result: Result | None = None) -> None:
        """The checkpoint comes last, so whatever a crash leaves unwritten is made again by `--resume`."""
        if is_follower():
            return
        folder, trainer = self._job.folder, self._job.trainer
        if not self._begun:
            folder.begin(self._run, self._job.net)
            self._begun = True
        if result:
            nn.save_weights(trainer.model, folder.weights)
            self._run = replace(self._run, results=(*self._run.results, result))
            if plots.installed():
                plots.write_events(result, folder.events_of(result.epoch))
        folder.write(self._run)
        trainer.save_checkpoint(folder.checkpoint)
        self._saved_at = time.monotonic()

    def _draw(self) -> None:
        if self._undrawn and plots.installed() and not is_follower():
            plots.draw_curves(self._run.results, self._job.folder.curves)
            plots.draw_confusion(self._undrawn, self._run.classes, self._job.folder.confusion)
        self._undrawn, self._drawn_at = None, time.monotonic()


@contextmanager
def _catching_signals(stop: Callable[[int], None]) -> Iterator[None]:
    """Pass on a first Ctrl-C or SIGTERM, so that the step at hand can end. A second has its usual effect."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def catch(number: int, _: object) -> None:
        restore()
        stop(number)

    for number in usual:
        signal.signal(number, catch)
    try:
        yield
    finally:
        restore()
