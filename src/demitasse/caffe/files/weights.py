"""Trained weights: .caffemodel files of any age and any fork, and their HDF5 form."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

from google.protobuf.message import Message

from demitasse.caffe.errors import UsageError
from demitasse.caffe.files import hdf5, opening, packed
from demitasse.caffe.files.binary import read_message, write_message
from demitasse.caffe.files.blobs import SavedBlob, from_packed
from demitasse.caffe.files.opening import PathLike
from demitasse.caffe.proto.schema import converted
from demitasse.core.spec import Array
from demitasse.core.wording import with_article

__all__ = ["read_message", "read_weights", "write_hdf5", "write_message"]

Weights = dict[str, dict[int, SavedBlob]]
_TRUE_NAME = "layer_name"  # the attribute of a group that could not be named after its layer


def read_weights(source: PathLike | Message, format: Literal["binary", "hdf5"] | None = None) -> Weights:
    """Return the blobs of a file or a `NetParameter`, by layer name and index. A layer without blobs is there, empty.

    If `format` is None, the file's content decides.
    """
    if isinstance(source, Message):
        if source.DESCRIPTOR.name != "NetParameter":
            raise UsageError(
                f"got {with_article(source.DESCRIPTOR.name)}, but needs a NetParameter or the path of weights"
            )
        return _from_net(converted(source, packed.NetParameter), "the NetParameter")
    if format == "hdf5" or (format is None and hdf5.is_hdf5(source, opening.WEIGHTS)):
        return _read_hdf5(source)
    return _from_net(read_message(source, packed.NetParameter), str(source))


def write_hdf5(
    path: PathLike,
    data: Mapping[str, Mapping[int, Array]],
    diffs: Mapping[str, Mapping[int, Array]] | None = None,
) -> None:
    """Write arrays, given by layer name and index, as /data/{layer}/{index} and /diff/{layer}/{index}."""
    with hdf5.writing(path) as file:
        _write_layers(file.create_group("data"), data)
        if diffs is not None:
            _write_layers(file.create_group("diff"), diffs)


def _from_net(net: Any, origin: str) -> Weights:
    weights: Weights = {}
    for layer in [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]:
        name = layer.name.decode(errors="surrogateescape")
        if layer.blobs or name not in weights:  # an activation sometimes has the name of the layer before it
            weights[name] = {
                index: from_packed(blob, f"blob {index} of layer {name} in {origin}")
                for index, blob in enumerate(layer.blobs)
            }
    return weights


def _read_hdf5(path: PathLike) -> Weights:
    with hdf5.reading(path, opening.WEIGHTS) as file:
        diffs = dict(_read_layers(file["diff"])) if "diff" in file else {}
        return {
            name: {index: SavedBlob(data, diffs.get(name, {}).get(index)) for index, data in arrays.items()}
            for name, arrays in _read_layers(file["data"])
        }


def _read_layers(parent: Any, prefix: str = "") -> Iterator[tuple[str, dict[int, Array]]]:
    """Yield the name and arrays of each layer below a group. Each "/" in a name is one more level of groups."""
    import h5py

    for name, group in parent.items():
        if isinstance(group, h5py.Group):
            arrays = hdf5.read_arrays(group)
            if arrays or not len(group):
                yield group.attrs.get(_TRUE_NAME, prefix + name), arrays
            yield from _read_layers(group, f"{prefix}{name}/")


def _write_layers(parent: Any, layers: Mapping[str, Mapping[int, Array]]) -> None:
    for name, arrays in layers.items():
        first, *rest = parts = name.split("/")
        if rest and not arrays:
            continue  # Caffe would count the group of "conv/relu" among the blobs of "conv"
        if "" in parts or "." in parts or first.startswith("%") or any(part.isdecimal() for part in rest):
            group = parent.create_group("%" + quote(name, safe=""))  # no valid path, or that of another layer's blob
            group.attrs[_TRUE_NAME] = name
        else:
            group = parent.require_group(name)
        hdf5.write_arrays(group, arrays)
