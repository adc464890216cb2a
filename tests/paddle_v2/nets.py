"""Short ways to make and run v2 nets."""

import numpy as np

from demitasse.paddle import v2 as paddle

layer, act, types, Param = paddle.layer, paddle.activation, paddle.data_type, paddle.attr.Param


def dense(name, size, level=0, **frame):
    return layer.data(name, types.dense_vector(size, level), **frame)


def integer(name, size, level=0):
    return layer.data(name, types.integer_value(size, level))


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def created(outputs):
    """Parameters of which none is 0, as biases would be."""
    parameters = paddle.parameters.create(outputs)
    for seed, name in enumerate(sorted(parameters)):
        parameters[name] = draw(*parameters.get_shape(name), seed=seed)
    return parameters


def run(output, *columns, parameters=None, **options):
    return paddle.infer(output, parameters or created(output), list(zip(*columns, strict=True)), **options)


def one_step(cost, parameters, *columns, **options):
    """Train on one batch at a rate of 0. Return the last EndIteration, and the gradients."""
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=0), **options)
    events = []
    trainer.train(lambda: [list(zip(*columns, strict=True))], event_handler=events.append)
    return events[-2], {name: parameters.get_grad(name).reshape(parameters.get_shape(name)) for name in parameters}


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-5, strict=False)
    assert np.shape(got) == np.shape(want)
