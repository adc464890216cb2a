"""Update rules, on one linear layer with a squared-error cost (see kit.regression)."""

import paddle.v2 as paddle
from kit import P, read_tar, regression, saved

opt = paddle.optimizer


def l2():
    return opt.L2Regularization(rate=0.5)


def case_defaults_sum_the_gradient():
    return regression(lambda: opt.Momentum(momentum=0))[1]


def case_momentum_with_l2():
    return regression(lambda: opt.Momentum(momentum=0.9, learning_rate=0.02, regularization=l2()))[1]


def case_adam():
    """A large epsilon shows where it is added."""
    return regression(lambda: opt.Adam(learning_rate=0.05, beta1=0.8, epsilon=0.01))[1]


def case_adamax():
    return regression(lambda: opt.Adamax(learning_rate=0.05, beta2=0.9))[1]


def case_adagrad():
    return regression(lambda: opt.AdaGrad(learning_rate=0.1, regularization=l2()))[1]


def case_decayed_adagrad():
    return regression(lambda: opt.DecayedAdaGrad(learning_rate=0.05, regularization=l2()))[1]


def case_adadelta():
    return regression(lambda: opt.AdaDelta(learning_rate=0.7, epsilon=1e-3, regularization=l2()))[1]


def case_rmsprop():
    return regression(lambda: opt.RMSProp(learning_rate=0.05, rho=0.8, regularization=l2()))[1]


def case_per_parameter_settings():
    return regression(
        lambda: opt.Momentum(momentum=0.9, learning_rate=0.02, regularization=l2()),
        weight=P("w", learning_rate=0.5, l2_rate=2.0, momentum=0.3),
        bias=P("b", is_static=True),
    )[1]


def case_clipping_is_per_element():
    return regression(
        lambda: opt.Momentum(momentum=0.5, learning_rate=0.05, regularization=l2(), gradient_clipping_threshold=0.8)
    )[1]


def case_model_average_shows_in_the_saved_tar():
    trainer, report = regression(
        lambda: opt.Momentum(momentum=0, learning_rate=0.02, model_average=opt.ModelAverage(average_window=0.5)),
        passes=4,
    )
    for name, entry in read_tar(saved(trainer))[1].items():
        report["saved " + name] = entry["values"]
    return report
