"""A run that goes on from a checkpoint has the bits of an unbroken one."""

import io
import random
from pathlib import Path

import numpy as np
import pytest
from paddle_v2.nets import act, created, dense, draw, integer, layer, paddle

import demitasse as dm

FIXTURE = Path(__file__).with_name("checkpoint_version_1.safetensors")
event = paddle.event


def new_trainer(optimizer=paddle.optimizer.Adam):
    paddle.reset_graph()
    hidden = layer.dropout(layer.batch_norm(layer.fc(dense("x", 3), 6)), 0.4)
    cost = layer.classification_cost(layer.fc(hidden, 2, act.Softmax()), integer("label", 2))
    settings = {"learning_rate_schedule": "poly", "learning_rate_decay_a": 0.1, "learning_rate_decay_b": 0.5}
    average = paddle.optimizer.ModelAverage(0.5)
    return paddle.trainer.SGD(cost, created(cost), optimizer(learning_rate=0.05, model_average=average, **settings))


NOISE = [0.1]  # which each pass draws anew


def samples():
    for number, x in enumerate(draw(20, 3)):
        yield x + np.random.normal(0, NOISE[0], 3), number % 2


READER = paddle.batch(paddle.reader.shuffle(samples, 6), 4)


def outcome(trainer, handler=lambda happening: None, reader=READER):
    def handle(happening):
        if isinstance(happening, event.BeginPass):
            NOISE[0] = random.random() / 10
            np.random.seed(happening.pass_id)
        if isinstance(happening, event.EndIteration) and happening.batch_id == 1:
            trainer.test(reader)  # which draws from the generators that the training's reader uses
        handler(happening)

    trainer.train(reader, 3, handle)
    trainer.save_parameter_to_tar(averages := io.BytesIO())
    return [trainer._parameters[name].tobytes() for name in trainer._parameters], averages.getvalue()


def saving(trainer, path, kind, batch_id):
    def handle(happening):
        if isinstance(happening, kind) and (happening.pass_id, getattr(happening, "batch_id", None)) == (1, batch_id):
            trainer.save_checkpoint(path)

    return handle


@pytest.mark.parametrize(
    ("kind", "batch_id"),
    [
        (event.BeginPass, None),
        (event.EndPass, None),
        (event.BeginIteration, 2),
        *((event.EndIteration, n) for n in range(5)),
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(kind, batch_id, tmp_path):
    first = new_trainer()
    unbroken = outcome(first, saving(first, tmp_path / "saved", kind, batch_id))
    second = new_trainer()
    second.load_checkpoint(tmp_path / "saved")
    assert outcome(second) == unbroken


def test_so_has_one_that_was_saved_again_as_it_began(tmp_path):
    first, second, third = new_trainer(), new_trainer(), new_trainer()
    unbroken = outcome(first, saving(first, tmp_path / "saved", event.EndIteration, 1))
    second.load_checkpoint(tmp_path / "saved")
    outcome(second, saving(second, tmp_path / "again", event.BeginPass, None))
    third.load_checkpoint(tmp_path / "again")
    assert outcome(third) == unbroken


def test_so_has_one_whose_batches_all_differ_in_size(tmp_path):
    def reader():
        return ([(x, number % 2) for number, x in enumerate(rows[:size])] for size in range(2, 22))

    rows, first = draw(22, 3), new_trainer()
    unbroken = outcome(first, saving(first, tmp_path / "saved", event.EndIteration, 12), reader)
    second = new_trainer()
    second.load_checkpoint(tmp_path / "saved")
    assert outcome(second, reader=reader) == unbroken


def test_so_has_one_that_crops_in_threads(tmp_path):
    def cropped(label):
        return paddle.image.random_crop(picture, 1).ravel(), label

    picture = draw(9, 9, 3)
    reader = paddle.batch(paddle.reader.xmap_readers(cropped, paddle.reader.shuffle(lambda: [0, 1] * 10, 6), 3, 8), 4)
    first = new_trainer()
    unbroken = outcome(first, saving(first, tmp_path / "saved", event.EndIteration, 2), reader)
    second = new_trainer()
    second.load_checkpoint(tmp_path / "saved")
    assert outcome(second, reader=reader) == unbroken


def test_version_1_still_resumes():
    trainer, events = new_trainer(), []
    trainer.load_checkpoint(FIXTURE)
    trainer.train(READER, 2, events.append)
    assert [(e.pass_id, e.batch_id) for e in events if isinstance(e, event.EndIteration)] == [(1, 3), (1, 4)]


def test_mistakes(tmp_path):
    with pytest.raises(dm.DataError, match=r"does not fit the model, and nothing was loaded: .*optimizer/"):
        new_trainer(paddle.optimizer.Momentum).load_checkpoint(FIXTURE)
    trainer = new_trainer()
    with pytest.raises(dm.ArgumentError, match="in the middle of a step"):
        outcome(trainer, saving(trainer, tmp_path / "saved", event.EndForwardBackward, 0))
    trainer.load_checkpoint(FIXTURE)
    with pytest.raises(dm.DataError, match="3 batches into pass 1, but the reader gave only 2"):
        trainer.train(paddle.batch(samples, 10), 2)
