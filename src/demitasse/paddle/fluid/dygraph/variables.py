"""Dygraph's variables, which have values.

What optimizers, loaders and files use of them:

- `VarBase(data, name)` holds a tensor, a Ragged or a copy of an array. With `persistable=True` it is state.
- `p._variable` is the engine's Variable of a parameter or of other state, and None for the rest. Plans may assign it.
- `x._read()` is the present tensor, and `x._gradient()` that of the latest `backward()`: a tensor, a RowGradient,
  zeros once it is cleared, or None if there is none.
- Under `dygraph.compile`, Python runs only while it is traced, so a number that changes, such as a scheduled rate,
  comes from the engine's `feed`, and an object whose attributes steer an update is `Watched`.
"""

import operator
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.context import changed, context, locating
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.op import Identity, call_numbers
from demitasse.core.rows import Gradient, RowGradient, whole
from demitasse.core.spec import Array, Spec
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.dygraph import tape
from demitasse.paddle.fluid.dygraph.tape import Cleared, Holder, State, Tracked
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.graph.dtypes import VarType, engine_type, numpy_type, var_type
from demitasse.paddle.fluid.graph.variables import Parameter, Variable
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor


def detached(x: Tensor) -> Tensor:
    """The same values, which the tape knows nothing of."""
    with changed(recording=False, trace=context.trace if x._value.array is None else None):
        return Identity()(x)


class VarBase(Variable):
    """A value in dygraph mode. Unless `stop_gradient` is set, `backward()` gives it a gradient."""

    type, is_data, op, _known = VarType.LOD_TENSOR, False, None, True
    _variable: State | None = None
    _tensor: Tensor | None = None  # a Tracked one, if it ever wanted a gradient
    _sequences: Ragged | None = None  # for its LoD
    _name: str | None = None
    _persistable, _stopped = False, True
    _declared = Spec((), np.dtype("float32"))  # until it has a value

    def __init__(self, data: Any = None, name: str | None = None, persistable: bool = False) -> None:
        self._number = next(call_numbers)
        if name or persistable:
            self._name, self._persistable = name, persistable
        if data is not None:
            self._bind(data if isinstance(data, Tensor | Ragged) else tensor(data))

    def _bind(self, value: Tensor | Ragged) -> None:
        """Take on an operator's result, with its history."""
        if isinstance(value, Ragged):
            self._sequences, value = value, value.rows
        elif self._sequences is not None:
            self._sequences = None
        if self._persistable or self._variable is not None:
            self._store(value)
        elif value._origin is not None and value._value.dtype.kind == "f":
            self._tensor, self._stopped = Tracked(value, weakref.ref(self)), False
        elif self._stopped:
            self._tensor = value if value._origin is None else Tensor(value._value)
        else:
            self._become_leaf(value)

    def _write(self, value: Tensor | Ragged) -> None:
        """Likewise, for a variable that may be in use."""
        if context.trace and self._variable is None and tape.is_older_than_trace(self._number):
            context.trace.abandon("writes to a variable from outside that is not persistable")
        self._bind(value)

    def _store(self, value: Tensor) -> None:
        if self._variable is None or self._variable.spec != value.spec:
            self._variable = State(np.zeros(*value.spec), trainable=not self._stopped and value.dtype.kind == "f")
            self._tensor = None
        with changed(recording=False):
            self._variable.assign(value)

    def _become_leaf(self, value: Tensor) -> None:
        if value.dtype.kind != "f":  # integers never ask for a gradient
            self._tensor = Tensor(value._value)
            return
        before, self._tensor = self._holder, Tracked(detached(value), weakref.ref(self))
        self._tensor.gradient = None if before is None or before.spec != value.spec else before.gradient

    def _read(self) -> Any:
        if context.trace and tape.is_older_than_trace(self._number):
            context.trace.watched[id(self)] = self
        x = self._tensor if self._variable is None else self._variable._read()
        if x is None:
            raise ArgumentError(f"{self.name} has no value yet; dygraph.to_variable makes an input of an array")
        if self._stopped and type(x) is Tracked:
            x = detached(x)
        return x if self._sequences is None else self._sequences.with_rows(x)

    def _rows(self) -> Tensor:
        value: Tensor | Ragged = self._read()
        return value.rows if isinstance(value, Ragged) else value

    def _fingerprint(self) -> list[Any]:
        """What a plan that has read it checks before each call. Values are compared by identity."""
        return [getattr(self._tensor, "_value", None), id(self._variable), self._stopped]

    @property
    def _holder(self) -> Holder | None:
        return self._tensor if isinstance(self._tensor, Tracked) else self._variable

    @property
    def _wants_gradient(self) -> bool:
        return not self._stopped and (type(self._tensor) is Tracked or bool(getattr(self._variable, "trainable", 0)))

    @property
    def _spec(self) -> Spec:
        if self._tensor is not None:
            return self._tensor._value.spec
        return self._declared if self._variable is None else self._variable.spec

    @property
    def shape(self) -> list[int]:  # type: ignore[override]
        """The size of each axis, in a list."""
        return list(self._spec.shape)

    @property
    def dtype(self) -> VarType:  # type: ignore[override]
        """The type of the elements, as a `VarType`."""
        return var_type(self._spec.dtype)

    @property
    def lod_level(self) -> int:  # type: ignore[override]
        """The number of levels in its LoD."""
        return 0 if self._sequences is None else len(self._sequences.offsets)

    @property
    def block(self) -> Any:  # type: ignore[override]
        """The default program's outermost block."""
        return mode.main.global_block()

    @property
    def name(self) -> str:
        """Its own name, or an automatic one."""
        self._name = self._name or unique_name.generate("generated_var")
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def persistable(self) -> bool:
        return self._persistable

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self._persistable = bool(value)
        if value and self._tensor is not None and self._tensor._origin is None:
            self._store(self._tensor)

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients end before it. Setting it also reaches the operators that have already used it."""
        return self._stopped

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        if context.trace and bool(value) != self._stopped and tape.is_older_than_trace(self._number):
            context.trace.is_repeatable = False
        self._stopped = bool(value)
        if self._variable is not None:
            self._variable.trainable = not value and self._variable.dtype.kind == "f"
        elif isinstance(self._tensor, Tracked):
            self._tensor.stopped = self._stopped
        elif self._tensor is not None and not value:
            self._become_leaf(self._tensor)

    def numpy(self) -> Array:
        """A copy of its values."""
        return self._rows().numpy()

    def set_value(self, value: "Array | VarBase") -> None:
        """Replace its values by others of the same shape and type."""
        with locating(f"set_value of {self.name}"):
            self._write(self._fitting(value))

    def _fitting(self, value: Any) -> Tensor:
        if not isinstance(value, np.ndarray | VarBase | LoDTensor):
            raise DTypeError(f"got {a_type(value)}, but needs a NumPy array or a variable")
        new = detached(value._rows()) if isinstance(value, VarBase) else tensor(np.asarray(value))
        if new.shape != self._spec.shape:
            raise ShapeError(f"got the shape {list(new.shape)}, but needs {self.shape}")
        if new.dtype != self._spec.dtype:
            raise DTypeError(f"got {new.dtype}, but needs {self._spec.dtype}")
        return new

    def detach(self) -> "VarBase":
        """A variable with the same values, at which gradients end."""
        rows = detached(self._rows())
        return VarBase(rows if self._sequences is None else self._sequences.with_rows(rows))

    def backward(self, backward_strategy: Any = None, retain_graph: bool = False) -> None:
        """Give all that led to it the gradient of its sum, in place of the gradients that they had."""
        if mode.tracer is None:
            raise ArgumentError("backward() needs dygraph mode; call it within fluid.dygraph.guard()")
        with locating("backward"):
            mode.tracer.backward(self, retain_graph)

    def _gradient(self) -> Gradient | None:
        if (holder := self._holder) is None:
            return None
        if context.trace and mode.tracer.step:
            mode.tracer.step.note_read(holder)
        if holder.gradient is Cleared.ZEROS:
            return ops.broadcast_to(tensor(0, holder.dtype), holder.shape)
        return holder.gradient

    def gradient(self) -> Any:
        """That of the latest `backward()` as an array, or None. A sparse one is its rows and their indices."""
        found = self._gradient()
        if isinstance(found, RowGradient):
            return found.values.numpy(), found.indices.numpy()
        return None if found is None else found.numpy()

    def _grad_ivar(self) -> "VarBase | None":
        found = self._gradient()
        return None if found is None else _GradientVar(whole(found), self)

    def clear_gradient(self) -> None:
        """Make its gradient zeros, if it has one."""
        if (holder := self._holder) is not None:
            if context.trace and mode.tracer.step:
                mode.tracer.step.note_clearing(holder)
            tape.clear(holder)

    def value(self) -> LoDTensor:
        """`value().get_tensor()` reads and sets it as a scope's tensor."""
        return _View(self)

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        known = self._variable is not None or (self._tensor is not None and self._tensor._value.array is not None)
        values = f"\n{self.numpy()}" if known and not context.trace else ""
        return f"name {self.name}, dtype: {self.dtype} shape: {self.shape}{values}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __float__(self) -> float:  # type: ignore[override]
        return float(self._rows().item())

    def __int__(self) -> int:
        return int(self._rows().item())

    def __index__(self) -> int:
        return operator.index(self._rows().item())

    def __bool__(self) -> bool:
        return bool(self._rows().item() > 0)  # as in 1.8, a negative number is false

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["VarBase"]:
        return (self[place] for place in range(len(self)))  # type: ignore[index]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy leaves the history behind."""
        vars(self).update(state)
        if self._tensor is not None:
            self._bind(self._tensor)


class _GradientVar(VarBase):
    """Writing to it changes its owner's gradient."""

    def __init__(self, gradient: Tensor, owner: VarBase) -> None:
        super().__init__(gradient, owner.grad_name)
        self._of = owner._holder

    def _write(self, value: Tensor | Ragged) -> None:
        assert self._of is not None
        super()._write(value)
        if context.trace and mode.tracer.step:
            mode.tracer.step.note_gradient(self._of)
        self._of.gradient = detached(self._rows())


class _View(LoDTensor):
    def __init__(self, owner: VarBase) -> None:
        super().__init__()
        self._owner, self._data = owner, owner.numpy()

    def _store(self, values: Array) -> None:
        self._owner.set_value(values)
        self._data = values

    def get_tensor(self) -> LoDTensor:
        return self


class ParamBase(VarBase, Parameter):
    """A persistable variable that an optimizer moves, if it is `trainable`."""

    _variable: State
    gradient_clip_attr = None

    def __init__(
        self,
        name: str,
        shape: Sequence[int],
        dtype: Any,
        trainable: bool = True,
        optimize_attr: dict[str, Any] | None = None,
        regularizer: Any = None,
        do_model_average: bool | None = None,
        stop_gradient: bool = False,
    ) -> None:
        super().__init__(None, name, persistable=True)
        self._variable = State(np.zeros(shape, engine_type(dtype)))
        self.stop_gradient = stop_gradient or numpy_type(dtype).kind != "f"
        self.trainable, self.regularizer, self.do_model_average = trainable, regularizer, do_model_average
        self.optimize_attr = optimize_attr or {"learning_rate": 1.0}

    def _fingerprint(self) -> list[Any]:
        return [*super()._fingerprint(), self.trainable, self.regularizer, dict(self.optimize_attr)]
