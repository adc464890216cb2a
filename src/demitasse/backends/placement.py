"""Where a plan's values lie."""

import math
from dataclasses import dataclass, replace

from demitasse.core import layout
from demitasse.core.layout import Strides
from demitasse.core.op import Identity, Op
from demitasse.core.spec import Array, DType, Shape
from demitasse.ops.shape import BroadcastTo, Reshape, Slice, Transpose

NARROWEST_PART = 16  # channels. Fewer are copied faster than a kernel can hop from pixel to pixel.


@dataclass(eq=False, slots=True)
class Buffer:
    """A run of bytes in one of the arrays that a plan is run on. Array 0 is the arena."""

    size: int
    slot: int = 0
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Placed:
    """A tensor's place in a buffer. The strides and the start count elements."""

    buffer: Buffer
    shape: Shape
    dtype: DType
    strides: Strides
    start: int = 0

    @classmethod
    def new(cls, shape: Shape, dtype: DType, strides: Strides, slot: int = 0) -> "Placed":
        return cls(Buffer(math.prod(shape) * dtype.itemsize, slot), shape, dtype, strides)

    @property
    def address(self) -> tuple[int, int]:
        """The array and the byte in it, once memory is planned."""
        return self.buffer.slot, self.buffer.offset + self.start * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        return layout.is_dense(self.shape, self.strides)

    @property
    def fills_buffer(self) -> bool:
        return self.is_dense and math.prod(self.shape) * self.dtype.itemsize == self.buffer.size

    @property
    def pitch(self) -> int | None:
        """From pixel to pixel, if the channels lie last and are all those of a dense tensor, or a wide part of them."""
        if len(self.shape) < 2:
            return None
        batch, channels, *spatial = self.shape
        pitch = max(channels, min(filter(None, (self.strides[0], *self.strides[2:])), default=0))
        first, _, *rest = layout.channels_last((batch, pitch, *spatial))
        is_wide = channels >= min(pitch, NARROWEST_PART)
        return pitch if is_wide and self.strides == (first, int(channels > 1), *rest) else None

    def array(self, memories: list[Array]) -> Array:
        slot, offset = self.address
        return layout.shaped(memories[slot], self.shape, self.dtype, self.strides, offset)

    def along(self, axis: int, start: int, size: int) -> "Placed":
        """A run of positions on one axis."""
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        strides = tuple(step if count > 1 else 0 for count, step in zip(shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=strides, start=self.start + start * self.strides[axis])

    def viewed(self, op: Op, shape: Shape) -> "Placed | None":
        """The place of a view op's result, if strides can express it."""
        start = self.start
        match op:
            case Identity():
                strides = self.strides
            case Transpose(axes):
                strides = tuple(self.strides[axis] for axis in axes)
            case BroadcastTo():
                strides = (0,) * (len(shape) - len(self.shape)) + self.strides
            case Slice() if all(taken.step > 0 for taken in op.ranges(self.shape)):
                axes_taken = list(zip(op.ranges(self.shape), self.strides, strict=True))
                start += sum(taken.start * step for taken, step in axes_taken)
                strides = tuple(taken.step * step if len(taken) > 1 else 0 for taken, step in axes_taken)
            case Reshape() if self.strides == layout.dense(self.shape):
                strides = layout.dense(shape)
            case Reshape() if [size for size in shape if size != 1] == [size for size in self.shape if size != 1]:
                kept = (step for size, step in zip(self.shape, self.strides, strict=True) if size != 1)
                strides = tuple(0 if size == 1 else next(kept) for size in shape)
            case _:
                return None
        return replace(self, shape=shape, strides=strides, start=start)
