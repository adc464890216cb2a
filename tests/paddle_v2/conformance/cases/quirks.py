"""Where release 0.11.0 does not do what its options suggest. No other group depends on these."""

import paddle.v2 as paddle
from kit import P, regression

opt = paddle.optimizer


def case_adam_ignores_l2():
    return regression(lambda: opt.Adam(learning_rate=0.05, regularization=opt.L2Regularization(rate=5.0)))[1]


def case_zero_l2_rate_does_not_exempt():
    return regression(
        lambda: opt.Momentum(learning_rate=0.02, regularization=opt.L2Regularization(rate=2.0)),
        bias=P("b", l2_rate=0.0),
    )[1]


def case_adagrad_ignores_the_schedule():
    return regression(
        lambda: opt.AdaGrad(
            learning_rate=0.1, learning_rate_schedule="discexp", learning_rate_decay_a=0.1, learning_rate_decay_b=8
        )
    )[1]
