"""Optimisers, regularisers, gradient clipping and learning-rate schedules: weights after a few steps."""

import numpy as np
import paddle.fluid as fluid
import paddle.fluid.layers as L
from kit import batch, case, executor, fetch, randn, start, steps, train, weights


def regression(**first_layer):
    hidden = L.fc(batch(randn(6, 3)), 4, act="tanh", **first_layer)
    return L.mean(L.square_error_cost(L.fc(hidden, 2), batch(2 * randn(6, 2))))


def fit(optimizer, **first_layer):
    return train(regression(**first_layer), optimizer, 5)


def fit_sparse_embedding(optimizer):
    """Each step touches different rows, so the fate of the untouched rows shows."""
    ids = fluid.data("ids", [None, 1], "int64")
    loss = L.mean(L.square(L.embedding(ids, [5, 2], is_sparse=True) - 1))
    optimizer.minimize(loss)
    start()
    losses = [
        executor().run(feed={"ids": np.array(rows, "int64")[:, None]}, fetch_list=[loss])[0]
        for rows in ([0, 1, 1], [2], [0, 3], [2, 2])
    ]
    return dict(weights(), loss=np.stack(losses))


def schedule(rate):
    loss = regression()
    fluid.optimizer.SGD(rate).minimize(loss)
    start()
    return dict(steps(9, rate=rate), **weights())


@case
def sgd():
    return fit(fluid.optimizer.SGD(0.1))


@case
def momentum():
    return fit(fluid.optimizer.Momentum(0.1, 0.9))


@case
def momentum_nesterov():
    return fit(fluid.optimizer.MomentumOptimizer(learning_rate=0.1, momentum=0.8, use_nesterov=True))


@case
def adam():
    return fit(fluid.optimizer.Adam(0.05))


@case
def adam_large_epsilon():
    return fit(fluid.optimizer.AdamOptimizer(0.1, beta1=0.5, beta2=0.9, epsilon=0.1))


@case
def adagrad():
    return fit(fluid.optimizer.Adagrad(0.2, epsilon=0.05, initial_accumulator_value=0.1))


@case
def rmsprop():
    return fit(fluid.optimizer.RMSProp(0.02))


@case
def rmsprop_centered_with_momentum():
    return fit(fluid.optimizer.RMSPropOptimizer(0.03, rho=0.8, epsilon=0.05, momentum=0.5, centered=True))


@case
def adadelta_ignores_its_learning_rate():
    """Not quite the published algorithm either; the README has the formula."""
    return fit(fluid.optimizer.AdadeltaOptimizer(0.001, epsilon=0.01, rho=0.9))


@case
def adamax():
    return fit(fluid.optimizer.AdamaxOptimizer(0.1, beta2=0.9, epsilon=0.01))


@case
def short_and_long_names_agree():
    names = ["SGD", "Momentum", "Adam", "Adagrad", "RMSProp", "Adadelta", "Adamax"]
    return {name: getattr(fluid.optimizer, name) is getattr(fluid.optimizer, name + "Optimizer") for name in names}


@case
def sparse_sgd():
    return fit_sparse_embedding(fluid.optimizer.SGDOptimizer(0.5))


@case
def sparse_adam_moves_untouched_rows():
    return fit_sparse_embedding(fluid.optimizer.Adam(0.1))


@case
def sparse_adagrad():
    return fit_sparse_embedding(fluid.optimizer.AdagradOptimizer(0.3))


@case
def l2_decay_includes_biases():
    return fit(fluid.optimizer.Momentum(0.1, 0.9, regularization=fluid.regularizer.L2Decay(0.2)))


@case
def l1_decay():
    return fit(fluid.optimizer.SGD(0.1, regularization=fluid.regularizer.L1Decay(0.1)))


@case
def parameter_regularizer_wins():
    optimizer = fluid.optimizer.Adam(
        0.05, regularization=fluid.regularizer.L2DecayRegularizer(regularization_coeff=0.3)
    )
    return fit(optimizer, param_attr=fluid.ParamAttr(regularizer=fluid.regularizer.L1DecayRegularizer(0.2)))


@case
def parameter_learning_rate_and_freezing():
    return fit(
        fluid.optimizer.Momentum(0.1, 0.9),
        param_attr=fluid.ParamAttr(learning_rate=0.2),
        bias_attr=fluid.ParamAttr(trainable=False),
    )


@case
def clip_by_value():
    return fit(fluid.optimizer.SGD(0.3, grad_clip=fluid.clip.GradientClipByValue(max=0.1, min=-0.05)))


@case
def clip_by_norm():
    return fit(fluid.optimizer.SGD(0.3, grad_clip=fluid.clip.GradientClipByNorm(0.3)))


@case
def clip_by_global_norm():
    return fit(fluid.optimizer.SGD(0.3, grad_clip=fluid.clip.GradientClipByGlobalNorm(0.5)))


@case
def set_gradient_clip_comes_before_decay():
    loss = regression()
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(clip_norm=0.3))
    return train(loss, fluid.optimizer.SGD(0.3, regularization=fluid.regularizer.L2Decay(0.3)))


@case
def minimize_parameter_list():
    return train(regression(), fluid.optimizer.SGD(0.2), parameter_list=["fc_1.w_0", "fc_0.b_0"])


@case
def minimize_no_grad_set():
    return train(regression(), fluid.optimizer.SGD(0.2), no_grad_set={"fc_1.w_0"})


@case
def minimize_returns_parameters_and_gradients():
    _, pairs = fluid.optimizer.SGD(0.1).minimize(regression())
    start()
    return dict(fetch(**{p.name: g for p, g in pairs}), names=sorted((p.name, g.name) for p, g in pairs))


@case
def backward_then_apply_gradients():
    loss, optimizer = regression(), fluid.optimizer.SGD(0.1)
    optimizer.apply_gradients([(p, g * 3) for p, g in optimizer.backward(loss)])
    start()
    return dict(steps(3, loss=loss), **weights())


@case
def exponential_decay():
    return schedule(L.exponential_decay(0.1, 3, 0.5))


@case
def exponential_decay_staircase():
    return schedule(L.exponential_decay(0.1, 4, 0.5, staircase=True))


@case
def natural_exp_and_inverse_time_decay():
    return schedule(L.natural_exp_decay(0.05, 2, 0.5) + L.inverse_time_decay(0.05, 2, 0.5))


@case
def polynomial_decay():
    return schedule(L.polynomial_decay(0.1, 6, end_learning_rate=0.01, power=2.0))


@case
def piecewise_decay():
    return schedule(L.piecewise_decay([2, 5], [0.1, 0.05, 0.01]))


@case
def cosine_decay():
    return schedule(L.cosine_decay(0.1, step_each_epoch=2, epochs=5))


@case
def noam_decay():
    return schedule(L.learning_rate_scheduler.noam_decay(16, 4))


@case
def linear_warmup():
    return schedule(L.linear_lr_warmup(L.piecewise_decay([6], [0.1, 0.02]), 4, 0.01, 0.1))


@case
def global_learning_rate_can_be_fetched():
    """The method is private, but the official example models log the rate this way."""
    optimizer = fluid.optimizer.Momentum(L.piecewise_decay([2], [0.1, 0.01]), 0.9)
    optimizer.minimize(regression())
    start()
    return steps(4, rate=optimizer._global_learning_rate().name)
