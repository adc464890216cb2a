"""Two nets for small pictures, and the training loop that the picture examples share."""

import argparse
import random
from pathlib import Path

import numpy as np
import paddle.v2 as paddle

layer, activation = paddle.layer, paddle.activation


def vgg(image, classes):
    """Thirteen convolutions with batch norm, in five groups that each halve the picture."""
    x, channels = image, 3
    for filters, drop_rates in (64, [0.3]), (128, [0.4]), (256, [0.4, 0.4]), (512, [0.4, 0.4]), (512, [0.4, 0.4]):
        x = paddle.networks.img_conv_group(
            input=x,
            num_channels=channels,
            conv_num_filter=[filters] * (len(drop_rates) + 1),
            conv_with_batchnorm=True,
            conv_batchnorm_drop_rate=[*drop_rates, 0],
            pool_size=2,
            pool_stride=2,
        )
        channels = filters
    x = layer.fc(layer.dropout(x, 0.5), 512, act=activation.Linear())
    x = layer.batch_norm(x, layer_attr=paddle.attr.Extra(drop_rate=0.5))
    return layer.fc(layer.fc(x, 512, act=activation.Linear()), classes, act=activation.Softmax())


def resnet(image, classes):
    """ResNet-20."""

    def normalised(x, filters, size, stride, act):
        x = layer.img_conv(x, size, filters, stride=stride, padding=size // 2, act=activation.Linear(), bias_attr=False)
        return layer.batch_norm(x, act=act)

    x = normalised(image, 16, 3, 1, activation.Relu())
    for filters in [16] * 3 + [32] * 3 + [64] * 3:
        stride = filters // x.num_filters
        branch = normalised(normalised(x, filters, 3, stride, activation.Relu()), filters, 3, 1, activation.Linear())
        shortcut = x if stride == 1 else normalised(x, filters, 1, stride, activation.Linear())
        x = layer.addto([branch, shortcut], act=activation.Relu())
    return layer.fc(layer.img_pool(x, x.width, pool_type=paddle.pooling.Avg()), classes, act=activation.Softmax())


NETS = {"vgg": vgg, "resnet": resnet}


def options(description, net, batch_size):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--net", choices=NETS, default=net)
    parser.add_argument("--passes", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=batch_size)
    parser.add_argument("--out", type=Path, default=Path("runs/paddle_v2"), help="the folder for each pass's tar")
    parser.add_argument("--seed", type=int, default=1, help="from 1; the same seed gives the same run")
    return parser


def start(seed):
    paddle.init(use_gpu=False, seed=seed)  # initial values and dropout
    random.seed(seed)  # shuffles
    np.random.seed(seed)  # crops and flips


def build(net, classes, batch_size, samples_to_decay):
    """Return the net's probabilities, its parameters and their trainer."""
    image = layer.data("image", paddle.data_type.dense_vector(3 * 32 * 32), height=32, width=32)
    probabilities = NETS[net](image, classes)
    cost = layer.classification_cost(probabilities, layer.data("label", paddle.data_type.integer_value(classes)))
    parameters = paddle.parameters.create(cost)
    # Gradients are summed over a batch: these are the usual 0.1 and 0.0002 for a mean over 128 samples.
    optimizer = paddle.optimizer.Momentum(
        momentum=0.9,
        learning_rate=0.1 / 128,
        regularization=paddle.optimizer.L2Regularization(0.0002 * batch_size),
        learning_rate_schedule="discexp",
        learning_rate_decay_a=0.1,
        learning_rate_decay_b=samples_to_decay,
    )
    return probabilities, parameters, paddle.trainer.SGD(cost, parameters, optimizer)


def train(trainer, train_reader, test_reader, args):
    def on_event(event):
        if isinstance(event, paddle.event.EndIteration) and event.batch_id % 100 == 0:
            print(f"pass {event.pass_id}, batch {event.batch_id}: cost {event.cost:.3f}", flush=True)
        if isinstance(event, paddle.event.EndPass):
            with open(args.out / f"pass_{event.pass_id}.tar", "wb") as file:
                trainer.save_parameter_to_tar(file)
            tested = trainer.test(paddle.batch(test_reader, args.batch_size))
            seen, unseen = (metrics["classification_error_evaluator"] for metrics in (event.metrics, tested.metrics))
            print(f"pass {event.pass_id}: training error {seen:.3f}, test error {unseen:.3f}", flush=True)

    args.out.mkdir(parents=True, exist_ok=True)
    trainer.train(paddle.batch(train_reader, args.batch_size), args.passes, on_event)
