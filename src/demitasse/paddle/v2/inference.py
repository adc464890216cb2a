"""Running a trained net."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Array
from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2 import topology_files
from demitasse.paddle.v2.catalog.draft import as_list
from demitasse.paddle.v2.feeding import Feeding
from demitasse.paddle.v2.machine import Machine
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.parameters import Parameters
from demitasse.paddle.v2.topology import Layers, Topology

__all__ = ["Inference", "infer"]
__getattr__ = refusing(__name__, __all__)

Fields = str | Sequence[str]


class Inference:
    """A net in test mode: `output_layer`, or what `Topology.serialize_for_inference` wrote to `fileobj`.

    As in PaddlePaddle, it keeps the values that the parameters have now.
    """

    _keeps_values: ClassVar[bool] = True

    def __init__(self, parameters: Parameters, output_layer: Layers | None = None, fileobj: Any = None) -> None:
        if (output_layer is None) == (fileobj is None):
            raise ArgumentError("Inference needs either output_layer or fileobj")
        topology = Topology(topology_files.read(fileobj) if output_layer is None else output_layer)
        self._machine, self._layers = Machine(topology, parameters), topology.layers
        if self._keeps_values:
            self._machine.detach()
        self._run = self._machine.prepared(self._forward)

    def _forward(self, inputs: list[Output]) -> list[Output]:
        known = self._machine.forward(inputs, training=False)
        return [known[layer]._replace(logits=None) for layer in self._layers]

    def iter_infer(self, input: Sequence[Any], feeding: Feeding = None) -> Iterator[list[dict[str, Array | None]]]:
        """Run `input` as one batch, and yield the fields of each output layer: None for those that it lacks."""
        if callable(input) or not isinstance(input, Iterable):
            raise ArgumentError(f"got input={input!r}, but needs a list of samples; of a reader, pass list(reader())")
        if len(samples := list(input)):
            yield [_fields(output) for output in self._run(self._machine.feeder(feeding)(samples))]

    def iter_infer_field(self, field: Fields, **arguments: Any) -> Iterator[list[Array]]:
        """Yield the given fields of each output layer."""
        for outputs in self.iter_infer(**arguments):
            for layer, fields in zip(self._layers, outputs, strict=True):
                found = {name: array for name, array in fields.items() if array is not None}
                if missing := [name for name in as_list(field) if name not in found]:
                    raise ArgumentError(f"layer {layer.name} has no field {missing[0]!r}, only {list(found)}")
                yield [found[name] for name in as_list(field)]

    def infer(
        self, input: Sequence[Any], field: Fields = "value", flatten_result: bool = True, feeding: Feeding = None
    ) -> Any:
        """An array for the field "value", "id" or "prob", or a list of them for several fields.

        Output layers are joined along axis 0, or left in a list without `flatten_result`.
        """
        fields = zip(*self.iter_infer_field(field, input=input, feeding=feeding), strict=True)
        results = [_joined(arrays) if flatten_result else list(arrays) for arrays in fields]
        return results[0] if len(results) == 1 else results


def _fields(output: Output) -> dict[str, Array | None]:
    return {
        "value": None if output.value is None else output.matrix.numpy(),
        "id": None if output.ids is None else output.ids.numpy().astype(np.int32),
        "prob": None if output.scores is None else output.scores.numpy(),
    }


def _joined(arrays: Sequence[Array]) -> Array:
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ArgumentError(f"cannot join outputs of shape {shapes}; use Inference.infer with flatten_result=False")
    return np.concatenate(arrays)


class _LiveInference(Inference):
    _keeps_values = False


_latest: tuple[Any, Inference] | None = None  # scripts call `infer` in loops, and should not pay for a plan each time


def infer(
    output_layer: Layers, parameters: Parameters, input: Sequence[Any], feeding: Feeding = None, field: Fields = "value"
) -> Any:
    """Run a list of samples as one batch in test mode. See `Inference.infer`."""
    global _latest
    key, latest = (as_list(output_layer), parameters), _latest
    if latest is None or latest[0] != key:
        latest = _latest = key, _LiveInference(parameters, output_layer)
    return latest[1].infer(input, field, feeding=feeding)
