"""A new layer type: the shortcut of a ResNet for CIFAR-10, where a block halves the map and widens it.

Import this module before a net is read, or give it to the command: `caffe train -layers shortcut_layer.py ...`.

    layer {
      name: "shortcut" type: "PaddedShortcut" bottom: "x" top: "shortcut"
      padded_shortcut_param { num_output: 32 }
    }
"""

import caffe
from demitasse import ops


@caffe.register_layer("PaddedShortcut")
def padded_shortcut(layer, x, *, num_output: int, stride: int = 2):
    """Keep every `stride`-th pixel, and add channels of zeros. The backward pass follows from the ops."""
    return ops.pad(x[:, :, ::stride, ::stride], [(0, num_output - x.shape[1]), (0, 0), (0, 0)])
