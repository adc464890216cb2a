"""Residual nets (He et al., 2016). A shortcut that changes the shape is a 1x1 convolution with batch norm."""

from collections.abc import Callable

from demitasse import nn
from demitasse.core.errors import ArgumentError
from demitasse.models.blocks import conv_bn, pooled_classifier
from demitasse.models.pretrained import Pretrained, Published, is_wanted, started


def _basic(width: int, stride: int) -> list[nn.Module]:
    return [*conv_bn(width, 3, stride), *conv_bn(width, 3, relu=False)]


def _bottleneck(width: int, stride: int) -> list[nn.Module]:
    return [*conv_bn(width // 4, 1, stride), *conv_bn(width // 4, 3), *conv_bn(width, 1, relu=False)]


def _bottleneck_striding_3x3(width: int, stride: int) -> list[nn.Module]:
    return [*conv_bn(width // 4, 1), *conv_bn(width // 4, 3, stride), *conv_bn(width, 1, relu=False)]


def _stem() -> list[nn.Module]:
    return [*conv_bn(64, 7, 2), nn.MaxPool2d(3, stride=2, padding=1)]


def _stages(body: Callable[[int, int], list[nn.Module]], before: int, counts: dict[int, int]) -> list[nn.Sequential]:
    """`counts` has the number of blocks of each width. Every stage but the first halves the map."""
    stages: list[nn.Sequential] = []
    for width, count in counts.items():
        layers: list[nn.Module] = []
        for _ in range(count):
            stride = 2 if stages and not layers else 1
            shortcut = nn.Sequential(*conv_bn(width, 1, stride, relu=False)) if width != before else None
            layers += [nn.Residual(nn.Sequential(*body(width, stride)), shortcut), nn.ReLU()]
            before = width
        stages.append(nn.Sequential(*layers))
    return stages


def _published(repository: str, stages: list[nn.Sequential]) -> Published:
    layers = ["conv1", "bn1"]
    for number, stage in enumerate(stages, 1):
        for place, block in enumerate(layer for layer in stage.layers if isinstance(layer, nn.Residual)):
            depth = sum(isinstance(layer, nn.Conv2d) for layer in block.named_modules().values())
            shortcut = [] if block.shortcut is None else ["downsample.0", "downsample.1"]
            body = [f"{kind}{n + 1}" for n in range(depth - bool(shortcut)) for kind in ("conv", "bn")]
            layers += [f"layer{number}.{place}.{part}" for part in (*body, *shortcut)]
    return Published(repository, [*layers, "fc"])


def resnet32(classes: int = 10) -> nn.Sequential:
    """ResNet-32, for 32x32 pictures: five residual blocks each of 16, 32 and 64 channels (He et al., 2016)."""
    return nn.Sequential(*conv_bn(16, 3), *_stages(_basic, 16, {16: 5, 32: 5, 64: 5}), *pooled_classifier(classes))


def resnet18(classes: int = 1000, *, pretrained: Pretrained = False) -> nn.Sequential:
    """ResNet-18, for 224x224 pictures.

    `pretrained=True` fetches ImageNet weights from Hugging Face; a folder with their `model.safetensors` does without
    the network. With other than their 1,000 classes, the last layer is new. The net is then in eval mode,
    and `imagenet_input` prepares its pictures.
    """
    stages = _stages(_basic, 64, {64: 2, 128: 2, 256: 2, 512: 2})
    model = nn.Sequential(*_stem(), *stages, *pooled_classifier(classes))
    return started(model, _published("timm/resnet18.a1_in1k", stages), pretrained)


def resnet50(classes: int = 1000, *, pretrained: Pretrained = False, stride_3x3: bool | None = None) -> nn.Sequential:
    """ResNet-50, for 224x224 pictures. For `pretrained`, see `resnet18`.

    As first published, a block's stride is on its first 1x1 convolution. The pretrained net, known as v1.5, has it on
    the 3x3 one, and pads its pooling. `stride_3x3=True` gives that net untrained, for weights that were saved from it.
    """
    wanted, counts = is_wanted(pretrained), {256: 3, 512: 4, 1024: 6, 2048: 3}
    if not (wanted if stride_3x3 is None else stride_3x3):
        if wanted:
            raise ArgumentError("resnet50 got stride_3x3=False, but its pretrained weights need the stride there")
        stages, pool = _stages(_bottleneck, 64, counts), nn.MaxPool2d(3, stride=2, ceil_mode=True)
        return nn.Sequential(*conv_bn(64, 7, 2), pool, *stages, *pooled_classifier(classes))
    stages = _stages(_bottleneck_striding_3x3, 64, counts)
    # Both nets have weights of the same shapes. Nesting the stem renames them, so neither loads the other's file.
    model = nn.Sequential(nn.Sequential(*_stem()), *stages, *pooled_classifier(classes))
    return started(model, _published("timm/resnet50.a1_in1k", stages), pretrained)
