"""A benchmark net in both frameworks, with the same weights and no dropout."""

import peer_torch
import torch

from demitasse import models, nn


def twins(name):
    """Return PyTorch's net, and ours with its weights."""
    theirs = peer_torch.build(name)
    for layer in theirs.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.0
    ours = models.vgg(dropout=False) if name == "vgg" else getattr(models, name)()
    ours.build(peer_torch.WORKLOADS[name].shape)
    # Both list their weights and statistics in the order of the layers.
    arrays = [tensor.numpy() for tensor in theirs.state_dict().values() if tensor.is_floating_point()]
    variables = [v for v in ours.named_variables().values() if isinstance(v, nn.Parameter)]
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
    return theirs, ours
