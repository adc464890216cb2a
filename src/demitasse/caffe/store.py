"""Where a blob's numbers are kept. Scripts may read or write them at any time, yet plans should not have to make them.

Blobs of different shapes can share a store, so each call names the shape.
"""

import math
import weakref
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

    __slots__ = ("_capacity", "_content", "_lent", "_memory", "_on_end", "_root", "_shown", "_was_read", "initial")

    def __init__(self) -> None:
        self.initial = 0.0  # what new memory holds: a loss weight lives in a diff
        self._was_read = False
        self._on_end: Callable[[], None] | None = None
        self._renew(0)

    def _renew(self, capacity: int) -> None:
        self._capacity = capacity
        self._replace(self.initial)
        self._memory: Array = None  # flat
        self._root: Callable[[], Array] = _no_root  # a weak reference to the array that all views derive from
        self._lent = False  # a tensor stands on the memory, which therefore must not change
        self._shown = False  # the content is in the memory, where a script may have changed it

    def _replace(self, content: Content, on_end: Callable[[], None] | None = None) -> None:
        if self._on_end:
            self._on_end()
        self._content, self._on_end = content, on_end

    def reserve(self, shape: Shape) -> None:
        """Make room. As in Caffe, the numbers are kept unless the store has to grow."""
        if (count := math.prod(shape)) > self._capacity:
            self._renew(count)

    def view(self, shape: Shape) -> Array:
        """A writable array that every later pass refreshes."""
        self._was_read = True
        self._show()
        if (root := self._root()) is None:
            # Since its base is no array, NumPy makes this the base of whatever is cut from it.
            root = np.frombuffer(self._writable().data, float32)
            self._root = weakref.ref(root)
        return np.ndarray(shape, float32, root)

    def read(self, shape: Shape) -> Tensor:
        if not self._shown:
            content = self._computed()
            if isinstance(content, float):
                return adopted(np.full(shape, content, float32))
            if content.shape == shape:
                return content
            if content.size == math.prod(shape):
                return content.reshape(shape)
        self._show()
        values = self._memory[: math.prod(shape)].reshape(shape)
        if self._root() is not None:
            return adopted(values.copy())
        self._lent = True
        return adopted(values)

    def write(self, content: Content) -> None:
        self._replace(content)
        self._shown = self._was_read = False
        if self._root() is not None:
            self._show()

    def promise(self, content: Content, on_end: Callable[[], None] | None = None) -> bool:
        """Write, but leave living views as they are until someone looks again. Return `is_observed`, as it was.

        `on_end` is called once the content has been computed or replaced.
        """
        was_observed = self.is_observed
        self._replace(content, on_end)
        self._shown = self._was_read = False
        return was_observed

    @property
    def is_observed(self) -> bool:
        """Whether a view lives, or one was taken since the last write. The next pass should then make the numbers."""
        return self._was_read or self._root() is not None

    @property
    def is_edited(self) -> bool:
        """Whether a script has changed what was last written."""
        if not self._shown:
            return False
        held, content = self._memory, self._computed()
        if isinstance(content, float):
            return bool((held != content).any())
        return not np.array_equal(held[: content.size].reshape(content.shape), content, equal_nan=True)

    @property
    def constant(self) -> float | None:
        """The number that every element is known to be."""
        return self._content if type(self._content) is float and not (self._shown and self.is_edited) else None

    def _computed(self) -> Tensor | float:
        if not isinstance(content := self._content, (Tensor, float)):
            self._replace(content := content())
        return content

    def _writable(self) -> Array:
        if self._memory is None:
            self._memory = np.zeros(self._capacity, float32)
        elif self._lent:
            self._memory, self._lent = self._memory.copy(), False
        return self._memory

    def _show(self) -> None:
        if not self._shown:
            content = self._computed()
            if isinstance(content, float):
                self._writable().fill(content)
            else:
                values = content._array()
                np.ndarray(values.shape, float32, self._writable())[...] = values
            self._shown = True


def _no_root() -> None:
    return None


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
        return adopted(self.variable._stored().reshape(shape))

    def write(self, content: Tensor) -> None:
        self.variable.assign(content.reshape(self.variable.shape))
