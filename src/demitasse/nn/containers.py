"""Modules made of other Modules."""

from collections.abc import Callable, Iterator
from typing import Any, overload

from demitasse import ops
from demitasse.core.context import located
from demitasse.core.errors import ArgumentError, RangeError, ShapeError
from demitasse.core.spec import is_whole, shapes_differ
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.nn.module import Module
from demitasse.ops.ragged import Ragged, same_rows

Layer = Callable[..., Any]


def _checked(layer: Layer, owner: str) -> Layer:
    if not callable(layer) or isinstance(layer, type):
        raise ArgumentError(f"{owner} got {layer!r}, but needs layers, made and one by one, such as nn.ReLU()")
    return layer


class Sequential(Module):
    """Layers, or plain functions, one after another. Layer i is named `i`. It can be indexed and sliced."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = tuple(_checked(layer, "Sequential") for layer in layers)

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
        if isinstance(index, slice):
            return Sequential(*self.layers[index])
        if not is_whole(index) or not -len(self) <= index < len(self):
            raise RangeError(f"Sequential got the index {index!r}, but has {len(self)} layers")
        return self.layers[index]


class Residual(Module):
    """`body(x) + x`, or `body(x) + shortcut(x)` where the body changes the shape."""

    def __init__(self, body: Layer, shortcut: Layer | None = None) -> None:
        self.body = _checked(body, "Residual")
        self.shortcut = None if shortcut is None else _checked(shortcut, "Residual")

    def forward(self, x: Tensor | Ragged) -> Tensor | Ragged:
        around = x if self.shortcut is None else self.shortcut(x)
        through = self.body(x)
        y, skipped = same_rows(through, around, "Residual")
        if shapes_differ(y.shape, skipped.shape):
            problem = f"the body gives the shape {y.shape}, but the shortcut {skipped.shape}; give it one that matches"
            raise located(ShapeError(problem), "Residual")
        return through.with_rows(y + skipped) if isinstance(through, Ragged) else ops.add(y, skipped)
