"""The native training loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from typing import Any

from demitasse.compiler.compiled import Compiled
from demitasse.core import tree
from demitasse.core.errors import ArgumentError, DataError, NonFiniteError, RangeError
from demitasse.core.spec import Array, is_whole
from demitasse.core.tensor import Tensor
from demitasse.core.warning import warn
from demitasse.data import Pipeline
from demitasse.io.tensor_files import PathLike
from demitasse.nn.module import Module, evaluating
from demitasse.ops.ragged import Ragged
from demitasse.ops.random import RandomStream
from demitasse.optim.optimizer import Optimizer
from demitasse.ranks.aligning import align, end_step, warn_if_same
from demitasse.ranks.group import Group
from demitasse.ranks.joining import count, group, together
from demitasse.train import checkpoint, sharing
from demitasse.train.batches import Batches, as_batch, as_data, check_batches, count_samples
from demitasse.train.events import EpochEnd, EpochStart, Event, StepEnd
from demitasse.train.metrics import Metric, as_score, default_metrics
from demitasse.train.step import Step

Listener = Callable[[Event], object]


class Trainer:
    """Trains a model on batches of `(inputs..., target)`, with the loss `loss(model(inputs...), target)`.

    `metrics` are what `evaluate` reports beside the loss. By default a classifier gets its "accuracy", and with 20
    classes or more its "top5" too.

    On several ranks, `fit` and `evaluate` divide their data, and report on all of them.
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
        if not callable(loss) or isinstance(loss, type):
            raise ArgumentError(f"Trainer got the loss {loss!r}, but needs a function such as nn.cross_entropy")
        if not (metrics is None or (isinstance(metrics, Mapping) and all(map(callable, metrics.values())))):
            raise ArgumentError(f"Trainer got the metrics {metrics!r}, but needs a dict of names and functions")
        self._model, self._loss, self._optimizer, self._metrics = model, loss, optimizer, metrics
        self._step = Step(lambda *batch: self._forward(*batch)[0], optimizer)
        self._test = Compiled(self._forward, warn=False)
        self._predict = Compiled(model, warn=False)
        self._position = checkpoint.Position()
        self._resumed = self._stopping = False
        self._started: Iterator[Any] | None = None  # the last data, if reading uses them up
        self._ranks = group()
        self._streams: list[RandomStream] = []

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
        """Train on one batch, outside any epoch, and return its loss. Ranks each give their own batch."""
        if self._ranks is None:
            return float(self._step(*as_batch(batch)))
        with together():
            items = as_batch(batch)
            if not self._step._is_aligned:
                warn_if_same(self._ranks, items, "choose each one's by `ranks.rank()`, or use `fit`")
            return self._take(sharing.Turn(items))[0]

    def _take(self, turn: sharing.Turn) -> tuple[float, int]:
        """Return the loss and the number of samples, over all ranks."""
        ranks, own = self._ranks, count_samples(turn.batch) * turn.counts
        if ranks is None:
            return self.step(*turn.batch), own
        if not self._step._is_aligned:
            variables = self._model.named_variables()
            self._step._align(turn.batch, variables, self._layers())
            self._streams = [variable for variable in variables.values() if isinstance(variable, RandomStream)]
        samples = sum(ranks.meet("beginning a step", own))
        self._step._weight = weight = own / samples
        loss = float(self._step(*turn.batch))
        return sum(end_step(ranks, self._streams, weight * loss)), samples

    def _layers(self) -> list[str]:
        return [f"{type(layer).__name__} {name}".strip() for name, layer in self._model.named_modules().items()]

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
        self._check_run([train] if test is None else [train, test], epochs)
        listeners = on_event if isinstance(on_event, Sequence) else [on_event]
        if not all(map(callable, listeners)):
            raise ArgumentError(f"got on_event={on_event!r}, but needs a function of an event, or a list of them")

        def tell(event: Event) -> None:
            for listener in listeners:
                listener(event)

        with together():
            return self._fit(train, epochs, test, tell)

    def _fit(self, train: Batches, epochs: int, test: Batches | None, tell: Listener) -> list[EpochEnd]:
        train, self._stopping = self._taken_up(train), False
        if not self._model.training:
            self._model.train()
        results = []
        while self.epoch < epochs and not self._stops():
            position = self._position
            done, steps = sharing.steps_in(train, position, self._ranks)
            tell(EpochStart(position.epoch + 1, epochs, steps, done))
            if not self._train_epoch(train, done, tell):
                break
            scores = {} if test is None else self.evaluate(test)
            results.append(EpochEnd(position.epoch + 1, epochs, position.loss_sum / position.samples, scores))
            self._position = replace(position, epoch=position.epoch + 1, batch=0, loss_sum=0.0, samples=0)
            tell(results[-1])
        return results

    def _check_run(self, sources: list[Batches], epochs: int) -> None:
        for data in sources:
            check_batches(data)
        if not is_whole(epochs) or epochs < 0:
            raise ArgumentError(f"got epochs={epochs!r}, but needs a whole number")
        if epochs - self.epoch > 1 and any(isinstance(data, Iterator) for data in sources):
            raise ArgumentError("got an iterator, which would be empty after one epoch; needs a pipeline or a list")
        if 0 < epochs <= self.epoch and not self._resumed:
            message = f"fit has nothing to do: epochs={epochs} counts the {self.epoch} that are finished; ask for more"
            warn(message)

    def _taken_up(self, train: Batches) -> Batches:
        """Note which data are trained on. After a resume or a stop they take the seeds of the earlier run."""
        position, batches = self._position, len(train) if isinstance(train, Sized) else None
        if isinstance(train, Pipeline):
            train = sharing.with_first_seeds(train, self._ranks) if self._ranks else train
            if position.batch and batches != position.batches and position.ranks != count():
                sharing.recount(position, train)
        if position.batch and batches != position.batches:
            raise DataError(
                f"training stopped within an epoch of {position.batches} batches, but these data have {batches}"
            )
        if position.batch and train is self._started:
            raise DataError("training stopped within this iterator, which cannot go back; needs a fresh one")
        self._started = train if isinstance(train, Iterator) else None
        seeds = list(train.seeds) if isinstance(train, Pipeline) else []
        if position.batch and len(seeds) != len(position.seeds):
            problem = f"{len(position.seeds)} random stages, but these data have {len(seeds)}"
            raise DataError(f"training stopped within an epoch of data with {problem}")
        if isinstance(train, Pipeline) and (self._resumed or position.batch) and len(seeds) == len(position.seeds):
            train, seeds = train.with_seeds(position.seeds), position.seeds
        position.batches, position.seeds, position.ranks = batches, seeds, count()
        return train

    def _train_epoch(self, train: Batches, done: int, tell: Listener) -> bool:
        """Return whether the epoch was finished."""
        position = self._position
        with closing(sharing.turns(train, position.epoch, position.batch, self._ranks)) as turns:
            for number, turn in enumerate(turns, done + 1):
                if self._stops():
                    return False
                rate = self._optimizer.current_rate
                try:
                    loss, samples = self._take(turn)
                except (NonFiniteError, RangeError) as error:
                    where = f"epoch {position.epoch + 1}, batch {number}"
                    cure = "; try a lower learning rate" if isinstance(error, NonFiniteError) else ""
                    raise type(error)(f"training stopped before the update of {where}: {error}{cure}") from None
                position.batch += turn.taken
                position.loss_sum += loss * samples
                position.samples += samples
                tell(StepEnd(position.epoch + 1, number, self._optimizer.steps, samples, loss, rate))
        if not position.samples:
            raise DataError("the training data gave no batches")
        return True

    def _stops(self) -> bool:
        return any(self._ranks.meet("training", self._stopping)) if self._ranks else self._stopping

    def stop(self) -> None:
        """Make `fit` return after the step at hand, on every rank. A listener or a signal handler may call this."""
        self._stopping = True

    def evaluate(self, data: Batches) -> dict[str, float]:
        """Return the means of the "loss" and of the metrics over all samples, in eval mode."""
        with together():
            totals, samples = self._shared_totals(data, self._ranks) if self._ranks else self._totals(data)
            if not samples:
                raise DataError("the test data gave no batches")
        return {name: total / samples for name, total in totals.items()}

    def _shared_totals(self, data: Batches, ranks: Group) -> tuple[dict[str, float], int]:
        align(ranks, self._model.named_variables(), self._layers())  # the statistics to test are rank 0's
        each = ranks.meet("ending a test", self._totals(data))
        return {name: sum(own.get(name, 0) for own, _ in each) for name in each[0][0]}, sum(n for _, n in each)

    def _totals(self, data: Batches) -> tuple[dict[str, float], int]:
        totals: dict[str, float] = {}
        samples = 0
        with evaluating(self._model), closing(sharing.batches_to_test(data, self._ranks)) as batches:
            for batch in batches:
                results = (*self._test(*batch), batch[-1])
                loss, output, target = _as_arrays([x.rows if isinstance(x, Ragged) else x for x in results])
                metrics = default_metrics(output, target) if self._metrics is None else self._metrics
                scores = {"loss": loss, **{name: metric(output, target) for name, metric in metrics.items()}}
                size = count_samples(batch)
                totals = {name: totals.get(name, 0) + as_score(name, score) * size for name, score in scores.items()}
                samples += size
        return totals, samples

    def predict(self, *inputs: Any) -> Array:
        """Return the model's output for one batch, in eval mode. Tensors become arrays, and a Ragged stays one."""
        with evaluating(self._model):
            return _as_arrays(self._predict(*map(as_data, inputs)))

    def save_checkpoint(self, path: PathLike) -> None:
        """Write all that training needs to go on with the same bits. The file appears whole, or not at all."""
        checkpoint.save(path, self._model, self._optimizer, self._position)

    def load_checkpoint(self, path: PathLike) -> None:
        """Take up a saved run. The model, the optimizer, its schedule and the data must be made as they were."""
        self._position = checkpoint.load(path, self._model, self._optimizer)
        self._resumed, self._step._is_aligned = True, False


def _as_arrays(result: Any) -> Any:
    tensors, structure = tree.flatten(result, lambda item: isinstance(item, Tensor))
    return tree.unflatten(structure, (x.numpy() for x in tensors))
