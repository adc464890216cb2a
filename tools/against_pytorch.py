"""Compare the pretrained nets with the same weights in PyTorch, and show what they see in some pictures.

It needs torch, and fetches the weights from Hugging Face: 0.7 GB for all four. The PyTorch nets are written here from
the papers, and share nothing with ours but the file.
"""

import argparse
import sys

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional as F

import demitasse as dm
from demitasse import data, models

TOLERANCE = 1e-3  # on logits, which reach about 10


def conv_bn(w, x, conv, norm, stride=1):
    weight = w[f"{conv}.weight"]
    x = F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=x.shape[1] // weight.shape[1])
    return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")))


def dense(w, x, name):
    return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])


def blocks(w, stage):
    """The names of a stage's blocks."""
    return [f"{stage}.{n}" for n in range(10) if f"{stage}.{n}.bn1.weight" in w]


def resnet(w, x):
    x = F.max_pool2d(F.relu(conv_bn(w, x, "conv1", "bn1", 2)), 3, 2, 1)
    for stage in 1, 2, 3, 4:
        for number, block in enumerate(blocks(w, f"layer{stage}")):
            stride = 2 if stage > 1 and number == 0 else 1
            strides = [1, stride, 1] if f"{block}.conv3.weight" in w else [stride, 1]
            y = x
            for n, step in enumerate(strides, 1):
                y = conv_bn(w, y if n == 1 else F.relu(y), f"{block}.conv{n}", f"{block}.bn{n}", step)
            if f"{block}.downsample.0.weight" in w:
                x = conv_bn(w, x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = F.relu(x + y)
    return dense(w, x.mean((2, 3)), "fc")


def mobilenet_v2(w, x):
    x = F.relu6(conv_bn(w, x, "conv_stem", "bn1", 2))
    x = F.relu6(conv_bn(w, x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = conv_bn(w, x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, stride in enumerate([2, 2, 2, 1, 2, 1], 1):
        for number, block in enumerate(blocks(w, f"blocks.{stage}")):
            y = F.relu6(conv_bn(w, x, f"{block}.conv_pw", f"{block}.bn1"))
            y = F.relu6(conv_bn(w, y, f"{block}.conv_dw", f"{block}.bn2", 1 if number else stride))
            y = conv_bn(w, y, f"{block}.conv_pwl", f"{block}.bn3")
            x = x + y if number else y
    return dense(w, F.relu6(conv_bn(w, x, "conv_head", "bn2")).mean((2, 3)), "classifier")


def vgg16(w, x):
    def conv_relu(x, name, padding):
        return F.relu(F.conv2d(x, w[f"{name}.weight"], w[f"{name}.bias"], padding=padding))

    for stage in (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28):
        for number in stage:
            x = conv_relu(x, f"features.{number}", 1)
        x = F.max_pool2d(x, 2)
    return dense(w, conv_relu(conv_relu(x, "pre_logits.fc1", 0), "pre_logits.fc2", 0).flatten(1), "head.fc")


NETS = {
    "resnet18": ("timm/resnet18.a1_in1k", resnet),
    "resnet50": ("timm/resnet50.a1_in1k", resnet),
    "mobilenet_v2": ("timm/mobilenetv2_100.ra_in1k", mobilenet_v2),
    "vgg16": ("timm/vgg16.tv_in1k", vgg16),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", help="photographs")
    parser.add_argument("--nets", nargs="+", choices=NETS, default=list(NETS))
    args = parser.parse_args()
    [(pictures,)] = models.imagenet_input(data.pictures(args.pictures)).batch(len(args.pictures))
    classes, differences = models.imagenet_classes(), []
    for name in args.nets:
        repository, oracle = NETS[name]
        weights = load_file(hf_hub_download(repository, "model.safetensors"))
        expected = oracle(weights, torch.tensor(np.asarray(pictures))).numpy()
        model = getattr(models, name)(pretrained=True)
        eager, compiled = model(pictures).numpy(), dm.compile(model)(pictures).numpy()
        differences.append(np.abs(np.stack([eager, compiled]) - expected).max())
        print(f"{name}: logits differ by at most {differences[-1]:.1e}")
        for path, odds in zip(args.pictures, dm.ops.softmax(compiled, 1).numpy(), strict=True):
            print(f"  {path}: {classes[odds.argmax()]} {odds.max():.2f}", flush=True)
    return 0 if np.max(differences) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
