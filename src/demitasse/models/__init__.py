"""Well-known nets, which give logits. Untrained, each takes pictures with any number of channels."""

from demitasse.models.imagenet import IMAGENET_MEAN, IMAGENET_STD, imagenet_classes, imagenet_input
from demitasse.models.inverted import mobilenet_v2
from demitasse.models.plain import lenet, mobilenet, vgg, vgg16
from demitasse.models.resnet import resnet18, resnet32, resnet50

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "imagenet_classes",
    "imagenet_input",
    "lenet",
    "mobilenet",
    "mobilenet_v2",
    "resnet18",
    "resnet32",
    "resnet50",
    "vgg",
    "vgg16",
]
