"""Layers that only hold others, or parameters."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from demitasse.core.errors import RangeError
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.unsupported import refusing

__all__ = ["LayerList", "ParameterList", "Sequential"]
__getattr__ = refusing(__name__, __all__)


def _key(table: dict[str, Any], index: Any) -> str:
    """The name itself, or else that of the item at this place."""
    if str(index) in table:
        return str(index)
    if isinstance(index, str) or not -len(table) <= operator.index(index) < len(table):
        raise RangeError(f"there is no item {index!r} among {list(table)}")
    return list(table)[operator.index(index)]


class Sequential(Layer):
    """Calls Layers one after another. Each may come as a pair of a name and the Layer."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for place, layer in enumerate(layers):
            self.add_sublayer(*(layer if isinstance(layer, tuple) else (str(place), layer)))

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input

    def __getitem__(self, name: Any) -> Any:
        return self._sub_layers[_key(self._sub_layers, name)]

    def __setitem__(self, name: Any, layer: Layer) -> None:
        self.add_sublayer(_key(self._sub_layers, name) if isinstance(name, int) and name < 0 else str(name), layer)

    def __delitem__(self, name: Any) -> None:
        del self._sub_layers[_key(self._sub_layers, name)]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())


class LayerList(Layer):
    """A list whose Layers are sublayers, under the names 0, 1 and so on."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def append(self, sublayer: Layer) -> "LayerList":
        """Add a Layer at the end."""
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> "LayerList":
        """Add Layers at the end."""
        for layer in list(sublayers):
            self.append(layer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        """Add a Layer before the one at this place."""
        layers = list(self)
        layers.insert(index, sublayer)
        self.append(sublayer)
        self._renumber(layers)

    def _renumber(self, layers: list[Layer]) -> None:
        self._sub_layers.clear()
        self.extend(layers)

    def __getitem__(self, idx: Any) -> Any:
        return type(self)(list(self)[idx]) if isinstance(idx, slice) else self._sub_layers[_key(self._sub_layers, idx)]

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        self.add_sublayer(_key(self._sub_layers, idx), sublayer)

    def __delitem__(self, idx: Any) -> None:
        layers = list(self)
        del layers[idx]
        self._renumber(layers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())


class ParameterList(Layer):
    """A list whose parameters are its own, under the names 0, 1 and so on."""

    def __init__(self, parameters: Iterable[Var] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def append(self, parameter: Var) -> "ParameterList":
        """Add a parameter at the end."""
        self.add_parameter(str(len(self)), parameter)
        return self

    def __getitem__(self, idx: int) -> Var:
        return self._parameters[_key(self._parameters, idx)]

    def __setitem__(self, idx: int, param: Var) -> None:
        self.add_parameter(_key(self._parameters, idx), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Var]:
        return iter(self._parameters.values())
