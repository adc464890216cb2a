"""The interface of Caffe's C++ class Net, under Python's names. It counts layers and blobs by index."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from demitasse.caffe import debugging, loading, transfer, wiring
from demitasse.caffe.assembly import Assembly
from demitasse.caffe.blob import Activation, Blob, Weight
from demitasse.caffe.errors import ByName, UsageError
from demitasse.caffe.execution import Execution
from demitasse.caffe.files import blobs as blob_messages
from demitasse.caffe.files.definitions import read_net
from demitasse.caffe.files.weights import write_hdf5, write_message
from demitasse.caffe.layer import Layer
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.registry import TYPES
from demitasse.caffe.store import adopted
from demitasse.core.errors import ShapeError
from demitasse.core.spec import Array, Shape, float32
from demitasse.core.tensor import as_array
from demitasse.core.wording import a_type
from demitasse.ranks.joining import warn_if_alone, write_once

Path = str | os.PathLike  # type: ignore[type-arg]  # with its argument, `isinstance` would refuse it


def _spreads(given: Shape, shape: Shape) -> bool:
    """Whether pycaffe takes an array for a blob: it has the batch's size, and broadcasts."""
    sizes = zip(reversed(given), reversed(shape), strict=False)
    return given[:1] == shape[:1] and len(given) <= len(shape) and all(a in (1, b) for a, b in sizes)


class NetCore:
    """Scripts may set any of the attributes, as they could in pycaffe, which had none of them."""

    name: str
    phase: int
    layers: list[Layer]

    filter_net = staticmethod(wiring.filter_net)
    state_meets_rule = staticmethod(wiring.state_meets_rule)

    @staticmethod
    def _read(source: Any) -> Any:
        return read_net(source.to_proto() if hasattr(source, "to_proto") else source, TYPES)

    def _build(self, message: Any, align_crops: bool = False) -> None:
        self._assembly = assembly = Assembly(message, align_crops)
        self._execution = Execution(assembly)
        self._execution.debug_info = message.debug_info
        self.name, self.phase = assembly.name, assembly.phase
        self.layers = [node.layer for node in assembly.nodes]
        self._layer_names = [node.name for node in assembly.nodes]
        self._layer_indices = ByName("layer", [(name, self._layer_names.index(name)) for name in self._layer_names])
        self._blobs, self._blob_names = list(assembly.blobs), list(assembly.blob_names)
        self._blob_loss_weights = list(assembly.loss_weights)
        self._inputs, self._outputs = list(assembly.inputs), list(assembly.outputs)

    @property
    def debug_info(self) -> bool:
        """Whether passes and updates log the mean magnitude of each blob. The net then runs a layer at a time."""
        return self._execution.debug_info

    @debug_info.setter
    def debug_info(self, value: bool) -> None:
        self._execution.debug_info = bool(value)

    def forward_from_to(self, start: int, end: int) -> float:
        """Run the layers from `start` to `end`, both included, and return their weighted loss."""
        return self._execution.forward(self._execution.span(start, end))

    def forward_from(self, start: int) -> float:
        """Run the layers from `start` on, and return their weighted loss."""
        return self.forward_from_to(start, len(self.layers) - 1)

    def forward_to(self, end: int) -> float:
        """Run the layers up to `end`, and return their weighted loss."""
        return self.forward_from_to(0, end)

    def forward_prefilled(self) -> list[Activation]:
        """Run on what the inputs hold, and return the output blobs."""
        self.forward_from(0)
        return [self._blobs[index] for index in self._outputs]

    def forward_serialized(self, inputs: Any) -> Any:
        """Run on a BlobProtoVector of the inputs, and return one of the outputs: bytes for bytes, else a message."""
        vector = blob_messages.from_vector(inputs)
        for blob, array in zip(self._input_blobs(len(vector)), vector, strict=True):
            if not transfer.fits(array.data.shape, blob.shape, array.legacy):
                blob.reshape(*array.data.shape)
            blob.data[...] = array.data.reshape(blob.shape)
        outputs = caffe_pb2.BlobProtoVector(blobs=[blob_messages.to_message(b.data) for b in self.forward_prefilled()])
        return outputs.SerializeToString() if isinstance(inputs, bytes | bytearray | memoryview) else outputs

    def backward_from_to(self, start: int, end: int) -> None:
        """Go back from layer `start` down to `end`, both included."""
        self._execution.backward(self._execution.span(end, start))

    def backward_from(self, start: int) -> None:
        """Go back from layer `start` down to the first."""
        self.backward_from_to(start, 0)

    def backward_to(self, end: int) -> None:
        """Go back from the last layer down to `end`."""
        self.backward_from_to(len(self.layers) - 1, end)

    def _forward(self, start: int, end: int) -> float:
        """As in pycaffe, the range may be empty."""
        return self._execution.forward(self._execution.span(start, end, may_be_empty=True))

    def _backward(self, start: int, end: int) -> None:
        self._execution.backward(self._execution.span(end, start, may_be_empty=True))

    def forward_backward(self, inputs: Sequence[Any] | Mapping[str, Any] | None = None, /, **named: Any) -> float:
        """Go forward and back in one plan, and return the loss. Inputs are arrays or blobs, in order or by name."""
        names = [self._blob_names[index] for index in self._inputs]
        if isinstance(inputs, np.ndarray | Blob):
            inputs = [inputs]
        if inputs and not isinstance(inputs, Mapping):
            self._input_blobs(len(inputs))
            inputs = dict(zip(names, inputs, strict=True))
        given = {**(inputs or {}), **named}  # type: ignore[dict-item]
        if twice := [name for name in named if name in (inputs or ())]:
            raise UsageError(f"got the input {twice[0]} twice")
        self._fill("data", names, given)
        return self._execution.forward_backward()

    def reshape(self) -> None:
        """Give all blobs the shapes that follow from the inputs'. A forward pass does this too."""
        for node in self._assembly.nodes:
            self._assembly.reshape(node)

    def update(self) -> None:
        """Subtract from each parameter its diff."""
        warn_if_alone("net.update()", "use a solver's `step` or `apply_update`")
        if self.debug_info:
            debugging.after_update(self._assembly)
        for learnable in self._assembly.parameters.learnables:
            if (blob := learnable.blob)._diff.constant != 0:
                blob._data.write(blob._value() - blob._gradient())

    def clear_param_diffs(self) -> None:
        """Set the parameters' diffs to zero. A backward pass adds to them."""
        for learnable in self._assembly.parameters.learnables:
            learnable.blob._diff.write(0.0)

    def share_weights(self) -> None:
        """Make the parameters that have one `name` share their data and diffs, as they do in a new net."""
        self._assembly.parameters.share()

    def share_trained_layers_with(self, other: "NetCore") -> None:
        """Use the very weights of another net's layers of the same names."""
        if not isinstance(other, NetCore):
            raise UsageError(f"got {a_type(other)} to share weights with, but needs a Net")
        transfer.share(self._assembly, other._assembly)

    def copy_trained_layers_from(self, source: Any) -> None:
        """Load the layers that a weights file, of either format, or a NetParameter has."""
        self._load(source, None)

    def copy_trained_layers_from_binary_proto(self, filename: Path) -> None:
        """Load the layers that a `.caffemodel` file has."""
        self._load(filename, "binary")

    def copy_trained_layers_from_hdf5(self, filename: Path) -> None:
        """Load the layers that an HDF5 file has."""
        self._load(filename, "hdf5")

    def to_proto(self, write_diff: bool = False) -> Any:
        """Return the layers and their weights as a NetParameter."""
        return transfer.as_message(self._assembly, write_diff, with_declared_fields=True)

    def to_hdf5(self, filename: Path, write_diff: bool = False) -> None:
        """Write the weights as HDF5."""
        transfer.require_finite(self._assembly, filename)
        write_once(filename, lambda: write_hdf5(filename, *transfer.as_tables(self._assembly, write_diff)))

    def has_blob(self, name: str) -> bool:
        """Whether a blob has this name."""
        return name in self._blob_names

    def blob_by_name(self, name: str) -> Activation:
        """The blob of this name."""
        return ByName("blob", zip(self._blob_names, self._blobs, strict=True))[name]

    def has_layer(self, name: str) -> bool:
        """Whether a layer has this name."""
        return name in self._layer_indices

    def layer_by_name(self, name: str) -> Layer:
        """The layer of this name."""
        return ByName("layer", zip(self._layer_names, self.layers, strict=True))[name]

    @cached_property
    def layer_names(self) -> list[str]:
        """The layers' names, in order."""
        return list(self._layer_names)

    @cached_property
    def blob_names(self) -> list[str]:
        """The blobs' names, in order."""
        return list(self._blob_names)

    @cached_property
    def num_inputs(self) -> int:
        """The number of input blobs."""
        return len(self._inputs)

    @cached_property
    def num_outputs(self) -> int:
        """The number of output blobs."""
        return len(self._outputs)

    @cached_property
    def input_blob_indices(self) -> list[int]:
        """The inputs' places among the blobs."""
        return list(self._inputs)

    @cached_property
    def output_blob_indices(self) -> list[int]:
        """The outputs' places among the blobs."""
        return list(self._outputs)

    @cached_property
    def input_blobs(self) -> list[Activation]:
        """The Input layers' tops."""
        return [self._blobs[index] for index in self._inputs]

    @cached_property
    def output_blobs(self) -> list[Activation]:
        """The blobs that no layer reads, sorted by name."""
        return [self._blobs[index] for index in self._outputs]

    @cached_property
    def bottom_vecs(self) -> list[list[Activation]]:
        """Each layer's bottoms."""
        return [self._assembly.bottoms(node) for node in self._assembly.nodes]

    @cached_property
    def top_vecs(self) -> list[list[Activation]]:
        """Each layer's tops."""
        return [self._assembly.tops(node) for node in self._assembly.nodes]

    @cached_property
    def layer_need_backward(self) -> list[bool]:
        """For each layer, whether a backward pass runs it."""
        return [node.needs_backward for node in self._assembly.nodes]

    @cached_property
    def bottom_need_backward(self) -> list[list[bool]]:
        """For each layer, which of its bottoms get a diff from it."""
        return [list(node.propagate_down) for node in self._assembly.nodes]

    @cached_property
    def param_blobs(self) -> list[Weight]:
        """All layers' parameters in one list, a shared one as often as it is used."""
        return [use.blob for use in self._assembly.parameters.uses]

    @cached_property
    def param_owners(self) -> list[int]:
        """For each of `param_blobs`, the index of the one whose data it shares, or -1."""
        return [use.owner for use in self._assembly.parameters.uses]

    @cached_property
    def param_names_index(self) -> dict[str, int]:
        """Each named parameter's first place in `param_blobs`."""
        return dict(self._assembly.parameters.by_name)

    @cached_property
    def learnable_params(self) -> list[Weight]:
        """The parameters, a shared one once."""
        return [learnable.blob for learnable in self._assembly.parameters.learnables]

    @cached_property
    def params_lr(self) -> list[float]:
        """The `lr_mult` of each of `learnable_params`."""
        return [learnable.rate_factor for learnable in self._assembly.parameters.learnables]

    @cached_property
    def has_params_lr(self) -> list[bool]:
        """For each of `learnable_params`, whether its `lr_mult` was given."""
        return [learnable.lr_mult is not None for learnable in self._assembly.parameters.learnables]

    @cached_property
    def params_weight_decay(self) -> list[float]:
        """The `decay_mult` of each of `learnable_params`."""
        return [learnable.decay_factor for learnable in self._assembly.parameters.learnables]

    @cached_property
    def has_params_decay(self) -> list[bool]:
        """For each of `learnable_params`, whether its `decay_mult` was given."""
        return [learnable.decay_mult is not None for learnable in self._assembly.parameters.learnables]

    @cached_property
    def memory_used(self) -> int:
        """The bytes that Caffe counts for the layers' tops, in the shapes of a new net. Plans need less."""
        return self._assembly.memory_used

    def _top_ids(self, index: int) -> list[int]:
        return list(self._assembly.nodes[index].tops)

    def _bottom_ids(self, index: int) -> list[int]:
        return list(self._assembly.nodes[index].bottoms)

    def _input_blobs(self, count: int) -> list[Activation]:
        if count != len(self._inputs):
            raise UsageError(f"got {count} inputs, but the net has {[self._blob_names[i] for i in self._inputs]}")
        return [self._blobs[index] for index in self._inputs]

    def _fill(self, field: str, names: Sequence[str], given: Mapping[str, Any]) -> None:
        """Write the data or the diffs of all the named blobs, or of none."""
        if given and given.keys() != set(names):
            kind = "inputs" if field == "data" else "outputs"
            raise UsageError(f"got the {field} of {sorted(given)}, but needs that of all the {kind}, {list(names)}")
        fitted: dict[Activation, Array] = {}
        for name, values in given.items():
            blob = self._blobs[self._blob_names.index(name)]
            array = as_array(values.data if isinstance(values, Blob) else values, float32)
            if array.shape == blob._shape:
                fitted[blob] = array
            elif _spreads(array.shape, blob.shape):
                fitted[blob] = np.broadcast_to(array, blob.shape).copy()
            else:
                cure = f"net.blobs[{name!r}].reshape(*array.shape) comes first" if field == "data" else "it must match"
                raise ShapeError(f"got the {field} of {name} in the shape {array.shape}, not {blob.shape}: {cure}")
        for blob, array in fitted.items():
            (blob._data if field == "data" else blob._diff).write(adopted(array))

    def _load(self, source: Any, format: Literal["binary", "hdf5"] | None, **options: bool) -> None:
        loading.load([self._assembly], [source], format, **options)

    def _save(self, filename: Path, write_diff: bool) -> None:
        transfer.require_finite(self._assembly, filename)
        write_message(filename, transfer.as_message(self._assembly, write_diff))
