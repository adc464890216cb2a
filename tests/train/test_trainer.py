import numpy as np
import pytest

import demitasse as dm
from demitasse import ArgumentError, DataError, data, nn, optim
from demitasse.train import EpochEnd, EpochStart, StepEnd, accuracy

X = np.random.default_rng(0).standard_normal((10, 4), "float32")
LABELS = X[:, :3].argmax(1)
BATCHES = data.arrays(X, LABELS).batch(4)


def trainer_of(*layers, rate=0.1, **options):
    dm.seed(0)
    return dm.Trainer(nn.Sequential(*layers, nn.Linear(3)), nn.cross_entropy, optim.SGD(rate), **options)


def test_a_net_of_vggs_blocks_learns_to_tell_stripes_apart():
    def block(width, dropouts):
        layers = []
        for rate in dropouts:
            layers += [nn.Conv2d(width, 3, padding="same"), nn.BatchNorm(), nn.ReLU(), nn.Dropout(rate)]
        return nn.Sequential(*layers, nn.MaxPool2d(2))

    dm.seed(0)
    labels, stripes = np.arange(160) % 2, np.tile([0, 1], (4, 2))
    pictures = np.random.default_rng(0).normal(np.array([stripes, stripes.T])[labels, None], 0.2)
    train, test = data.arrays(pictures, labels).split(0.2)
    model = nn.Sequential(block(64, [0.3, 0]), block(128, [0.4, 0]), nn.Flatten(), nn.Linear(10))
    trainer = dm.Trainer(model, nn.cross_entropy, optim.SGD(0.1, momentum=0.9, weight_decay=2e-4))
    results = trainer.fit(train.shuffle().batch(128), epochs=10, test=test.batch(500))
    assert results[-1].test["accuracy"] > 0.9


def test_events_tell_the_course_of_training():
    events, schedule = [], optim.step_decay(0.5, 1, factor=0.5)
    results = trainer_of(rate=schedule).fit(BATCHES, 2, test=BATCHES, on_event=[events.append])
    assert [type(event) for event in events] == [EpochStart, StepEnd, StepEnd, StepEnd, EpochEnd] * 2
    assert events[5] == EpochStart(epoch=2, epochs=2, batches=3, done=0)
    steps = events[6:9]
    assert [(e.epoch, e.batch, e.step, e.samples) for e in steps] == [(2, 1, 4, 4), (2, 2, 5, 4), (2, 3, 6, 2)]
    assert [e.rate for e in steps] == [schedule(3), schedule(4), schedule(5)]
    assert results == [events[4], events[9]]
    assert results[1].loss == pytest.approx(sum(e.loss * e.samples for e in steps) / 10)


def test_evaluate_weighs_every_sample_alike_and_changes_nothing():
    trainer = trainer_of(nn.BatchNorm(), nn.Dropout())
    trainer.fit(BATCHES)
    scores, before = trainer.predict(X), trainer.model[0].mean.tolist()
    expected = {"loss": nn.cross_entropy(scores, LABELS).item(), "accuracy": (scores.argmax(1) == LABELS).mean()}
    assert trainer.evaluate(BATCHES) == pytest.approx(expected)
    assert trainer.model[0].mean.tolist() == before and trainer.model[0].training


def test_fit_leaves_eval_mode_unless_only_some_layers_are_in_it():
    whole, part = trainer_of(nn.BatchNorm()), trainer_of(nn.BatchNorm())
    whole.model.eval()
    part.model[0].eval()
    for trainer in whole, part:
        trainer.fit(BATCHES, test=BATCHES)
    assert whole.model[0].mean.numpy().all() and not part.model[0].mean.numpy().any()


def test_top5_comes_with_many_classes_and_metrics_can_be_chosen():
    assert list(dm.Trainer(nn.Linear(20), nn.cross_entropy, optim.SGD(1)).evaluate(BATCHES))[1:] == ["accuracy", "top5"]
    scores = trainer_of(metrics={"label": lambda output, labels: labels.mean()}).evaluate(BATCHES)
    assert list(scores) == ["loss", "label"] and scores["label"] == pytest.approx(LABELS.mean())


def test_accuracy_gives_no_credit_for_ties_or_not_a_number():
    scores = np.array([[1, 1, 1], [1, 1, 1], [3, 2, 1], [np.nan] * 3, [1, 2, 3]])
    assert [accuracy(scores, [0, 2, 1, 0, -1], k) for k in (1, 2)] == [1 / 4, 2 / 4]


def test_several_inputs_outputs_and_targets():
    class TwoHeads(nn.Module):
        def __init__(self):
            self.classes, self.values = nn.Linear(3), nn.Linear(4)

        def forward(self, a, b):
            return self.classes(a), self.values(b)

    def loss(outputs, targets):
        return nn.cross_entropy(outputs[0], targets[0]) + nn.mse_loss(outputs[1], targets[1])

    trainer, batches, events = dm.Trainer(TwoHeads(), loss, optim.SGD(0.1)), [(X, -X, (LABELS, X))], []
    first, second = trainer.fit(batches, 2, test=batches, on_event=events.append)
    assert second.loss == pytest.approx(first.test["loss"]) and second.loss < first.loss
    assert events[1].samples == 10
    assert [y.shape for y in trainer.predict(X, X)] == [(10, 3), (10, 4)]


class Foreign:
    """Stands for another library's tensor."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize("convert", [np.ndarray.tolist, dm.tensor, Foreign])
def test_batches_may_hold_any_kind_of_array(convert):
    batches = ([convert(x), convert(labels)] for x, labels in BATCHES)
    assert trainer_of().fit(batches, test=[(convert(X), convert(LABELS))]) == trainer_of().fit(
        BATCHES, test=[(X, LABELS)]
    )


def test_a_foreign_array_that_is_refilled_is_read_again():
    trainer, buffer = trainer_of(), Foreign(X.copy())
    trainer.predict(buffer)
    buffer.array[:] = 0
    assert not trainer.predict(buffer).any()


def test_asking_for_epochs_that_are_already_finished_warns():
    trainer = trainer_of()
    trainer.fit(BATCHES)
    with pytest.warns(dm.DemitasseWarning, match="epochs=1 counts the 1 that are finished"):
        assert trainer.fit(BATCHES) == []


MISTAKES = [
    (lambda t: dm.Trainer(dm.models.lenet, nn.cross_entropy, t.optimizer), ArgumentError, "needs an nn.Module"),
    (lambda t: dm.Trainer(t.model, "cross_entropy", t.optimizer), ArgumentError, "such as nn.cross_entropy"),
    (lambda t: dm.Trainer(t.model, t.optimizer, nn.cross_entropy), ArgumentError, "got the loss"),
    (lambda t: dm.Trainer(t.model, nn.cross_entropy, optim.Adam), ArgumentError, "got the optimizer <class"),
    (lambda t: trainer_of(metrics=["accuracy"]), ArgumentError, "dict of names and functions"),
    (lambda t: trainer_of(metrics={"raw": lambda y, _: y}).evaluate(BATCHES), dm.ShapeError, r"raw .*\(4, 3\)"),
    (lambda t: t.fit(X, LABELS), ArgumentError, "data.arrays"),
    (lambda t: t.fit((X, LABELS)), ArgumentError, "batch of type ndarray"),
    (lambda t: t.fit(None), ArgumentError, "NoneType"),
    (lambda t: t.fit(BATCHES, test=data.arrays(X, LABELS)), ArgumentError, r"\.batch\(size\)"),
    (lambda t: t.fit(BATCHES, 1.5), ArgumentError, "epochs=1.5"),
    (lambda t: t.fit(iter(BATCHES), 2), ArgumentError, "empty after one epoch"),
    (lambda t: t.fit(BATCHES, on_event="print"), ArgumentError, "on_event='print'"),
    (lambda t: t.fit([]), DataError, "training data gave no batches"),
    (lambda t: t.evaluate([]), DataError, "test data gave no batches"),
    (lambda t: t.fit([(X[:0], LABELS[:0])]), DataError, "no samples"),
    (lambda t: t.fit([(X, LABELS - 1)]), dm.RangeError, "epoch 1, batch 1: .*label -1"),
    (lambda t: t.fit([(X * np.inf, LABELS)]), dm.NonFiniteError, "epoch 1, batch 1: .*the loss holds nan"),
    (lambda t: t.evaluate([(X, LABELS + 1)]), dm.RangeError, "label 3"),
    (lambda t: t.step(X), ArgumentError, "inputs and then the target"),
    (lambda t: t.step(X, X, LABELS), ArgumentError, r"layer Sequential: .*takes \(x\)"),
    (lambda t: t.step(X, LABELS[:5]), dm.ShapeError, r"\(10, 3\) and labels of shape \(5,\)"),
    (lambda t: t.step(X[0], LABELS[0]), dm.ShapeError, r"logits of shape \(3,\)"),
    (lambda t: t.step(X, ["cat"] * 10), dm.DTypeError, "real numbers"),
    (lambda t: t.predict(BATCHES), dm.DTypeError, r"layer 0 \(Linear\): got a Pipeline"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained_before_any_update(mistake, error, message):
    trainer = trainer_of()
    with pytest.raises(error, match=message):
        mistake(trainer)
    assert trainer.optimizer.steps == 0


def test_a_half_read_iterator_is_refused_and_a_fresh_one_goes_on():
    batches = [(np.full((2, 3), n, "f"), np.zeros(2, int)) for n in range(4)]
    trainer, half_read = dm.Trainer(nn.Linear(2), nn.cross_entropy, optim.SGD(0.1)), iter(batches)
    trainer.fit(half_read, on_event=lambda event: isinstance(event, dm.train.StepEnd) and trainer.stop())
    with pytest.raises(dm.DataError, match="needs a fresh one"):
        trainer.fit(half_read)
    trainer.fit(iter(batches))
    assert (trainer.epoch, trainer.optimizer.steps) == (1, 4)
