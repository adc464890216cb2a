"""What the forks' layers need beyond their own functions: in a net's description, and when weights are loaded."""

from collections.abc import Mapping
from typing import Any

from demitasse.caffe import log
from demitasse.caffe.files.blobs import SavedBlob
from demitasse.caffe.files.extensions import declared_values
from demitasse.caffe.node import Node
from demitasse.caffe.wiring import label_of


def settle(layer: Any) -> None:
    """Do to a layer's description what its fork would."""
    if layer.type == "BatchNorm" and layer.param:
        fields = declared_values(layer, "batch_norm_param")
        if any(map(fields.get, ("scale_bias", "scale_filler", "bias_filler"))):
            for spec in layer.param[:3]:  # NVIDIA's older nets give these for the scale and the bias
                spec.lr_mult = spec.decay_mult = 0
    if layer.type == "DetectionOutput":
        fields = declared_values(layer, "detection_output_param")
        if fields.get("visualize") or getattr(fields.get("save_output_param"), "output_directory", ""):
            log.warning(f"layer {label_of(layer)} neither saves nor shows its detections; read them from its top")


def lacks_statistics(node: Node, offered: int) -> bool:
    """Whether this is a BN whose description fits both forks, and which its weights show to be PSPNet's."""
    is_candidate = node.message.type == "BN" and (len(node.layer.blobs), offered) == (2, 4)
    return is_candidate and not declared_values(node.message, "bn_param")


def in_our_order(node: Node, blobs: Mapping[int, SavedBlob]) -> Mapping[int, SavedBlob]:
    """NVIDIA's fork once saved BatchNorm's scale and bias first, and every blob with four axes."""
    if node.message.type != "BatchNorm" or sorted(blobs) != list(range(5)):
        return blobs
    order = (2, 3, 4, 0, 1) if blobs[4].data.size == 1 < blobs[2].data.size else range(5)
    return {index: SavedBlob(_flat(blobs[old].data), _flat(blobs[old].diff)) for index, old in enumerate(order)}


def advice(node: Node, offered: int) -> str:
    """The end of the message for a layer that has another number of blobs than its weights."""
    counts = node.message.type, len(node.layer.blobs), offered
    return {
        ("BatchNorm", 3, 5): " (for NVIDIA's BatchNorm, write `batch_norm_param { scale_bias: true }`)",
        ("BN", 2, 4): " (its bn_param has the fields of SegNet's BN, but the weights are of PSPNet's)",
        ("BN", 4, 2): " (it is PSPNet's BN, but the weights are of SegNet's)",
    }.get(counts, "")


def _flat(array: Any) -> Any:
    return None if array is None else array.reshape(-1)
