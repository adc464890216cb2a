import gzip
import random

import numpy as np
import paddle.v2 as paddle
from kit import BATCH, COUNT, LABELS, PICTURES, RANK, SENTENCES, TESTED, case, error_of, flat, trained, warnings_of
from paddle.v2 import data_type, layer

SAMPLES = list(zip(PICTURES.reshape(-1, 36), LABELS.tolist(), strict=True))


def dense(width=8, **options):
    return layer.fc(layer.data("x", data_type.dense_vector(36)), width, name="hidden", **options)


def noisy():
    return layer.dropout(layer.batch_norm(dense()), 0.5)


def recurrent():
    words = layer.data("x", data_type.integer_value_sequence(20))
    table = layer.embedding(words, 4, param_attr=paddle.attr.Param(sparse_update=True))
    return layer.last_seq(paddle.networks.simple_lstm(table, 4))


def momentum():
    decay = paddle.optimizer.L2Regularization(0.1)
    return paddle.optimizer.Momentum(0.9, learning_rate=0.02, regularization=decay, gradient_clipping_threshold=1.0)


def model_of(features=dense, optimizer=momentum):
    paddle.reset_graph()
    paddle.init(seed=1 + RANK)
    random.seed(RANK)
    scores = layer.fc(features(), 3, act=paddle.activation.Softmax())
    cost = layer.classification_cost(scores, layer.data("label", data_type.integer_value(3)))
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, optimizer())
    return trainer, lambda: [parameters.get(name) for name in parameters.names()]


def reader_of(samples):
    return paddle.batch(paddle.reader.shuffle(lambda: iter(samples), 100), BATCH)


def fitted(trainer, weights, samples=SAMPLES):
    told = []

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration):
            told.append([event.cost, *event.metrics.values()])
        if isinstance(event, paddle.event.EndPass):
            test = trainer.test(paddle.batch(lambda: iter(samples[:TESTED]), BATCH))
            told.append([*event.metrics.values(), test.cost, *test.metrics.values()])

    return trained(weights, lambda: trainer.train(reader_of(samples), 2, on_event) or told)


@case
def train():
    return fitted(*model_of())


@case
def fewer_samples_than_ranks():
    return fitted(*model_of(), SAMPLES[: BATCH + 1])


@case
def sequences_and_a_sparse_table():
    """A dict's values serve as a list, though they cannot be pickled."""
    sentences = [dict(enumerate(words)).values() for words in SENTENCES]
    model = model_of(recurrent, lambda: paddle.optimizer.Momentum(0, learning_rate=0.05))
    return fitted(*model, list(zip(sentences, LABELS.tolist(), strict=True)))


def saving(features, name):
    (trainer, weights), path = model_of(features), f"{name}-{COUNT}"

    def save(event):
        if isinstance(event, paddle.event.EndIteration) and (event.pass_id, event.batch_id) == (0, 1):
            trainer.save_checkpoint(path)

    trainer.train(reader_of(SAMPLES), 2, save)
    return flat(weights()), path


@case
def exact_resume():
    (whole, path), (again, weights) = saving(noisy, "v2-exact"), model_of(noisy)
    again.load_checkpoint(path)
    again.train(reader_of(SAMPLES), 2)
    return whole, flat(weights())


@case
def resume_from_two():
    saving(dense, "v2")
    again, weights = model_of()
    again.load_checkpoint("v2-2")
    return trained(weights, lambda: again.train(reader_of(SAMPLES), 2) or [0])


@case
def tar():
    """The ranks' weights differ, since nothing has been trained."""
    trainer, weights = model_of()
    with gzip.open(f"v2-{COUNT}.tar.gz", "wb") as file:
        trainer.save_parameter_to_tar(file)
    return flat(weights())


@case
def dropout_reach():
    """The share of units that get a gradient from one batch of two samples a rank."""
    trainer, _ = model_of(lambda: dense(2000, layer_attr=paddle.attr.Extra(drop_rate=0.5)))
    found = []

    def on_event(event):
        if isinstance(event, paddle.event.EndForwardBackward):
            found.append(np.mean(trainer._parameters.get_grad("_hidden.wbias") != 0))

    trainer.train(lambda: iter([SAMPLES[: 2 * COUNT]]), 1, on_event)
    return found[0]


@case
def own_test_data():
    trainer, _ = model_of()
    return warnings_of(lambda: trainer.test(lambda: iter([SAMPLES[RANK:][:BATCH]])))


@case
def different_nets():
    trainer, _ = model_of(lambda: dense(8 + RANK))
    return error_of(lambda: trainer.train(reader_of(SAMPLES)))
