"""Residual nets (He et al., 2016). A shortcut that changes the shape is a 1x1 convolution with batch norm."""

from collections.abc import Callable

from demitasse import nn
from demitasse.models.blocks import conv_bn, pooled_classifier


def _basic(width: int, stride: int) -> list[nn.Module]:
    return [*conv_bn(width, 3, stride), *conv_bn(width, 3, relu=False)]


def _bottleneck(width: int, stride: int) -> list[nn.Module]:
    return [*conv_bn(width // 4, 1, stride), *conv_bn(width // 4, 3), *conv_bn(width, 1, relu=False)]


def _stages(body: Callable[[int, int], list[nn.Module]], before: int, counts: dict[int, int]) -> list[nn.Module]:
    """`counts` has the number of blocks of each width. Every stage but the first halves the map."""
    stages: list[nn.Module] = []
    for width, count in counts.items():
        layers: list[nn.Module] = []
        for _ in range(count):
            stride = 2 if stages and not layers else 1
            shortcut = nn.Sequential(*conv_bn(width, 1, stride, relu=False)) if width != before else None
            layers += [nn.Residual(nn.Sequential(*body(width, stride)), shortcut), nn.ReLU()]
            before = width
        stages.append(nn.Sequential(*layers))
    return stages


def resnet32(classes: int = 10) -> nn.Sequential:
    """ResNet-32, for 32x32 pictures."""
    return nn.Sequential(*conv_bn(16, 3), *_stages(_basic, 16, {16: 5, 32: 5, 64: 5}), *pooled_classifier(classes))


def resnet18(classes: int = 1000) -> nn.Sequential:
    """ResNet-18, for 224x224 pictures."""
    stages = _stages(_basic, 64, {64: 2, 128: 2, 256: 2, 512: 2})
    return nn.Sequential(*conv_bn(64, 7, 2), nn.MaxPool2d(3, stride=2, padding=1), *stages, *pooled_classifier(classes))


def resnet50(classes: int = 1000) -> nn.Sequential:
    """ResNet-50, for 224x224 pictures, as first published: a block's stride is on its first 1x1 convolution."""
    stages = _stages(_bottleneck, 64, {256: 3, 512: 4, 1024: 6, 2048: 3})
    pool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
    return nn.Sequential(*conv_bn(64, 7, 2), pool, *stages, *pooled_classifier(classes))
