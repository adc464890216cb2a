"""A ResNet in Fluid's layers, and ImageNet weights for it, written out as Fluid variables.

The captioning and metric learning examples start from it. Run by itself, with `demitasse run`, it writes the variables.
"""

import argparse
import sys
from itertools import count
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

from demitasse import DemitasseError, models

# The blocks in each stage, and a block's convolutions as (size, multiple of the stage's width).
NETS = {
    "resnet18": ([2, 2, 2, 2], [(3, 1), (3, 1)]),
    "resnet50": ([3, 4, 6, 3], [(1, 1), (3, 1), (1, 4)]),
}
PARTS = ["weight", "scale", "shift", "mean", "variance"]  # of a convolution and its batch norm


def resnet(pictures, net, stages=4, rate=1.0):
    """The features of pictures from 0 to 1. They have a stride of 32 after four stages, and of 16 after three.

    `rate` scales the optimizer's learning rate for these layers. At 0 they are frozen, statistics included.
    """
    numbers = count()

    def conv_bn(x, channels, size, stride=1, act=None):
        number = next(numbers)
        weight, scale, shift, mean, variance = (f"resnet.{number}.{part}" for part in PARTS)
        weight, scale, shift = (
            fluid.ParamAttr(name, learning_rate=rate, trainable=rate > 0) for name in (weight, scale, shift)
        )
        x = layers.conv2d(x, channels, size, stride, size // 2, param_attr=weight, bias_attr=False)
        return layers.batch_norm(
            x,
            act,
            param_attr=scale,
            bias_attr=shift,
            moving_mean_name=mean,
            moving_variance_name=variance,
            use_global_stats=rate == 0,
        )

    def block(x, width, stride):
        y, strided = x, [size for size, _ in convolutions].index(3)
        for place, (size, multiple) in enumerate(convolutions):
            act = "relu" if place < len(convolutions) - 1 else None
            y = conv_bn(y, width * multiple, size, stride if place == strided else 1, act)
        return layers.relu(y + (x if x.shape[1] == y.shape[1] else conv_bn(x, y.shape[1], 1, stride)))

    mean, std = (layers.assign(np.float32(x).reshape(3, 1, 1)) for x in (models.IMAGENET_MEAN, models.IMAGENET_STD))
    x = conv_bn((pictures - mean) / std, 64, 7, 2, "relu")
    x = layers.pool2d(x, 3, "max", 2, 1)
    depths, convolutions = NETS[net]
    for stage, depth in enumerate(depths[:stages]):
        for number in range(depth):
            x = block(x, 64 * 2**stage, 2 if stage and not number else 1)
    return x


def in_resnet(variable):
    """The predicate by which a program loads the variables, and no others."""
    return fluid.io.is_parameter(variable) and variable.name.startswith("resnet.")


def write_variables(folder, net, weights=None):
    """Write a file for each variable, as `save_params` does. The weights come from a folder, or from Hugging Face."""
    # The native net has the same layers in the same order, and then its classifier.
    variables = getattr(models, net)(pretrained=weights or True)[:-1].named_variables().values()
    state = {f"resnet.{n // len(PARTS)}.{PARTS[n % len(PARTS)]}": np.asarray(x) for n, x in enumerate(variables)}
    program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(program, startup), fluid.unique_name.guard():
        resnet(fluid.data("pictures", [None, 3, 224, 224]), net)
    with fluid.scope_guard(fluid.Scope()):
        executor.run(startup)
        fluid.set_program_state(program, state)
        fluid.io.save_params(executor, str(folder), program)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", choices=NETS)
    parser.add_argument("out", type=Path, help="the folder for the variables")
    parser.add_argument("--weights", type=Path, help="a folder with timm's model.safetensors, in place of Hugging Face")
    arguments = parser.parse_args()
    try:
        write_variables(arguments.out, arguments.net, arguments.weights)
    except DemitasseError as error:
        sys.exit(f"error: {error}")
