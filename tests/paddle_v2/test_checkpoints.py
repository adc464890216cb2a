"""A run that goes on from a checkpoint has the bits of an unbroken one."""

import io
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


def samples():
    for number, x in enumerate(draw(20, 3)):
        yield x + np.random.normal(0, 0.1, 3), number % 2


READER = paddle.batch(paddle.reader.shuffle(samples, 6), 4)


def outcome(trainer, handler=lambda happening: None):
    def handle(happening):
        if isinstance(happening, event.EndIteration) and happening.batch_id == 1:
            trainer.test(READER)  # which draws from the generators that the training's reader uses
        handler(happening)

    trainer.train(READER, 3, handle)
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
