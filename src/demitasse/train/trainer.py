"""The native training loop."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from typing import Any

import numpy as np

from demitasse.compiler.compiled import Compiled
from demitasse.core.errors import ArgumentError, DataError, NonFiniteError, RangeError
from demitasse.core.spec import Array
from demitasse.core.tensor import Tensor, as_array
from demitasse.data import Pipeline
from demitasse.io.tensor_files import PathLike
from demitasse.nn.module import Module, evaluating
from demitasse.optim.optimizer import Optimizer
from demitasse.train import checkpoint
from demitasse.train.events import EpochEnd, EpochStart, Event, StepEnd
from demitasse.train.metrics import Metric, default_metrics
from demitasse.train.step import Step

Batches = Pipeline | Iterable[Sequence[Any]]
Listener = Callable[[Event], object]


class Trainer:
    """Trains a model on batches of `(inputs..., target)`, with the loss `loss(model(inputs...), target)`.

    `metrics` are what `evaluate` reports beside the loss. By default a classifier gets its "accuracy", and with 20
    classes or more its "top5" too.
    """

    def __init__(
        self,
        model: Module,
        loss: Callable[..., Tensor],
        optimizer: Optimizer,
        *,
        metrics: Mapping[str, Metric] | None = None,
    ) -> None:
        if not isinstance(model, Module):
            raise ArgumentError(f"Trainer got the model {model!r}, but needs an nn.Module")
        self._model, self._loss, self._optimizer, self._metrics = model, loss, optimizer, metrics
        self._step = Step(lambda *batch: self._forward(*batch)[0], optimizer)
        self._test = Compiled(self._forward, warn=False)
        self._predict = Compiled(model, warn=False)
        self._position = checkpoint.Position()
        self._resumed = self._stopping = False

    @property
    def model(self) -> Module:
        """The model that it trains."""
        return self._model

    @property
    def optimizer(self) -> Optimizer:
        """The optimizer, whose `rate` may be set at any time."""
        return self._optimizer

    @property
    def epoch(self) -> int:
        """The number of epochs finished."""
        return self._position.epoch

    def _forward(self, *batch: Any) -> tuple[Tensor, Any]:
        output = self._model(*batch[:-1])
        return self._loss(output, batch[-1]), output

    def step(self, *batch: Any) -> float:
        """Train on one batch, outside any epoch, and return its loss."""
        return float(self._step(*_as_batch(batch)))

    def fit(
        self,
        train: Batches,
        epochs: int = 1,
        *,
        test: Batches | None = None,
        on_event: Listener | Sequence[Listener] = (),
    ) -> list[EpochEnd]:
        """Train until `epochs` epochs are finished, counting those of earlier calls and of a loaded checkpoint.

        The model is put in training mode, unless only some of its layers are in eval mode. Return the epochs' results.
        """
        if not isinstance(epochs, int | np.integer) or epochs < 0:
            raise ArgumentError(f"got epochs={epochs!r}, but needs a whole number")
        if epochs - self.epoch > 1 and any(isinstance(data, Iterator) for data in (train, test)):
            raise ArgumentError("got an iterator, which would be empty after one epoch; needs a pipeline or a list")
        listeners = [on_event] if callable(on_event) else on_event

        def tell(event: Event) -> None:
            for listener in listeners:
                listener(event)

        train, self._stopping = self._taken_up(train), False
        if not self._model.training:
            self._model.train()
        results = []
        while self.epoch < epochs and not self._stopping:
            position = self._position
            tell(EpochStart(position.epoch + 1, epochs, position.batches, position.batch))
            if not self._train_epoch(train, tell):
                break
            scores = {} if test is None else self.evaluate(test)
            results.append(EpochEnd(position.epoch + 1, epochs, position.loss_sum / position.samples, scores))
            self._position = checkpoint.Position(position.epoch + 1, batches=position.batches, seeds=position.seeds)
            tell(results[-1])
        return results

    def _taken_up(self, train: Batches) -> Batches:
        """Note which data are trained on. After a resume they take the seeds of the earlier run."""
        position, batches = self._position, len(train) if isinstance(train, Sized) else None
        if position.batch and batches != position.batches:
            raise DataError(
                f"training stopped within an epoch of {position.batches} batches, but these data have {batches}"
            )
        if isinstance(train, Pipeline):
            if self._resumed and len(train.seeds) == len(position.seeds):
                train = train.with_seeds(position.seeds)
            position.seeds = list(train.seeds)
        position.batches = batches
        return train

    def _train_epoch(self, train: Batches, tell: Listener) -> bool:
        """Return whether the epoch was finished."""
        position = self._position
        with closing(_read(train, position.epoch, position.batch)) as batches:
            for batch in batches:
                if self._stopping:
                    return False
                rate = self._optimizer.current_rate
                try:
                    loss = self.step(*batch)
                except (NonFiniteError, RangeError) as error:
                    where = f"epoch {position.epoch + 1}, batch {position.batch + 1}"
                    cure = "; try a lower learning rate" if isinstance(error, NonFiniteError) else ""
                    raise type(error)(f"training stopped before the update of {where}: {error}{cure}") from None
                samples = len(batch[-1])
                position.batch += 1
                position.loss_sum += loss * samples
                position.samples += samples
                tell(StepEnd(position.epoch + 1, position.batch, self._optimizer.steps, samples, loss, rate))
        if not position.samples:
            raise DataError("the training data gave no batches")
        return True

    def stop(self) -> None:
        """Make `fit` return after the step at hand. A listener or a signal handler may call this."""
        self._stopping = True

    def evaluate(self, data: Batches) -> dict[str, float]:
        """Return the means of the "loss" and of the metrics over all samples, in eval mode."""
        totals: dict[str, float] = {}
        samples = 0
        with evaluating(self._model), closing(_read(data)) as batches:
            for batch in batches:
                loss, output = self._test(*_as_batch(batch))
                scores, target = {"loss": float(loss)}, np.asarray(batch[-1])
                if isinstance(output, Tensor):
                    output = np.asarray(output)
                metrics = self._metrics
                if metrics is None:
                    metrics = default_metrics(output, target) if isinstance(output, np.ndarray) else {}
                scores |= {name: float(metric(output, target)) for name, metric in metrics.items()}
                totals = {name: totals.get(name, 0) + score * len(target) for name, score in scores.items()}
                samples += len(target)
        if not samples:
            raise DataError("the test data gave no batches")
        return {name: total / samples for name, total in totals.items()}

    def predict(self, *inputs: Any) -> Array:
        """Return the model's output for one batch, in eval mode."""
        with evaluating(self._model):
            return self._predict(*map(_as_data, inputs)).numpy()

    def save_checkpoint(self, path: PathLike) -> None:
        """Write all that training needs to go on with the same bits. The file appears whole, or not at all."""
        checkpoint.save(path, self._model, self._optimizer, self._position)

    def load_checkpoint(self, path: PathLike) -> None:
        """Take up a saved run. The model, the optimizer, its schedule and the data must be made as they were."""
        self._position = checkpoint.load(path, self._model, self._optimizer)
        self._resumed = True


def _as_data(item: Any) -> Any:
    """Lists would count as constants of the plan."""
    return as_array(item) if isinstance(item, list) else item


def _as_batch(batch: Sequence[Any]) -> list[Any]:
    if len(batch) < 2:
        raise ArgumentError(f"got a batch of {len(batch)} arrays, but needs the inputs and then the target")
    return list(map(_as_data, batch))


def _read(data: Batches, epoch: int = 0, start: int = 0) -> Generator[Sequence[Any], None, None]:
    if isinstance(data, Pipeline) and data.batch_size is None:
        raise ArgumentError("got single samples, but needs batches: end the pipeline with `.batch(size)`")
    if isinstance(data, Pipeline):
        yield from data.epoch(epoch, start)
        return
    for batch in itertools.islice(data, start, None):
        if not isinstance(batch, tuple | list):
            raise ArgumentError(
                f"got a batch that is a {type(batch).__name__}, but needs a tuple (inputs..., target); "
                "for whole arrays, use `data.arrays(x, y).batch(size)`"
            )
        yield batch
