"""The rate in force on each batch, as a multiple of learning_rate.

Three passes of batches of 4, 4 and 2: the sample count is 4, 8, 10, 14, 18, 20, 24, 28, 30.
"""

import numpy as np
import paddle.v2 as paddle
from kit import P, batches, dense, flat


def rates(schedule, a=0.0, b=0.0, args=""):
    out = paddle.layer.fc(
        input=dense("x", 1), size=1, act=paddle.activation.Linear(), param_attr=P("w"), bias_attr=False
    )
    cost = paddle.layer.square_error_cost(input=out, label=dense("y", 1))
    parameters = paddle.parameters.create(cost)
    parameters.set("w", np.ones((1, 1), np.float32))
    optimizer = paddle.optimizer.Momentum(
        momentum=0,
        learning_rate=0.01,
        learning_rate_schedule=schedule,
        learning_rate_decay_a=a,
        learning_rate_decay_b=b,
        learning_rate_args=args,
    )
    history = [1.0]

    def handler(event):
        if isinstance(event, paddle.event.EndIteration):
            history.append(flat(parameters, "w")[0])

    paddle.trainer.SGD(cost, parameters, optimizer).train(
        batches([([1.0], [0.0])] * 10, 4), num_passes=3, event_handler=handler
    )
    w = np.array(history)  # each step multiplies w by 1 - 2 * batch size * rate
    return {"factor": (1 - w[1:] / w[:-1]) / (2 * np.array([4, 4, 2] * 3)) / 0.01}


def case_constant():
    return rates("constant", 0.5, 4)


def case_poly():
    return rates("poly", 0.1, 0.75)


def case_caffe_poly():
    return rates("caffe_poly", 25, 2)


def case_exp():
    return rates("exp", 0.5, 10)


def case_discexp():
    return rates("discexp", 0.5, 10)


def case_linear():
    return rates("linear", 0.0004, 0.002)


def case_manual():
    return rates("manual", args="8:1.0,18:0.5,24:0.25")


def case_pass_manual():
    return rates("pass_manual", args="0:1.0,1:0.5,5:0.25")
