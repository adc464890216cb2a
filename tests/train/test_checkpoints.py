from pathlib import Path

import numpy as np
import pytest

import demitasse as dm
from demitasse import data, nn, optim
from demitasse.core import threads
from demitasse.io.tensor_files import read_tensors, write_tensors
from demitasse.train import EpochEnd, StepEnd

PICTURES, LABELS = np.random.default_rng(0).random((22, 3, 12, 12), "float32"), np.arange(22) % 3
FIXTURES = Path(__file__).parent.parent / "fixtures"


def augmented(batch=8):
    return data.arrays(PICTURES, LABELS).shuffle().random_crop(12, padding=2).random_flip().batch(batch).prefetch()


def new_trainer(seed, classes=3, optimizer=optim.Adam):
    dm.seed(seed)
    body = nn.Sequential(nn.Conv2d(16, 3, padding="same"), nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.3))
    model = nn.Sequential(nn.Conv2d(16, 3), nn.Residual(body), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(classes))
    return dm.Trainer(model, nn.cross_entropy, optimizer(optim.cosine_decay(0.01, 9)))


def bits(trainer, path):
    trainer.save_checkpoint(path := path.with_name("bits"))
    return path.read_bytes()


def stopper(trainer, steps):
    return lambda event: trainer.stop() if isinstance(event, StepEnd) and event.step == steps else None


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.safetensors"


@pytest.fixture
def stopped(path):
    """A trainer within its second epoch, whose checkpoint is at `path`."""
    trainer = new_trainer(0)
    trainer.fit(augmented(), 3, on_event=stopper(trainer, 4))
    trainer.save_checkpoint(path)
    return trainer


@pytest.mark.parametrize("event", [1, 3, 4, 7], ids=["first step", "last step", "end of epoch", "mid-epoch"])
@pytest.mark.parametrize("used", [False, True], ids=["fresh", "used"])
def test_a_resumed_run_gives_the_bits_of_an_unbroken_one(path, event, used):
    unbroken, events = new_trainer(0), []

    def listen(latest):
        if len(events) == event:
            unbroken.save_checkpoint(path)
        events.append(latest)

    results = unbroken.fit(augmented(), 3, on_event=listen)
    resumed, later = new_trainer(1), []
    if used:
        resumed.fit(augmented())
    resumed.load_checkpoint(path)
    assert resumed.fit(augmented(), 3, on_event=later.append)[-1] == results[-1]
    assert bits(resumed, path) == bits(unbroken, path)
    expected = [e for e in events[event + 1 :] if isinstance(e, StepEnd | EpochEnd)]
    assert [e for e in later if isinstance(e, StepEnd | EpochEnd)] == expected


def test_so_does_one_whose_batches_all_differ_in_shape(path):
    def take_steps(trainer, sizes):
        for size in sizes:
            trainer.step(PICTURES[:size], LABELS[:size])

    unbroken, resumed = new_trainer(0), new_trainer(1)
    take_steps(unbroken, range(2, 12))
    unbroken.save_checkpoint(path)
    resumed.load_checkpoint(path)
    for trainer in unbroken, resumed:
        take_steps(trainer, range(12, 15))
    assert bits(resumed, path) == bits(unbroken, path)


def test_a_stopped_run_goes_on_as_if_unbroken_even_on_a_new_pipeline(stopped, path):
    assert (stopped.epoch, stopped.optimizer.steps) == (1, 4)
    stopped.fit(augmented(), 3)
    unbroken = new_trainer(0)
    unbroken.fit(augmented(), 3)
    assert bits(stopped, path) == bits(unbroken, path)


def test_a_run_depends_on_its_seed_and_not_on_the_threads(path, monkeypatch):
    def run(seed, count):
        monkeypatch.setattr(threads, "_threads", count)
        trainer = new_trainer(seed)
        trainer.fit(augmented(16), 2)
        return bits(trainer, path)

    assert run(0, 1) == run(0, 2) == run(0, 2) == run(0, 5) != run(1, 2)


def test_a_model_with_a_layer_that_is_never_called_resumes(path):
    first, second = new_trainer(0), new_trainer(1)
    first.model.spare, second.model.spare = nn.Linear(2), nn.Linear(2)
    first.step(PICTURES, LABELS)
    first.save_checkpoint(path)
    second.load_checkpoint(path)
    assert second.step(PICTURES, LABELS) == first.step(PICTURES, LABELS)


def test_a_checkpoint_serves_as_weights_but_not_the_reverse(stopped, path):
    trainer = new_trainer(1)
    nn.load_weights(trainer.model, path)
    np.testing.assert_array_equal(trainer.predict(PICTURES), stopped.predict(PICTURES))
    nn.save_weights(trainer.model, path)
    with pytest.raises(dm.DataError, match="only weights"):
        trainer.load_checkpoint(path)


@pytest.mark.parametrize(
    ("options", "damage", "error", "message"),
    [
        ({"classes": 4}, lambda file: None, dm.ShapeError, r"4.bias is \(3,\) in the file, but \(4,\)"),
        ({"optimizer": optim.Nesterov}, lambda file: None, dm.DataError, "first_moment.*velocity"),
        ({}, lambda file: file.state.pop("position"), dm.DataError, "training state cannot be read"),
        ({}, lambda file: file.arrays.pop("model/1.body.3.stream"), dm.DataError, "lacks 1.body.3.stream"),
        ({}, lambda file: file.arrays.update({"optimizer/first_moment/4.bias": np.ones(2)}), dm.DataError, "fits no"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(stopped, path, options, damage, error, message):
    damage(file := read_tensors(path))
    write_tensors(path, file.kind, file.arrays, file.state)
    trainer = new_trainer(1, **options)
    trainer.step(PICTURES, LABELS)
    before = bits(trainer, path)
    with pytest.raises(error, match=message):
        trainer.load_checkpoint(path)
    assert bits(trainer, path) == before


def test_an_epoch_cannot_be_finished_on_other_data(stopped):
    with pytest.raises(dm.DataError, match="epoch of 3 batches, but these data have 6"):
        stopped.fit(augmented(4), 3)
    with pytest.raises(dm.DataError, match="3 random stages, but these data have 0"):
        stopped.fit(data.arrays(PICTURES, LABELS).batch(8), 3)


def test_a_trained_variable_outside_the_model_is_not_lost_silently(path):
    temperature = dm.Variable(1.0)
    trainer = dm.Trainer(nn.Linear(3), lambda y, labels: nn.cross_entropy(y / temperature, labels), optim.SGD(0.1))
    trainer.step([[1.0]], [0])
    with pytest.raises(dm.DataError, match="is trained, but is not an attribute of the model"):
        trainer.save_checkpoint(path)


def tiny_trainer():
    """The fixtures hold this after one of the two steps on `TINY_DATA`: a velocity of -8, and a weight of 2."""
    model = nn.Sequential(nn.Linear(1, bias=False, init=nn.init.zeros), nn.Dropout(0, seed=7))
    return dm.Trainer(model, nn.mse_loss, optim.SGD(0.25, momentum=0.5))


TINY_DATA = data.arrays(np.ones((2, 1), "float32"), np.full((2, 1), 4, "float32")).shuffle(5).batch(1)


def test_weights_of_version_1_load():
    trainer = tiny_trainer()
    nn.load_weights(trainer.model, FIXTURES / "weights_v1.safetensors")
    assert trainer.predict([[3.0]]).tolist() == [[6]]


def test_a_checkpoint_of_version_1_resumes():
    trainer = tiny_trainer()
    trainer.load_checkpoint(FIXTURES / "checkpoint_v1.safetensors")
    assert trainer.fit(TINY_DATA) == [EpochEnd(1, 1, loss=(4**2 + 2**2) / 2, test={})]
    assert trainer.model[0].weight.item() == 2 - 0.25 * (0.5 * -8 - 4)
