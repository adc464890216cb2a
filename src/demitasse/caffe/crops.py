"""Crop layers without offsets. The forks behind FCN and HED worked those out, where BVLC Caffe crops at 0."""

from collections.abc import Sequence
from typing import Any

from demitasse.caffe import coord_map
from demitasse.caffe.files import extensions
from demitasse.caffe.net_spec import Function, Top
from demitasse.caffe.wiring import label_of, mistake_in
from demitasse.core.errors import DemitasseError
from demitasse.core.warning import warn

extensions.declare("crop_param", [extensions.Field("align", bool)])

_CONVOLUTIONS = "Convolution", "ConvolutionDepthwise", "DepthwiseConvolution"
_KEEP_PIXELS = "Axpy", "BN", "Normalize", "ReLU6", "ShuffleChannel", "Softmax"
_MOST_NAMED = 5


def align_crops(layers: Sequence[Any], everywhere: bool) -> None:
    """Give the Crops that ask for it, or all that have none, the offsets that lay one bottom over the other.

    Warn of the others, where those offsets are not 0.
    """
    if not any(layer.type == "Crop" for layer in layers):
        return
    tops: dict[str, Top] = {}
    shifted = []
    for layer in layers:
        bottoms = [tops[name] for name in layer.bottom]
        if layer.type == "Crop" and len(bottoms) == 2 and (offsets := _settle(layer, bottoms, everywhere)):
            shifted.append(f"layer {label_of(layer)} by {offsets[0]} rows and {offsets[1]} columns")
        kind, options = _as_a_map(layer)
        tops.update(zip(layer.top, Function(kind, bottoms, {**options, "ntop": len(layer.top)}).tops, strict=True))
    if shifted:
        more = f", and {len(shifted) - _MOST_NAMED} more" * (len(shifted) > _MOST_NAMED)
        warn(
            f"a Crop without an offset starts at 0, as in BVLC Caffe, which shifts {', '.join(shifted[:_MOST_NAMED])}"
            f"{more}. If the net is from a fork that aligns crops, as HED is, write `crop_param {{ align: true }}` or "
            "call `caffe.Net(..., align_crops=True)`; `crop_param { offset: 0 }` keeps the shift"
        )


def _settle(layer: Any, bottoms: Sequence[Top], everywhere: bool) -> list[int]:
    """Align a Crop if that is wanted. If not, return by how much it is off; nothing if it is right, or may be."""
    options, asked = layer.crop_param, extensions.declared_values(layer, "crop_param").get("align")
    if asked and options.offset:
        raise mistake_in(layer, "got both align and offset, but needs only one of them")
    if options.offset or asked is False or not (asked or _crops_pixels(options)):
        return []
    wanted = asked or everywhere
    try:
        if not _crops_pixels(options):
            raise coord_map.ImpossibleCropError(f"it has axis: {options.axis}, but needs 2")
        offsets = _both(coord_map.crop(*bottoms).fn.params["crop_param"]["offset"], 0)
    except DemitasseError as error:
        if wanted:
            raise mistake_in(layer, f"cannot align its bottoms, so give it an offset: {error}") from None
        return []
    if wanted:
        options.offset.extend(offsets)
    return [] if wanted or not any(offsets) else offsets


def _crops_pixels(options: Any) -> bool:
    return options.axis in (2, -2)


def _as_a_map(layer: Any) -> tuple[str, dict[str, Any]]:
    """The type and the keywords under which `coord_map` knows how the layer moves the pixels of a picture."""
    if layer.type in (*_CONVOLUTIONS, "Deconvolution", "Pooling"):
        options = layer.pooling_param if layer.type == "Pooling" else layer.convolution_param
        window = {
            name: _per_axis(options, name, least) for name, least in (("kernel_size", 0), ("stride", 1), ("pad", 0))
        }
        window["dilation"] = _both(getattr(options, "dilation", ()), 1)
        is_usable = getattr(options, "axis", 1) == 1 and all(window["kernel_size"] + window["stride"])
        is_usable &= all(len(values) == 2 for values in window.values())
        return "Convolution" if layer.type in _CONVOLUTIONS else layer.type, window if is_usable else {}
    if layer.type == "Crop":
        offsets = _both(layer.crop_param.offset, 0)
        return ("Crop", {"offset": offsets}) if _crops_pixels(layer.crop_param) and len(offsets) == 2 else ("", {})
    joins_channels = layer.type == "Concat" and layer.concat_param.axis == layer.concat_param.concat_dim == 1
    return "Split" if joins_channels or layer.type in _KEEP_PIXELS else layer.type, {}


def _per_axis(options: Any, field: str, default: int) -> list[int]:
    pair = [f"{field.removesuffix('_size')}_{axis}" for axis in "hw"]
    if any(map(options.HasField, pair)):
        return [getattr(options, name) for name in pair]
    value = getattr(options, field)
    return _both([value] if isinstance(value, int) else value, default)


def _both(values: Sequence[int], default: int) -> list[int]:
    return list(values) if len(values) > 1 else [values[0] if values else default] * 2
