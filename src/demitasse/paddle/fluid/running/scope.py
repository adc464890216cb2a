"""A scope holds the values of persistable variables, by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.spec import Array, Spec
from demitasse.core.tensor import Tensor, as_array
from demitasse.core.variable import Variable
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.running.lod_tensor import Levels, LoDTensor


class Held(LoDTensor):
    """A scope's tensor. Its data is one of the engine's Variables, which plans update in place."""

    def _array(self) -> Array:
        return super()._array().numpy()

    def _value(self) -> Tensor | Ragged:
        value: Tensor = super()._array().value
        return Ragged(value, self._lod) if self._lod else value

    def _store(self, values: Any) -> None:
        array = as_array(values, copy=None)
        if self._data is not None and self._data.spec == Spec(array.shape, array.dtype):
            self._data.assign(array)
        else:
            self._data = Variable(array)
            Scope._layout += 1

    def set_lod(self, lod: Levels) -> None:
        before = self._lod
        super().set_lod(lod)
        Scope._layout += self._lod != before

    def get_tensor(self) -> "Held":
        """Its LoDTensor, to read with `np.array` or to `set`."""
        return self


class Scope(Refusing):
    """Programs that run in one scope share the parameters of the same names."""

    _layout = 0  # counts the new Variables and LoDs of all scopes, since plans are bound to those that there were

    def __init__(self) -> None:
        self._held: dict[str, Held] = {}
        self._parent: Scope | None = None

    def var(self, name: str) -> Held:
        """The variable of this name, which is made if there is none."""
        return self._held.setdefault(name, Held())

    def find_var(self, name: str) -> Held | None:
        """The variable of this name, here or in an outer scope. `get_tensor()` gives its LoDTensor."""
        return self._held.get(name) if name in self._held or self._parent is None else self._parent.find_var(name)

    def new_scope(self) -> "Scope":
        """An inner scope, which also sees this one's variables."""
        inner = Scope()
        inner._parent = self
        return inner

    def drop_kids(self) -> None:
        """An inner scope goes by itself, once nothing refers to it."""

    def _variable(self, name: str) -> Variable | None:
        held = self.find_var(name)
        return None if held is None else held._data

    def _store(self, name: str, value: Any) -> None:
        """Keep an array, a tensor or a Ragged."""
        held = self.find_var(name) or self.var(name)
        held._store(value.rows if isinstance(value, Ragged) else value)
        held.set_lod(value.offsets if isinstance(value, Ragged) else ())


_scopes = [Scope()]


def global_scope() -> Scope:
    """The scope that executors use unless they are given another."""
    return _scopes[-1]


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make this the global scope within the block."""
    if not isinstance(scope, Scope):
        raise DTypeError(f"scope_guard got {a_type(scope)}, but needs a fluid.Scope()")
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()
