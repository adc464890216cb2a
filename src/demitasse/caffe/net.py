"""A Net is layers and the blobs between them, with pycaffe's interface on top of that of Caffe's C++ class."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from demitasse.caffe import batching
from demitasse.caffe.blob import Activation, BlobVec
from demitasse.caffe.errors import ByName, UsageError
from demitasse.caffe.layer import Layer
from demitasse.caffe.net_core import NetCore, Path
from demitasse.caffe.proto import caffe_pb2
from demitasse.core.spec import Array
from demitasse.core.wording import a_type

_USUAL_CALL = "`Net(path, caffe.TEST, weights=...)`"


class Net(NetCore):
    """A net from a prototxt file, a NetParameter or a NetSpec: `Net(path, caffe.TEST, weights="model.caffemodel")`.

    `phase` and `level` replace those of the description, and `stages` add to its own. The older
    `Net(path, weights, phase)` works too. `align_crops` gives each Crop that has no offset the one that lays its
    first bottom over its second.
    """

    def __init__(
        self,
        network_file: Any,
        phase: Any = None,
        level: int | None = None,
        stages: Iterable[str] | None = None,
        weights: Any = None,
        *,
        align_crops: bool = False,
    ) -> None:
        if isinstance(phase, Path):
            if level is None or weights is not None:
                raise UsageError(f"got {phase!r} for the phase, but needs {_USUAL_CALL}")
            weights, phase, level = phase, level, None
        if not isinstance(level, Integral | None):
            raise UsageError(
                f"got {level!r} for the level, but needs a whole number; weights are given as in {_USUAL_CALL}"
            )
        if phase not in (None, caffe_pb2.TRAIN, caffe_pb2.TEST):
            raise UsageError(f"got the phase {phase!r}, but needs caffe.TRAIN or caffe.TEST")
        if isinstance(stages, str):
            raise UsageError(f"got the stages {stages!r}, but needs a list, such as [{stages!r}]")
        message = self._read(network_file)
        if phase is not None:
            message.state.phase = phase
        if phase is not None or level is not None:
            message.state.level = level or 0
        message.state.stage.extend(stages or ())
        self._build(message, align_crops)
        if weights is not None:
            self.copy_from(weights)

    @cached_property
    def blobs(self) -> OrderedDict[str, Activation]:
        """The blobs by name, from bottom to top."""
        return ByName("blob", zip(self._blob_names, self._blobs, strict=True))

    @cached_property
    def blob_loss_weights(self) -> OrderedDict[str, float]:
        """Each blob's loss weight."""
        return ByName("blob", zip(self._blob_names, self._blob_loss_weights, strict=True))

    @cached_property
    def layer_dict(self) -> OrderedDict[str, Layer]:
        """The layers by name."""
        return ByName("layer", zip(self._layer_names, self.layers, strict=True))

    @cached_property
    def params(self) -> OrderedDict[str, BlobVec]:
        """The parameters of each layer that has some: usually its weights, then its biases."""
        layers = zip(self._layer_names, self.layers, strict=True)
        return ByName("layer with parameters", ((name, layer.blobs) for name, layer in layers if layer.blobs))

    @cached_property
    def inputs(self) -> list[str]:
        """The names of the Input layers' tops."""
        return [self._blob_names[index] for index in self._inputs]

    @cached_property
    def outputs(self) -> list[str]:
        """The names of the blobs that no layer reads, sorted."""
        return [self._blob_names[index] for index in self._outputs]

    @cached_property
    def top_names(self) -> OrderedDict[str, list[str]]:
        """The names of each layer's tops."""
        return self._names_by_layer(self._top_ids)

    @cached_property
    def bottom_names(self) -> OrderedDict[str, list[str]]:
        """The names of each layer's bottoms."""
        return self._names_by_layer(self._bottom_ids)

    def forward(
        self, blobs: Iterable[str] | None = None, start: str | None = None, end: str | None = None, **kwargs: Array
    ) -> dict[str, Array]:
        """Run the layers from `start` to `end`, after putting the keyword arguments into the inputs.

        Return the outputs, or `end`'s tops, and the named `blobs`. These are views, which the next pass overwrites.
        """
        layers = self._between(start, end)
        shown = self._named(self.outputs if end is None else self.top_names[end], blobs)
        self._fill("data", self.inputs, kwargs)
        self._forward(*layers)
        return {name: blob.data for name, blob in shown.items()}

    def backward(
        self, diffs: Iterable[str] | None = None, start: str | None = None, end: str | None = None, **kwargs: Array
    ) -> dict[str, Array]:
        """Go back from `start` to `end`, after putting the keyword arguments into the outputs' diffs.

        Return the diffs of the inputs, or of `end`'s bottoms, and of the blobs named in `diffs`.
        """
        first, last = self._between(end, start)
        shown = self._named(self.inputs if end is None else self.bottom_names[end], diffs)
        self._fill("diff", self.outputs, kwargs)
        self._backward(last, first)
        return {name: blob.diff for name, blob in shown.items()}

    def forward_all(self, blobs: Iterable[str] | None = None, **kwargs: Array) -> dict[str, Array]:
        """Like `forward`, for any number of samples. Return copies."""
        names, count = list(self._named(self.outputs, blobs)), batching.sample_count(kwargs)
        results = [_copied(self.forward(names, **batch)) for batch in self._batch(kwargs)]
        return batching.joined(results, names, count, self._blobs[0].num)

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **kwargs: Array
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Like `forward` and `backward`, for any number of samples. The arguments are inputs and outputs' diffs."""
        data_names, diff_names = list(self._named(self.outputs, blobs)), list(self._named(self.inputs, diffs))
        if strays := [name for name in kwargs if name not in self.inputs + self.outputs]:
            raise UsageError(f"got {strays}, but needs the inputs {self.inputs} and the outputs {self.outputs}")
        count, data, gradients = batching.sample_count(kwargs), [], []
        given = (
            self._batch({name: kwargs[name] for name in kwargs if name in of}) for of in (self.inputs, self.outputs)
        )
        for inputs, seeds in itertools.zip_longest(*given):
            data.append(_copied(self.forward(data_names, **inputs or {})))
            gradients.append(_copied(self.backward(diff_names, **seeds or {})))
        size = self._blobs[0].num
        return batching.joined(data, data_names, count, size), batching.joined(gradients, diff_names, count, size)

    def set_input_arrays(self, data: Array, labels: Array) -> None:
        """Give the MemoryData layer float32 arrays to read its batches from. They are not copied."""
        layer = next((node.layer for node in self._assembly.nodes if node.message.type == "MemoryData"), None)
        if layer is None:
            raise UsageError("set_input_arrays needs a MemoryData layer; write an input to `net.blobs[name].data`")
        layer.reset(data, labels)  # type: ignore[attr-defined]

    _set_input_arrays = set_input_arrays

    def copy_from(self, weights: Any, *, strict: bool = False, skip_wrong_shapes: bool = False) -> None:
        """Load the layers that a weights file or a NetParameter has, by name.

        Layers that only one side has get a warning or, with `strict`, an error. A layer of another shape is an
        error, unless `skip_wrong_shapes` leaves it as it is.
        """
        self._load(weights, None, strict=strict, skip_wrong_shapes=skip_wrong_shapes)

    def load_hdf5(self, filename: Path) -> None:
        """Like `copy_from`, for an HDF5 file."""
        self._load(filename, "hdf5")

    def share_with(self, other: NetCore) -> None:
        """Use the very weights of another net's layers of the same names."""
        self.share_trained_layers_with(other)

    def save(self, filename: Path) -> None:
        """Write a `.caffemodel` file."""
        self._save(filename, write_diff=False)

    def save_hdf5(self, filename: Path) -> None:
        """Write the weights as HDF5."""
        self.to_hdf5(filename)

    def before_forward(self, callback: Callable[[int], object]) -> None:
        """Call this with each layer's index before it goes forward. A net with hooks runs a layer at a time."""
        self._hook("before_forward", callback)

    def after_forward(self, callback: Callable[[int], object]) -> None:
        """Call this with each layer's index after it has gone forward."""
        self._hook("after_forward", callback)

    def before_backward(self, callback: Callable[[int], object]) -> None:
        """Call this with each layer's index before it goes backward."""
        self._hook("before_backward", callback)

    def after_backward(self, callback: Callable[[int], object]) -> None:
        """Call this with each layer's index after it has gone backward."""
        self._hook("after_backward", callback)

    def _hook(self, name: str, callback: Callable[[int], object]) -> None:
        if getattr(callback, "_is_built_in", False):  # NCCL
            return
        if not callable(callback):
            raise UsageError(f"{name} got {a_type(callback)}, but needs a function of a layer's index")
        self._execution.hooks[name].append(callback)

    def _batch(self, blobs: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        return batching.batches(blobs, self._blobs[0].num)

    def _names_by_layer(self, ids_of: Callable[[int], Sequence[int]]) -> OrderedDict[str, list[str]]:
        names = enumerate(self._layer_names)
        return ByName("layer", ((name, [self._blob_names[blob] for blob in ids_of(index)]) for index, name in names))

    def _between(self, lower: str | None, upper: str | None) -> tuple[int, int]:
        first = 0 if lower is None else self._layer_indices[lower]
        last = len(self.layers) - 1 if upper is None else self._layer_indices[upper]
        if first > last and self.layers:
            raise UsageError(f"layer {lower} comes after {upper}, so no layer would run: exchange `start` and `end`")
        return first, last

    def _named(self, usual: Sequence[str], more: Iterable[str] | None) -> dict[str, Activation]:
        if isinstance(more, str):
            raise UsageError(f"got the name {more!r}, but needs a list of names, such as [{more!r}]")
        blobs, named = self.blobs, {}
        for name in usual if more is None else (*usual, *more):
            named[name] = blobs[name]
        return named


def _copied(views: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.array(view) for name, view in views.items()}
