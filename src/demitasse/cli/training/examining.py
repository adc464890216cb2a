"""The test after each epoch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from demitasse import nn
from demitasse.cli.training.starting import Job
from demitasse.compiler import Compiled
from demitasse.core.spec import Array
from demitasse.nn.module import evaluating
from demitasse.ranks.joining import count, group
from demitasse.runs.folder import Result
from demitasse.train import EpochEnd, accuracy
from demitasse.train.metrics import MANY_CLASSES
from demitasse.train.sharing import batches_to_test

SETTLING_BATCHES = 16


@dataclass(frozen=True)
class Answers:
    """Each test picture's class, and the one that the model gave it."""

    labels: Array
    guesses: Array


class Examiner:
    def __init__(self, job: Job) -> None:
        self._trainer, self._forward = job.trainer, Compiled(job.trainer.model, warn=False)
        self._classes = len(job.run.classes)
        prepared, train = job.run.preprocessing, job.splits.train
        batch = max(job.run.recipe.batch, 32)
        self._test = prepared(job.splits.test).batch(batch).prefetch()
        settling = prepared(train.shuffle(0)).batch(min(batch, len(train)), drop_last=True)
        self._settling = settling.take(SETTLING_BATCHES).prefetch()

    def examine(self, end: EpochEnd, advance: Callable[[int], None]) -> tuple[Result, Answers]:
        """Test the model, calling `advance` with the size of each batch that is done."""
        self._settle_statistics()
        sums, guesses, ranks = np.zeros(3), [], group()
        for pictures, labels in batches_to_test(self._test, ranks):
            scores = self._trainer.predict(pictures)
            means = float(nn.cross_entropy(scores, labels)), accuracy(scores, labels), accuracy(scores, labels, 5)
            sums += np.multiply(means, len(labels))
            guesses.append(scores.argmax(1))
            advance(len(labels) * count())
        if ranks:
            each = ranks.meet("ending a test", (sums, guesses))
            sums = np.sum([own for own, _ in each], axis=0)
            guesses = [each[number % ranks.count][1][number // ranks.count] for number in range(len(self._test))]
        answers = Answers(self._test.labels(), np.concatenate(guesses))
        loss, top1, top5 = (sums / len(answers.labels)).tolist()
        return Result(end.epoch, end.loss, loss, top1, top5 if self._classes >= MANY_CLASSES else None), answers

    def _settle_statistics(self) -> None:
        """Measure batch norm's stored statistics anew, on training pictures, under the conditions of a test.

        Those from training lag behind the weights, and were taken with dropout, which widens the variance
        (Li et al., 2019). Training never reads them, so its course is unchanged.
        """
        model = self._trainer.model
        layers = model.named_modules().values()
        norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm) and layer.training and layer.momentum]
        norms = [norm for norm in norms if norm.mean.is_built]
        if not norms:
            return
        with evaluating(model):
            for norm in norms:
                norm.train()
                for statistic in norm.mean, norm.variance:
                    statistic.assign(np.zeros(statistic.shape))
            for pictures, _ in self._settling:
                self._forward(pictures)
        for norm in norms:
            weight = 1 - (1 - norm.momentum) ** len(self._settling)  # of the batches, in an average begun at zero
            for statistic in norm.mean, norm.variance:
                statistic.assign(statistic / weight)
