"""Where a blob's numbers are kept. Scripts may read or write them at any time, yet plans should not have to make them.

Blobs of different shapes can share a store, so each call names the shape.
"""

import math
from collections.abc import Callable

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import Array, Shape, float32
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable

Content = Tensor | float | Callable[[], Tensor]  # a tensor, one number for all elements, or a way to compute a tensor


def adopted(array: Array) -> Tensor:
    """A tensor on the memory of an array that nobody will change."""
    return Tensor(Value.of(array))


class Store:
    """Holds what a pass left, and copies it into memory of its own only once a script looks."""

    __slots__ = ("_capacity", "_content", "_memory", "_shown", "_was_read", "initial")

    def __init__(self) -> None:
        self.initial = 0.0  # what new memory holds: a loss weight lives in a diff
        self._capacity = 0
        self._content: Content = 0.0
        self._memory: Variable | None = None  # flat
        self._shown = False  # the content is in the memory, where a script may have changed it
        self._was_read = False

    def reserve(self, shape: Shape) -> None:
        """Make room. As in Caffe, the numbers are kept unless the store has to grow."""
        if (count := math.prod(shape)) > self._capacity:
            self._capacity, self._content, self._memory, self._shown = count, self.initial, None, False

    def view(self, shape: Shape) -> Array:
        """A writable array that every later pass refreshes."""
        self._was_read = True
        return self._show().view()[: math.prod(shape)].reshape(shape)

    def read(self, shape: Shape) -> Tensor:
        if not self._shown:
            content = self._computed()
            if isinstance(content, float):
                return adopted(np.full(shape, content, float32))
            if content.size == math.prod(shape):
                return content.reshape(shape)
        return adopted(np.asarray(self._show())[: math.prod(shape)].reshape(shape))

    def write(self, content: Content) -> None:
        self.promise(content)
        if self.is_observed:
            self._show()

    def promise(self, content: Content) -> None:
        """Write, but leave living views as they are until someone looks again."""
        self._content, self._shown, self._was_read = content, False, False

    @property
    def is_observed(self) -> bool:
        """Whether a view lives, or one was taken since the last write. The next pass should then make the numbers."""
        return self._was_read or (self._memory is not None and self._memory._is_viewed())

    @property
    def is_edited(self) -> bool:
        """Whether a script has changed what was last written."""
        if not self._shown:
            return False
        held, content = np.asarray(self._memory), self._computed()
        if isinstance(content, float):
            return bool((held != content).any())
        return not np.array_equal(held[: content.size].reshape(content.shape), content)

    @property
    def constant(self) -> float | None:
        """The number that every element is known to be."""
        return self._content if isinstance(self._content, float) and not self.is_edited else None

    def _computed(self) -> Tensor | float:
        if not isinstance(self._content, Tensor | float):
            self._content = self._content()
        return self._content

    def _show(self) -> Variable:
        if self._memory is None:
            self._memory = Variable(np.zeros(self._capacity, float32), trainable=False)
        if not self._shown:
            content = self._computed()
            if isinstance(content, float):
                self._memory.view()[...] = content
            else:
                self._memory.view()[: content.size].reshape(content.shape)[...] = content
            self._shown = True
        return self._memory


class WeightStore:
    """A parameter's data is a Variable, which plans read and update in place."""

    __slots__ = ("variable",)

    def __init__(self, values: Array) -> None:
        self.variable = Variable(values.astype(float32, copy=False))

    def reserve(self, shape: Shape) -> None:
        """A Variable has one size, so any other takes a new one."""
        if (count := math.prod(shape)) != self.variable.size:
            grows = count > self.variable.size
            kept = np.zeros(count, float32) if grows else np.asarray(self.variable).ravel()[:count]
            self.variable = Variable(kept.reshape(shape))

    def view(self, shape: Shape) -> Array:
        return self.variable.view().reshape(shape)

    def read(self, shape: Shape) -> Tensor:
        return adopted(np.asarray(self.variable).reshape(shape))

    def write(self, content: Tensor) -> None:
        self.variable.assign(content.reshape(self.variable.shape))
