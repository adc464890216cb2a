"""Arrays that lie on a device other than the host. The device's back end owns their memory."""

import math
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from demitasse.core import layout
from demitasse.core.graph import Value
from demitasse.core.layout import Strides
from demitasse.core.spec import DTYPES, Array, Spec
from demitasse.core.tensor import Tensor

Memory = Any  # an address on a device that keeps its allocation alive. Adding a number of bytes gives another.


class Device(Protocol):
    """Its work is done in the order of these calls, whichever threads make them. Only `download` waits for it."""

    xp: Any  # its library of arrays
    idle_arenas: list[tuple[int, Memory]]  # of plans, with their sizes. It drops them when it runs out of memory.

    def allocate(self, size: int) -> Memory: ...

    def upload(self, target: Memory, source: Array) -> None:
        """`source` is flat, and may change as soon as this returns."""

    def send(self, source: Array) -> "Block | None":
        """Upload a flat array beside all other work, and wait for that alone. None leaves it for `upload`."""

    def download(self, target: Array, source: Memory) -> None: ...

    def copy(self, target: Memory, source: Memory, size: int) -> None: ...

    def view(self, memory: Memory, spec: Spec, strides: Strides) -> Array:
        """An array of `xp` on that memory."""

    def computing(self) -> AbstractContextManager[None]:
        """Arrays of `xp` are used within this block."""

    def wait(self) -> None:
        """Return when all work is done."""


def _no_device() -> Device | None:
    return None


# The device that this thread's ops run on. The back ends put their answer here.
active: Callable[[], Device | None] = _no_device
# Until a device is asked for, every array is NumPy's. Hot paths test this first, which spares them a call.
is_wanted = False


class Block:
    """The memory of an array and its views. It is exchanged for a copy if a Variable needs the original back."""

    __slots__ = ("__weakref__", "memory")

    def __init__(self, memory: Memory) -> None:
        self.memory = memory


class DeviceArray:
    """Dense, not empty, and never changed. `np.asarray` brings it to the host, once."""

    __slots__ = ("_host", "block", "device", "dtype", "layout", "shape", "spec")

    def __init__(self, device: Device, block: Block, spec: Spec, strides: Strides) -> None:
        self.device, self.block, self.spec, self.layout = device, block, spec, strides
        self.shape, self.dtype = spec
        self._host: Array = None

    @classmethod
    def empty(cls, device: Device, spec: Spec, strides: Strides) -> "DeviceArray":
        return cls(device, Block(device.allocate(spec.size * spec.dtype.itemsize)), spec, strides)

    @classmethod
    def of(cls, device: Device, array: Array) -> "DeviceArray":
        """The array itself if it is on the device already."""
        if isinstance(array, DeviceArray):
            return array
        made = cls.empty(device, Spec(array.shape, array.dtype), layout.strides_of(array))
        device.upload(made.block.memory, layout.memory_of(array, made.layout))
        return made

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> Strides:
        """In bytes, as NumPy counts them."""
        return tuple([step * self.dtype.itemsize for step in self.layout])

    def view(self) -> Array:
        return self.device.view(self.block.memory, self.spec, self.layout)

    def tensor(self) -> Tensor:
        return Tensor(Value(self.spec, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._host is None:
            memory = layout.allocate(self.size, self.dtype)
            self.device.download(memory, self.block.memory)
            self._host = layout.shaped(memory, self.shape, self.dtype, self.layout)
        return np.array(self._host, dtype, copy=copy)


def sent_ahead(device: Device, batch: Any) -> Any:
    """The batch, with tensors on the device for its large arrays, which must not change from now on.

    This is for a thread that reads ahead, while the device works on an earlier batch.
    """
    return [_sent(device, x) for x in batch] if isinstance(batch, tuple | list) else batch


def _sent(device: Device, x: Any) -> Any:
    if type(x) is not np.ndarray or x.dtype not in DTYPES:
        return x
    strides = layout.strides_of(x)
    if (block := device.send(layout.memory_of(x, strides))) is None:
        return x
    array = DeviceArray(device, block, Spec(x.shape, x.dtype), strides)
    array._host = x
    return array.tensor()


def write(device: Device, target: Memory, strides: Strides, array: Array) -> None:
    """Put an array of the host or of the device into memory, at dense `strides`."""
    if not isinstance(array, DeviceArray):
        device.upload(target, layout.memory_of(array, strides))
    elif array.layout == strides:
        device.copy(target, array.block.memory, array.size * array.itemsize)
    else:
        with device.computing():
            device.view(target, array.spec, strides)[...] = array.view()


def _no_block() -> Block | None:
    return None


class Mirror:
    """A Variable's values on a device. They keep their address, since recorded launches hold it."""

    __slots__ = ("_lent", "device", "memory", "spec", "strides", "version")

    def __init__(self, device: Device, spec: Spec, strides: Strides) -> None:
        self.device, self.spec, self.strides = device, spec, strides
        self.memory = device.allocate(spec.size * spec.dtype.itemsize)
        self.version = -1  # the Variable's, when these were its values
        self._lent: Callable[[], Block | None] = _no_block

    def lend(self) -> DeviceArray:
        """The present values, which no later change will touch."""
        block = self._lent()
        if block is None:
            block = Block(self.memory)
            self._lent = weakref.ref(block)
        return DeviceArray(self.device, block, self.spec, self.strides)

    def reclaim(self) -> None:
        """Call this before writing to the memory. Arrays that were lent get a copy."""
        block = self._lent()
        if block is not None:
            size = self.spec.size * self.spec.dtype.itemsize
            copy = self.device.allocate(size)
            self.device.copy(copy, self.memory, size)
            block.memory, self._lent = copy, _no_block

    def fill(self, array: Array) -> None:
        self.reclaim()
        write(self.device, self.memory, self.strides, array)

    def rows(self, places: Array) -> Array:
        """Those rows, on the host."""
        xp = self.device.xp
        with self.device.computing():
            return xp.asnumpy(self.device.view(self.memory, self.spec, self.strides)[xp.asarray(places)])

    def fill_rows(self, places: Array, rows: Array) -> None:
        self.reclaim()
        xp = self.device.xp
        with self.device.computing():
            self.device.view(self.memory, self.spec, self.strides)[xp.asarray(places)] = xp.asarray(rows)
