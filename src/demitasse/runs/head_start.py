"""Starting values with which the built-in models learn in few steps.

As first published, the deeper ones spend hundreds of steps on taming their own gradients, and a small data set
does not have that many.
"""

from demitasse import nn


def calm_residuals(model: nn.Sequential) -> None:
    """Let each block begin as its shortcut alone (Goyal et al., 2017)."""
    for layer in model.named_modules().values():
        if isinstance(layer, nn.Residual) and isinstance(layer.body, nn.Sequential):
            scale = layer.body[-1].scale
            scale.assign(0 * scale)


def open_relus(model: nn.Sequential) -> None:
    """Let most values pass each ReLU. A long chain is then nearly linear, and its gradients do not explode."""
    for layer in model.named_modules().values():
        if isinstance(layer, nn.BatchNorm) and layer.shift is not None:
            layer.shift.assign(layer.shift + 1)


def calm_classifier(model: nn.Sequential) -> None:
    """Begin with nearly even odds, and not with the noise of the layers below."""
    model[-1].weight.assign(0.1 * model[-1].weight)


def blank_classifier(model: nn.Sequential) -> None:
    """Begin with even odds, also if there happen to be as many classes as a pretrained head has."""
    for variable in model[-1].parameters():
        variable.assign(0 * variable)
