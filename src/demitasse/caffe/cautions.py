"""Warnings of mistakes that Caffe passes over in silence. A net looks for each once."""

from collections.abc import Sequence

import numpy as np

from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.node import Node
from demitasse.caffe.parameters import Learnable
from demitasse.core.warning import warn
from demitasse.io.matching import listed


def of_zero_weights(learnables: Sequence[Learnable]) -> None:
    """Before the first update."""
    labels = [
        each.node.label
        for each in learnables
        if isinstance(layer := each.node.layer, FunctionLayer)
        and any(layer.blobs[index] is each.blob for index in layer._unfilled)
        and each.rate_factor
        and not np.asarray(each.blob._value()).any()
    ]
    if labels:
        warn(
            f"the weights of {_layers(labels)} are all zero as training starts, so no gradient passes them at first, "
            'and their units may stay alike. Give a `weight_filler`: "xavier", or "constant" if zeros are meant'
        )


def of_empty_statistics(nodes: Sequence[Node]) -> None:
    """Before the first forward pass."""
    if labels := [node.label for node in nodes if _uses_empty_statistics(node)]:
        warn(
            f"the stored statistics of {_layers(labels)} are empty, so the results mean nothing. "
            "Load trained weights, or set `use_global_stats: false`"
        )


def _uses_empty_statistics(node: Node) -> bool:
    if node.message.type != "BatchNorm" or not isinstance(node.layer, FunctionLayer):
        return False
    options = node.message.batch_norm_param
    uses_stored = options.use_global_stats if options.HasField("use_global_stats") else not node.layer.training
    witness = node.layer.blobs[2 if len(node.layer.blobs) == 3 else 1]  # the count, or NVIDIA's plain variances
    return bool(uses_stored) and not np.asarray(witness._value()).any()


def of_idle_backward(nodes: Sequence[Node]) -> None:
    if not any(node.needs_backward for node in nodes):
        warn(
            "backward can give only zeros, since no layer lies between a learnt parameter and a loss. "
            "Put `force_backward: true` at the top of the net's file"
        )


def _layers(labels: Sequence[str]) -> str:
    return f"layer{'s' * (len(labels) > 1)} {listed(labels)}"
