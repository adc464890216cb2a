"""A Blob is an array of data, and another of the same shape for its gradient."""

import math
import operator
from typing import Any, Generic, TypeVar

import numpy as np

from demitasse.caffe.errors import UsageError
from demitasse.caffe.store import Store, WeightStore, adopted
from demitasse.core.changes import Changes, note_change
from demitasse.core.errors import ShapeError
from demitasse.core.limits import require_room
from demitasse.core.spec import Array, Shape, float32
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type

Data = TypeVar("Data", Store, WeightStore)
RESHAPES = Changes()  # of any blob


def _checked(dims: tuple[int, ...]) -> Shape:
    try:
        shape = tuple(map(operator.index, dims))
    except TypeError:
        raise ShapeError(f"a blob got the sizes {dims}, but needs whole numbers, as in reshape(*shape)") from None
    if min(shape, default=0) < 0:
        raise ShapeError(f"a blob got the shape {shape}, but needs sizes of at least 0")
    # An empty blob counts as if it had one sample, since layers make tables along its other axes.
    require_room(4 * math.prod(filter(None, shape)), f"a blob of the shape {shape}")
    return shape


class Blob(Generic[Data]):
    """`data` and `diff` are writable float32 views, which stay valid until the blob has to grow."""

    _data: Data
    _shape: Shape = ()

    def __init__(self: "Blob[Store]", *dims: int) -> None:
        self._data, self._diff = Store(), Store()
        self.reshape(*dims)

    @property
    def data(self) -> Array:
        """The values."""
        return self._data.view(self._shape)

    @property
    def diff(self) -> Array:
        """Their gradient. After a solver's step, a parameter's diff is what was subtracted from it."""
        return self._diff.view(self._shape)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._shape

    @property
    def count(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    num = property(lambda self: self._legacy_size(0), doc="The size of axis 0, or 1 if there is none.")
    channels = property(lambda self: self._legacy_size(1), doc="The size of axis 1, or 1 if there is none.")
    height = property(lambda self: self._legacy_size(2), doc="The size of axis 2, or 1 if there is none.")
    width = property(lambda self: self._legacy_size(3), doc="The size of axis 3, or 1 if there is none.")

    def reshape(self, *dims: int) -> None:
        """Change the shape. The numbers stay unless the blob has to grow; then they are zeros."""
        self._resize(_checked(dims))

    def _resize(self, shape: Shape) -> None:
        if shape != self._shape:
            self._shape = shape
            RESHAPES.note()
        self._data.reserve(shape)
        self._diff.reserve(shape)

    def _legacy_size(self, axis: int) -> int:
        return self._shape[axis] if axis < len(self._shape) else 1

    def _assign(self, values: Array | Tensor) -> None:
        """Take over a float32 tensor, or an array that nobody will change, with its shape."""
        self._resize(values.shape)
        self._data.write(values if isinstance(values, Tensor) else adopted(values.astype(float32, copy=False)))

    def _value(self) -> Tensor:
        return self._data.read(self._shape)

    def _gradient(self) -> Tensor:
        return self._diff.read(self._shape)

    def __repr__(self) -> str:
        return f"Blob{self._shape}"


class Weight(Blob[WeightStore]):
    """A layer's parameter."""

    def __init__(self, values: Array) -> None:
        self._data, self._diff = WeightStore(values), Store()
        self._resize(values.shape)

    def _share_data(self, other: "Weight") -> None:
        self._data = other._data
        note_change()


Activation = Blob[Store]  # a top or a bottom


class BlobVec(list[Weight]):
    """A layer's parameters."""

    def __setitem__(self, index: Any, blob: Any) -> None:
        """As in Caffe, the layer then computes with the other blob, while the solver goes on with the old one."""
        if not isinstance(blob, Weight):
            raise UsageError(f"got {a_type(blob)} for a parameter; write its values to `blob.data[...]`")
        super().__setitem__(index, blob)
        note_change()

    def add_blob(self, *dims: int) -> None:
        """Add a parameter of zeros, as a Python layer does in `setup`."""
        self.append(Weight(np.zeros(_checked(dims), float32)))
