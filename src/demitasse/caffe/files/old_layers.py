"""The two earlier forms of a layer. V1 is `layers { type: RELU }`, and V0 is `layers { layer { type: "relu" } }`."""

from typing import Any

from google.protobuf.message import Message

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError, suggestion
from demitasse.caffe.files.places import located, place_of, set_place
from demitasse.caffe.proto import caffe_pb2, schema
from demitasse.core.wording import with_article

_V1_TYPES = caffe_pb2.V1LayerParameter.LayerType

# Today's name of a V1 type is its words run together, but for these.
_IRREGULAR_TYPES = {
    "NONE": "",
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
# V1's lists with an entry for each blob, and the field of `param` that each became.
PARAM_FIELDS = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}

# A V0 type is the V1 type in lower case, but for these.
_V0_SHORT_TYPES = {"CONVOLUTION": "conv", "IMAGE_DATA": "images", "INNER_PRODUCT": "innerproduct", "POOLING": "pool"}
_V0_TYPES = {_V0_SHORT_TYPES.get(name, name.lower()): name for name in _V1_TYPES.keys()}  # noqa: SIM118
# V0 has no blocks. Each of its fields moves to the block of the layer's type, under this name if one is listed.
_V0_RENAMED = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "det_bg_threshold": "bg_threshold",
    "det_context_pad": "context_pad",
    "det_crop_mode": "crop_mode",
    "det_fg_fraction": "fg_fraction",
    "det_fg_threshold": "fg_threshold",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "shuffle_images": "shuffle",
}
TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")


def from_v1(old: caffe_pb2.V1LayerParameter, new: caffe_pb2.LayerParameter) -> None:
    """Fill the empty layer `new` with what `old` says."""
    for field, value in old.ListFields():
        if field.name == "type":
            name = _V1_TYPES.Name(value)
            new.type = _IRREGULAR_TYPES.get(name, name.title().replace("_", ""))
        elif field.name in PARAM_FIELDS:
            for index, item in enumerate(value):
                spec = new.param[index] if index < len(new.param) else new.param.add()
                setattr(spec, PARAM_FIELDS[field.name], item)
        else:
            _put(new, field.name, value)
    set_place(new, place_of(old))


def v0_to_v1(layer: caffe_pb2.V1LayerParameter) -> None:
    """Move the fields of the V0 layer inside `layer` out into it."""
    old = layer.layer
    if old.type not in _V0_TYPES:
        problem = f"the oldest form of layers has no type {old.type!r}{suggestion(old.type, _V0_TYPES)}"
        raise DefinitionError(located(problem, place_of(layer), old.name))
    layer.type = _V1_TYPES.Value(_V0_TYPES[old.type])
    block = getattr(layer, f"{_V0_TYPES[old.type].lower()}_param", None)
    for field, value in old.ListFields():
        name = _V0_RENAMED.get(field.name, field.name)
        if name in ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param"):
            _put(layer, name, value)
        elif name in TRANSFORM_FIELDS:
            _put(layer.transform_param, name, value)
        elif block is not None and name in block.DESCRIPTOR.fields_by_name:
            _put(block, name, value)
        elif name != "type":
            log.warning(
                located(f"{with_article(old.type)} layer has no use for {field.name}", place_of(layer), old.name)
            )
    layer.ClearField("layer")


def fold_padding_layers(net: caffe_pb2.NetParameter) -> None:
    """Replace V0's padding layers by the `pad` of the convolutions and poolings that read them."""
    paddings: dict[str, tuple[str, int]] = {}  # bottom and pad by top, until another layer writes that top
    for layer in net.layers:
        old = layer.layer
        for index, bottom in enumerate(layer.bottom):
            if bottom in paddings:
                if old.type not in ("conv", "pool") or len(layer.bottom) != 1:
                    problem = f"only a conv or pool layer with one bottom can read {bottom}, a padding layer's top"
                    raise DefinitionError(located(problem, place_of(layer), old.name))
                layer.bottom[index], old.pad = paddings[bottom]
        for top in layer.top:
            paddings.pop(top, None)
        if old.type == "padding":
            if len(layer.bottom) != 1 or len(layer.top) != 1:
                problem = "a padding layer needs one bottom and one top"
                raise DefinitionError(located(problem, place_of(layer), old.name))
            paddings[layer.top[0]] = (layer.bottom[0], old.pad)
    for index in reversed(range(len(net.layers))):
        if net.layers[index].layer.type == "padding":
            del net.layers[index]


def _put(message: Message, name: str, value: Any) -> None:
    """Set a field of any kind. A lone number goes into a repeated field as its one entry."""
    if schema.repeats(message.DESCRIPTOR.fields_by_name[name]):
        getattr(message, name).extend([value] if isinstance(value, int) else value)
    elif isinstance(value, Message):
        getattr(message, name).SetInParent()
        getattr(message, name).MergeFrom(value)
    else:
        setattr(message, name, value)
