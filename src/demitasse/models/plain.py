"""Nets that are one chain of layers."""

from demitasse import nn
from demitasse.models.blocks import conv_bn, pooled_classifier
from demitasse.models.pretrained import Pretrained, Published, started


def lenet(classes: int = 10) -> nn.Sequential:
    """LeNet, for 28x28 pictures: two 5x5 convolutions, each with pooling, and two linear layers."""
    return nn.Sequential(
        nn.Conv2d(20, 5, init=nn.init.xavier_uniform),
        nn.MaxPool2d(2),
        nn.Conv2d(50, 5, init=nn.init.xavier_uniform),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(500),
        nn.ReLU(),
        nn.Linear(classes),
    )


def vgg(classes: int = 10, *, dropout: bool = True) -> nn.Sequential:
    """VGG-16 with batch norm and dropout, for 32x32 pictures (Simonyan and Zisserman, 2015).

    For ImageNet's sizes and weights, see `vgg16`.
    """

    def drop(rate: float) -> nn.Module:
        return nn.Dropout(rate if dropout else 0)

    def block(width: int, rates: list[float]) -> nn.Module:
        layers = [layer for rate in rates for layer in (*conv_bn(width, 3), drop(rate))]
        return nn.Sequential(*layers, *conv_bn(width, 3), nn.MaxPool2d(2))

    blocks = [block(64, [0.3]), block(128, [0.4]), *(block(width, [0.4, 0.4]) for width in (256, 512, 512))]
    hidden = [nn.Linear(512), nn.BatchNorm(), nn.ReLU(), drop(0.5), nn.Linear(512)]
    return nn.Sequential(*blocks, drop(0.5), nn.Flatten(), *hidden, nn.Linear(classes))


def vgg16(classes: int = 1000, *, pretrained: Pretrained = False) -> nn.Sequential:
    """VGG-16 as first published, for 224x224 pictures. For `pretrained`, see `resnet18`."""
    features: list[nn.Module] = []
    for width, count in (64, 2), (128, 2), (256, 3), (512, 3), (512, 3):
        for _ in range(count):
            features += [nn.Conv2d(width, 3, padding=1), nn.ReLU()]
        features.append(nn.MaxPool2d(2))
    hidden = [layer for _ in range(2) for layer in (nn.Linear(4096), nn.ReLU(), nn.Dropout(0.5))]
    model = nn.Sequential(nn.Sequential(*features), nn.Flatten(), *hidden, nn.Linear(classes))
    convs = [f"features.{number}" for number, layer in enumerate(features) if isinstance(layer, nn.Conv2d)]
    published = Published("timm/vgg16.tv_in1k", [*convs, "pre_logits.fc1", "pre_logits.fc2", "head.fc"])
    return started(model, published, pretrained)


def mobilenet(classes: int = 1000) -> nn.Sequential:
    """MobileNet v1, for 224x224 pictures (Howard et al., 2017).

    A strided 3x3 convolution, 13 pairs of a depthwise 3x3 and a 1x1 one, each with batch norm and ReLU, global average
    pooling, and a linear layer.
    """
    widths = [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]
    blocks = [
        nn.Sequential(*conv_bn(before, 3, 2 if 64 <= before < width else 1, groups=before), *conv_bn(width, 1))
        for before, width in zip([32, *widths], widths, strict=False)
    ]
    return nn.Sequential(*conv_bn(32, 3, 2), *blocks, *pooled_classifier(classes))
