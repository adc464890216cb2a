"""Modules made of other Modules."""

from collections.abc import Callable, Iterator
from typing import Any, overload

from demitasse import ops
from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.nn.module import Module

Layer = Callable[..., Any]


class Sequential(Module):
    """Layers, or plain functions, one after another. Layer i is named `i`. It can be indexed and sliced."""

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise ArgumentError(f"Sequential got {layer!r}, but needs layers one by one, such as nn.ReLU()")
        self.layers = layers

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _members(self) -> Iterator[tuple[str, Module | Variable]]:
        for name, item in super()._members():
            yield name.removeprefix("layers."), item

    def __len__(self) -> int:
        return len(self.layers)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]


class Residual(Module):
    """`body(x) + x`, or `body(x) + shortcut(x)` where the body changes the shape."""

    def __init__(self, body: Layer, shortcut: Layer | None = None) -> None:
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Tensor) -> Tensor:
        skipped = x if self.shortcut is None else self.shortcut(x)
        y = self.body(x)
        if shapes_differ(y.shape, skipped.shape):
            problem = f"the body gives the shape {y.shape}, but the shortcut {skipped.shape}; give it one that matches"
            raise located(ShapeError(problem), "Residual")
        return ops.add(y, skipped)
