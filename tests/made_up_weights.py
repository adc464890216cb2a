"""Random weights under timm's names. The names and shapes are written out here, and not taken from our nets."""

import numpy as np
from safetensors.numpy import save_file


def resnet_weights(name):
    random, weights = np.random.default_rng(0), {}

    def conv_bn(conv, norm, channels, before, size):
        values = random.random((channels, before, size, size), np.float32) - 0.5
        weights[f"{conv}.weight"] = values * np.float32(3 / size / before**0.5)
        for part, low in ("weight", 0.7), ("bias", -0.2), ("running_mean", -0.2), ("running_var", 0.8):
            weights[f"{norm}.{part}"] = low + 0.4 * random.random(channels, np.float32)
        weights[f"{norm}.num_batches_tracked"] = np.array(7)

    conv_bn("conv1", "bn1", 64, 3, 7)
    channels = 64
    for stage, depth in enumerate([2, 2, 2, 2] if name == "resnet18" else [3, 4, 6, 3]):
        width = 64 << stage
        convs = [(width, 3), (width, 3)] if name == "resnet18" else [(width, 1), (width, 3), (4 * width, 1)]
        for block in (f"layer{stage + 1}.{number}" for number in range(depth)):
            if channels != convs[-1][0]:
                conv_bn(f"{block}.downsample.0", f"{block}.downsample.1", convs[-1][0], channels, 1)
            for number, (filters, size) in enumerate(convs, 1):
                conv_bn(f"{block}.conv{number}", f"{block}.bn{number}", filters, channels, size)
                channels = filters
    weights["fc.weight"] = (random.random((1000, channels), np.float32) - 0.5) / 10
    weights["fc.bias"] = random.random(1000, np.float32)
    return weights


def written(folder, weights):
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    return folder
