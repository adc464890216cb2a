"""Well-known nets, untrained. Each takes pictures with any number of channels, and gives logits."""

from demitasse.models.plain import lenet, mobilenet, vgg
from demitasse.models.resnet import resnet18, resnet32, resnet50

__all__ = ["lenet", "mobilenet", "resnet18", "resnet32", "resnet50", "vgg"]
