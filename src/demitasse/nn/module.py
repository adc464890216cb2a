"""A Module is a function of tensors that owns its Variables and its layers."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from demitasse.core.context import changed, context, located, locating
from demitasse.core.errors import ArgumentError, DemitasseError, DTypeError, ShapeError
from demitasse.core.infer import infer
from demitasse.core.limits import require_shallow
from demitasse.core.observe import tap
from demitasse.core.signatures import Explained, misfit
from demitasse.core.spec import Spec, as_dtype
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.core.watched import Watched
from demitasse.core.wording import a_type
from demitasse.nn.summary import Row, format_summary
from demitasse.ops.ragged import Ragged
from demitasse.ops.random import RandomStream

_M = TypeVar("_M", bound="Module")


class _Calls(threading.local):
    depth = 0  # of the Module at hand within the outermost
    outermost: "Module | None" = None  # of the Modules that are running
    names: dict[int, str]  # of every layer in it
    rows: list[Row] | None = None  # of the summary being made


_calls = _Calls()


class Module(Watched):
    """Subclass it, keep layers and Variables in attributes (or in lists, tuples and dicts there), and write `forward`.

    A layer's name is its path of attributes, such as `body.3`. Errors, weight files and `observe` use it.
    """

    _modes = ("training",)
    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the Module itself, not this."""
        raise ArgumentError(f"{type(self).__name__} was called, but has no method `forward`")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _calls.outermost is not None:
            _calls.depth += 1
            try:
                require_shallow(_calls.depth, "the Modules")
                return self._run(self._name_in(_calls.outermost), args, kwargs)
            finally:
                _calls.depth -= 1
        _calls.outermost, _calls.names = self, {}
        try:
            return self._run("", args, kwargs)
        finally:
            _calls.outermost = None

    def _name_in(self, model: "Module") -> str:
        if id(self) not in _calls.names:
            _calls.names = {id(module): name for name, module in model.named_modules().items()}
        if id(self) not in _calls.names and any(_has_state(item) for _, item in self._members()):
            message = (
                f"{a_type(self)} runs inside {type(model).__name__}, but is not among its layers, so "
                "`eval` and saved files miss it. Make it in `__init__` and keep it in an attribute"
            )
            warn(message)
        return _calls.names.get(id(self), "")

    def _as_input(self, x: Any) -> Any:
        return tensor(x) if isinstance(x, np.ndarray | np.generic | Variable) else x

    def _run(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        kind = type(self).__name__
        with changed(layer=f"{name} ({kind})" if name else context.layer or kind):
            with locating(kind):
                args, kwargs = list(map(self._as_input, args)), {key: self._as_input(x) for key, x in kwargs.items()}
            try:
                y = self.forward(*args, **kwargs)
            except TypeError:
                if problem := misfit(self.forward, args, kwargs):
                    raise located(ArgumentError(problem), kind) from None
                raise
        if _calls.rows is not None:
            variables = [item for _, item in self._members() if isinstance(item, Variable)]
            if variables or not any(isinstance(item, Module) for _, item in self._members()):
                _calls.rows.append(Row(name, kind, y.shape if isinstance(y, Tensor) else None, variables))
        if name and isinstance(y, Ragged):
            return y.with_rows(tap(name, y.rows))
        return tap(name, y) if name and isinstance(y, Tensor) else y

    def _members(self) -> Iterator[tuple[str, "Module | Variable"]]:
        for name, item in vars(self).items():
            yield from _found(name, item)

    def _walk(self) -> Iterator[tuple[str, "Module | Variable"]]:
        """Everything in it, depth first. What is shared comes once, under its first name."""
        seen: set[int] = set()
        waiting: list[tuple[str, Module | Variable]] = [("", self)]
        while waiting:
            path, item = waiting.pop()
            if id(item) not in seen:
                seen.add(id(item))
                yield path, item
                if isinstance(item, Module):
                    waiting += [(f"{path}.{name}" if path else name, part) for name, part in item._members()][::-1]

    def named_modules(self) -> dict[str, "Module"]:
        """Return this Module, under the name "", and all its layers."""
        return {name: item for name, item in self._walk() if isinstance(item, Module)}

    def named_variables(self) -> dict[str, Variable]:
        """Return all its state: weights, statistics and random streams."""
        return {name: item for name, item in self._walk() if isinstance(item, Variable)}

    def parameters(self) -> list[Variable]:
        """Return its trainable Variables."""
        return [variable for variable in self.named_variables().values() if variable.trainable]

    def train(self: _M, enabled: bool = True) -> _M:
        """Switch dropout on, and let batch norm use and track each batch's statistics. A Module starts so."""
        if not isinstance(enabled, bool):
            raise ArgumentError(f"train got {a_type(enabled)}, but only sets the mode; use a Trainer")
        for module in self.named_modules().values():
            module.training = enabled
        return self

    def eval(self: _M) -> _M:
        """Switch dropout off, and let batch norm use its stored statistics."""
        return self.train(False)

    def freeze(self: _M) -> _M:
        """Stop training its parameters. Batch norm goes on tracking statistics unless it is also in `eval` mode."""
        for variable in self.parameters():
            variable.trainable = False
        return self

    def astype(self: _M, dtype: Any) -> _M:
        """Convert its floats to float32 or float64. Only float32 has fast kernels."""
        dtype = as_dtype(dtype)
        if dtype.kind != "f":
            raise DTypeError(f"{type(self).__name__}.astype got {dtype}, but needs float32 or float64")
        for variable in self.named_variables().values():
            if variable.dtype.kind == "f":
                variable._convert(dtype)
        return self

    def build(self: _M, *inputs: Spec | Sequence[int | None]) -> _M:
        """Make the parameters for inputs of these shapes, without computing anything."""
        infer(self, *inputs)
        return self

    def summary(self, *inputs: Spec | Sequence[int | None]) -> None:
        """Print each layer's name, output shape and parameter count, for inputs such as (None, 3, 32, 32)."""
        rows: list[Row] = []
        _calls.rows = rows
        try:
            self.build(*inputs)
        finally:
            _calls.rows = None
        print(format_summary(rows, list(self.named_variables().values())))

    def __repr__(self) -> str:
        layers = [f"{name}: {item!r}" for name, item in self._members() if isinstance(item, Module)]
        if layers:
            return "\n  ".join([f"{type(self).__name__}(", *(text.replace("\n", "\n  ") for text in layers)]) + "\n)"
        shown = {name: item for name, item in vars(self).items() if name[0] != "_" and name != "training"}
        options = (f"{name}={item.shape if isinstance(item, Variable) else item!r}" for name, item in shown.items())
        return f"{type(self).__name__}({', '.join(options)})"


class BuiltinLayer(Module, Explained):
    """Ours take nothing but tensors, so they can convert whatever they get."""

    _advice = "a layer is first made, from its options and no input size, and then called"

    def __init__(self) -> None:
        """Defined so that stray arguments are explained."""

    def _as_input(self, x: Any) -> Any:
        return tensor(x)


class RowWiseLayer(BuiltinLayer):
    """It treats each row alike, so it takes a Ragged too, and gives one."""

    _least_axes = 1  # of the rows; with fewer, it would work across the sequences

    def _run(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if len(args) == 1 and isinstance(x := args[0], Ragged):
            if x.rows.ndim < self._least_axes:
                problem = f"got a Ragged with rows of shape {x.rows.shape}, but needs (steps, features)"
                raise ShapeError(f"layer {name or type(self).__name__}: {problem}")
            return x.with_rows(super()._run(name, [x.rows], kwargs))
        return super()._run(name, args, kwargs)


def _has_state(item: Module | Variable) -> bool:
    return isinstance(item, RandomStream) or (isinstance(item, Variable) and item.trainable)


def _found(name: str, item: Any) -> Iterator[tuple[str, Module | Variable]]:
    if isinstance(item, Module | Variable):
        yield name, item
    elif isinstance(item, list | tuple | dict):
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _found(f"{name}.{key}", part)
    elif isinstance(wrapped := getattr(item, "__wrapped__", None), Module):  # a compiled layer
        yield name, wrapped


def refuse_input(x: Tensor, needed: str) -> DemitasseError:
    return located(ShapeError(f"got an input of shape {x.shape}, but needs {needed}"), "forward")


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Put a model in eval mode for the length of a block, and then each layer back as it was."""
    modes = [(module, module.training) for module in model.named_modules().values()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
