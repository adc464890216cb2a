"""All state is a Variable: weights, statistics, optimizer slots and counters."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from demitasse.core import device, layout
from demitasse.core.changes import VALUES, Watch, note_change, note_view
from demitasse.core.context import changed, context, located
from demitasse.core.device import Device, DeviceArray, Memory, Mirror
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.graph import Value
from demitasse.core.layout import Strides
from demitasse.core.operand import Operand
from demitasse.core.spec import Array, DType, Spec, shapes_differ
from demitasse.core.tensor import Tensor, TensorLike, as_array, tensor


class Lease:
    """The base of the arrays that a Variable hands out, so that it can tell when the last of them is gone."""

    __slots__ = ("__weakref__", "_memory", "_spec", "_strides", "_writable")

    def __init__(self, memory: Array, spec: Spec, strides: Strides, writable: bool = False) -> None:
        self._memory, self._spec, self._strides, self._writable = memory, spec, strides, writable

    @property
    def __array_interface__(self) -> dict[str, Any]:
        shape, dtype = self._spec
        data = self._memory.__array_interface__["data"][0], not self._writable
        strides = tuple(step * dtype.itemsize for step in self._strides)
        return {"version": 3, "shape": shape, "typestr": dtype.str, "strides": strides, "data": data}

    def tensor(self) -> Tensor:
        return Tensor(Value.of(np.asarray(self)))


def _no_lease() -> Lease | None:
    return None


class Variable(Operand):
    """A tensor's worth of state that can be assigned. It can stand wherever a tensor can.

    Plans update it in place, but a tensor read from it earlier keeps its values.
    """

    _mirror: Mirror | None = None  # its values on a device, once something has run there
    _is_behind = False  # the mirror has the latest values, and the host's memory does not

    def __init__(self, value: TensorLike, *, trainable: bool | None = None) -> None:
        """By default, it is trainable if it holds floats."""
        array = as_array(value, copy=None)
        self._start(Spec(array.shape, array.dtype), array.dtype.kind == "f" if trainable is None else trainable)
        self._store(array)

    def _start(self, spec: Spec, trainable: bool) -> None:
        if trainable and spec.dtype.kind != "f":
            raise DTypeError(f"a trainable Variable got {spec.dtype}, but needs floats")
        self.trainable = trainable
        self._spec = spec
        self._memory: Array = None
        self._strides: Strides = ()
        self._version = 0
        # At most one of these two leases is on the current memory.
        self._snapshot: Any = _no_lease
        self._view: Any = _no_lease
        self._exposed = False  # a view may have written since the last look
        self._shadow: Array = None  # the memory at that look
        self._in_plan = False  # a running plan will write to the memory
        if context.trace:
            context.trace.made.add(self)

    @property
    def spec(self) -> Spec:
        return self._spec

    @property
    def trainable(self) -> bool:
        """Whether optimizers move it."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = value
        note_change()

    @property
    def value(self) -> Tensor:
        """The present value."""
        return self._read()

    def assign(self, value: TensorLike) -> None:
        """Replace the value by one of the same shape. It is converted to the Variable's type."""
        value = tensor(value, self.dtype)
        if shapes_differ(value.shape, self.shape):
            raise located(ShapeError(f"got the shape {value.shape}, but the Variable has {self.shape}"), "assign")
        if context.stand_ins is not None:
            context.stand_ins[self] = value
            return None
        if context.trace and self._memory is not None:
            return context.trace.assign(self, value)
        array = value._held()
        self._enter_journal()
        self._store(array)

    def _assign_rows(self, indices: Tensor, rows: Tensor) -> None:
        """Replace some rows, in a time that the others do not add to. Of rows with the same index, the first counts."""
        if context.trace and context.trace.assign_rows(self, indices, rows):
            return
        places, firsts = np.unique(indices._array(), return_index=True)
        if context.journal is not None:
            old = self._mirror.rows(places) if self._mirror and self._is_behind else self._shaped()[places]
            context.journal[object()] = functools.partial(self._store_rows, places, old)
        self._store_rows(places, rows._array()[firsts])

    def _store_rows(self, places: Array, rows: Array) -> None:
        if device.is_wanted and (mirror := self._mirror_in_use()):
            mirror.fill_rows(places, rows)
            return self._written_on_device()
        self._move(self._strides, writing=True)
        self._shaped()[places] = rows
        self._note_change()

    def view(self) -> Array:
        """Return a writable, row-major NumPy array that is the Variable: each sees the other's changes.

        While it lives, calls cost a comparison or a copy of this Variable.
        """
        if context.trace:
            context.trace.abandon("takes a view of a Variable")
        lease = self._view()
        if lease is None:
            self._move(layout.dense(self.shape), writing=True)
            lease = Lease(self._built(), self._spec, self._strides, writable=True)
            self._view, self._exposed = note_view(lease), True
        return np.asarray(lease)

    def _read(self) -> Tensor:
        if self._memory is None:
            self._built()
        if context.stand_ins and self in context.stand_ins:
            return context.stand_ins[self]
        if context.trace:
            return context.trace.read(self)
        return Tensor(Value.of(self._held() if device.is_wanted else self._stored()), variable=self)

    def _array(self) -> Array:
        if context.trace:
            context.trace.abandon("reads a Variable's values")
        return self._stored()

    def _built(self) -> Array:
        if self._memory is None:
            raise ArgumentError("this parameter has no values yet: its layer learns its shape at the first call")
        if self._is_behind and self._mirror:
            memory = layout.allocate(self.size, self.dtype)
            self._mirror.device.download(memory, self._mirror.memory)
            self._adopt(memory, self._mirror.strides)
            self._mirror.version, self._is_behind = self._version, False
        return self._memory

    def _shaped(self) -> Array:
        return layout.shaped(self._built(), self.shape, self.dtype, self._strides)

    def _stored(self) -> Array:
        """An array of the stored values that no later change will touch."""
        if self._is_behind:
            self._built()
        return np.asarray(self._pin())

    def _held(self) -> Array:
        """Likewise, but on the device in use."""
        mirror = self._mirror_in_use() if device.is_wanted else None
        return mirror.lend() if mirror else self._stored()

    def _pin(self) -> Lease | DeviceArray:
        """Likewise, but wherever they lie, and cheap until the array is asked for."""
        if self._is_behind and self._mirror and not self._in_plan:
            return self._mirror.lend()
        if self._in_plan or self._view() is not None:
            return Lease(self._built().copy(), self._spec, self._strides)
        lease: Lease | None = self._snapshot()
        if lease is None:
            lease = Lease(self._built(), self._spec, self._strides)
            self._snapshot = weakref.ref(lease)
        return lease

    def _store(self, array: Array) -> None:
        if type(array) is DeviceArray:
            if array.spec == self._spec and (mirror := self._mirror_in_use()):
                mirror.fill(array)
                return self._written_on_device()
            array = np.asarray(array)
        if self._view() is not None and (array.shape, array.dtype) == self._spec:
            self._shaped()[...] = array
        else:
            strides = self._strides if self._memory is not None else layout.dense(array.shape)
            self._set_spec(Spec(array.shape, array.dtype))
            self._adopt(layout.laid_out(array, strides), strides)
            self._is_behind = False
        self._note_change()

    def _set_spec(self, spec: Spec) -> None:
        if spec != self._spec:
            self._spec = spec
            note_change()

    def _convert(self, dtype: DType) -> None:
        if self._memory is None:
            self._set_spec(Spec(self.shape, dtype))
        else:
            self._store(self._shaped().astype(dtype))

    def _enter_journal(self) -> None:
        if context.journal is not None and self._memory is not None and self not in context.journal:
            context.journal[self] = functools.partial(self._store, self._held())

    def _adopt(self, memory: Array, strides: Strides) -> None:
        self._memory, self._strides = memory, strides
        self._snapshot = self._view = _no_lease
        VALUES.note()

    def _bind(self, strides: Strides, writing: bool) -> Array:
        """Return flat memory at `strides` for a plan. One that writes to it must then call `_written`."""
        if writing:
            self._enter_journal()
            self._in_plan = True
        elif strides == self._strides and not self._is_behind:
            return self._memory
        return self._move(strides, writing)

    def _move(self, strides: Strides, writing: bool) -> Array:
        if self._is_behind:
            self._built()
        if strides != self._strides or (writing and self._snapshot() is not None):
            memory = layout.laid_out(self._shaped(), strides)
            if self._view() is not None:  # a view fixes the layout, so the plan works on a copy
                return memory
            self._adopt(memory, strides)
        return self._memory

    def _written(self, memory: Array, strides: Strides) -> None:
        self._in_plan = False
        if memory is not self._memory:
            self._shaped()[...] = layout.shaped(memory, self.shape, self.dtype, strides)
        self._note_change()

    def _mirror_in_use(self) -> Mirror | None:
        """The mirror on the device in use, unless a view or a running plan ties the values down."""
        if (active := device.active()) is None or self._memory is None:
            return None
        if self._in_plan or self._view() is not None or 0 in self.shape:
            return None
        return self._mirrored(active, (self._mirror.strides if self._mirror else self._strides))

    def _mirrored(self, on: Device, strides: Strides) -> Mirror:
        """The mirror, with the latest values at `strides`."""
        if self._exposed:
            self._look_for_change()
        old = mirror = self._mirror
        if mirror is None or mirror.strides != strides or mirror.spec != self._spec:
            mirror = Mirror(on, self._spec, strides)
        elif self._is_behind or mirror.version == self._version:
            return mirror
        mirror.fill(old.lend() if old and self._is_behind else self._shaped())
        self._mirror, mirror.version = mirror, self._version
        return mirror

    def _bind_on(self, on: Device, strides: Strides, writing: bool) -> Memory:
        """`_bind`, for a plan on a device. One that writes must then call `_written_on_device`."""
        mirror = self._mirrored(on, strides)
        if writing:
            self._enter_journal()
            mirror.reclaim()
            self._in_plan = True
        return mirror.memory

    def _written_on_device(self) -> None:
        self._in_plan = False
        if self._view() is None:
            self._is_behind = True
        elif self._mirror:
            self._shaped()[...] = self._mirror.lend()
        self._note_change()

    def _note_change(self) -> None:
        self._version += 1
        self._shadow = None
        VALUES.note()

    def _look_for_change(self) -> None:
        """Count a new version if a view has changed the values."""
        self._exposed = self._view() is not None
        content = self._memory.view(np.uint8)
        if self._shadow is None or not np.array_equal(content, self._shadow):
            self._version += 1
            self._shadow = content.copy() if self._exposed else None
        elif not self._exposed:
            self._shadow = None

    def __getstate__(self) -> dict[str, Any]:
        unwatched = {"_snapshot": _no_lease, "_view": _no_lease, "_exposed": False, "_shadow": None, "_in_plan": False}
        if self._is_behind:
            self._built()
        return {**vars(self), **unwatched, "_mirror": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._memory is not None:  # plans write in place, so even a shallow copy needs memory of its own
            self._memory = layout.laid_out(self._shaped(), self._strides)

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise DTypeError("`v += x` and its like would rebind the name and leave the Variable; write `v.assign(v + x)`")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse_in_place

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, trainable={self.trainable})"


def watch_versions(variables: Sequence[Variable]) -> Watch[list[int]]:
    """Numbers that change whenever the values do, through a view too."""

    def look() -> list[int]:
        for variable in variables:
            if variable._exposed:
                variable._look_for_change()
        return [variable._version for variable in variables]

    return Watch(look, VALUES)


def slot_for(parameter: Variable) -> Variable:
    """Return zeros of a parameter's shape, for state that is made at its first use, even in a trace, and then kept."""
    with changed(trace=None):
        return Variable(np.zeros(*parameter.spec), trainable=False)


def is_variable_memory(array: Array) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, Lease)


@contextmanager
def transaction() -> Iterator[None]:
    """Undo the block's assignments if it raises."""
    outer, trace = context.journal, context.trace
    journal: dict[object, Callable[[], None]] = {}
    traced, traced_rows = (dict(trace.assigned), dict(trace.assigned_rows)) if trace else ({}, {})
    try:
        with changed(journal=journal):
            yield
    except BaseException:
        for undo in reversed(journal.values()):
            undo()
        if trace:
            trace.assigned, trace.assigned_rows = traced, traced_rows
            if trace.abandoned:  # these came before the block
                trace.make_assignments()
        raise
    if outer is not None:
        for key, undo in journal.items():
            outer.setdefault(key, undo)
