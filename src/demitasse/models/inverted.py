"""Nets of inverted residuals: a block widens, filters each channel alone, and narrows without an activation."""

from demitasse import nn, ops
from demitasse.core.tensor import Tensor
from demitasse.models.blocks import conv_bn, pooled_classifier
from demitasse.models.pretrained import Pretrained, Published, started

# Each stage's width, its number of blocks, and the stride of the first.
_STAGES = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
_EXPANSION = 6


class ReLU6(nn.Module):
    """min(max(x, 0), 6)"""

    def forward(self, x: Tensor) -> Tensor:
        return ops.clip(x, 0, 6)


def _clipped(channels: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [*conv_bn(channels, size, stride, groups, relu=False), ReLU6()]


def _block(before: int, width: int, stride: int, expands: bool) -> nn.Module:
    inner = before * _EXPANSION if expands else before
    widening = _clipped(inner, 1) if expands else []
    body = nn.Sequential(*widening, *_clipped(inner, 3, stride, groups=inner), *conv_bn(width, 1, relu=False))
    return nn.Residual(body) if width == before else body


def _published() -> Published:
    layers = ["conv_stem", "bn1"]
    for stage, (_, count, _) in enumerate(_STAGES):
        convs = ["conv_pw", "conv_dw", "conv_pwl"] if stage else ["conv_dw", "conv_pw"]
        parts = [part for number, conv in enumerate(convs, 1) for part in (conv, f"bn{number}")]
        layers += [f"blocks.{stage}.{block}.{part}" for block in range(count) for part in parts]
    return Published("timm/mobilenetv2_100.ra_in1k", [*layers, "conv_head", "bn2", "classifier"])


def mobilenet_v2(classes: int = 1000, *, pretrained: Pretrained = False) -> nn.Sequential:
    """MobileNet v2, for 224x224 pictures (Sandler et al., 2018). For `pretrained`, see `resnet18`."""
    layers, before = _clipped(32, 3, 2), 32
    for stage, (width, count, stride) in enumerate(_STAGES):
        rest = [_block(width, width, 1, expands=True) for _ in range(count - 1)]
        layers.append(nn.Sequential(_block(before, width, stride, expands=stage > 0), *rest))
        before = width
    model = nn.Sequential(*layers, *_clipped(1280, 1), *pooled_classifier(classes))
    return started(model, _published(), pretrained)
