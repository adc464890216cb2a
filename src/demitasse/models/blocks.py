"""What several models share."""

from demitasse import nn


def conv_bn(channels: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True) -> list[nn.Module]:
    """The convolution has no bias, since batch norm would cancel it."""
    conv = nn.Conv2d(channels, size, stride=stride, padding="same", groups=groups, bias=False)
    return [conv, nn.BatchNorm(), *([nn.ReLU()] if relu else [])]


def pooled_classifier(classes: int) -> list[nn.Module]:
    return [nn.GlobalAvgPool(), nn.Linear(classes)]
