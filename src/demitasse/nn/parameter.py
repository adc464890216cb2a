"""Variables that learn their shape from a layer's first input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse.core.context import located, locating
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.limits import require_room
from demitasse.core.seeds import resolve_seed
from demitasse.core.spec import UNKNOWN, Spec, as_dtype, as_shape, is_known, shapes_differ
from demitasse.core.tensor import as_array
from demitasse.core.variable import Variable
from demitasse.nn.init import Initializer, constant, normal, uniform

_FACTORIES: tuple[object, ...] = constant, normal, uniform


class Parameter(Variable):
    """A Variable that an initializer fills, with a seed of its own. Sizes given as None wait for `build` or a load."""

    def __init__(
        self, shape: Sequence[int | None], init: Initializer, *, trainable: bool = True, dtype: Any = "float32"
    ) -> None:
        if not callable(init):
            raise ArgumentError(f"got the initializer {init!r}, but needs one such as nn.init.he_normal")
        if init in _FACTORIES:
            raise ArgumentError(f"got nn.init.{init.__name__} itself, but needs the initializer that calling it gives")
        self._start(Spec(as_shape(shape), as_dtype(dtype)), trainable)
        self._init, self._seed = init, resolve_seed()
        self._waits = not is_known(self.shape)
        if not self._waits:
            self.build(self.shape)

    @property
    def is_built(self) -> bool:
        """Whether it has values yet."""
        return self._memory is not None

    def build(self, shape: Sequence[int]) -> "Parameter":
        """Take this shape and fill it, unless that has been done. Return the parameter."""
        shape = as_shape(shape)
        if shapes_differ(shape, self.shape):
            raise located(ShapeError(f"the input needs a parameter of shape {shape}, but it is {self.shape}"), "build")
        if not self.is_built:
            shape = tuple(own if given is UNKNOWN else given for own, given in zip(self.shape, shape, strict=True))
            if not is_known(shape):
                problem = f"cannot make a parameter of shape {shape}: give a number in place of None for the input"
                raise located(ShapeError(problem), "build")
            with locating("the initializer"):
                require_room(math.prod(shape) * self.dtype.itemsize, f"a parameter of the shape {shape}")
                values = as_array(self._init(shape, np.random.default_rng(self._seed)), self.dtype)
            if values.shape != shape:
                raise located(ShapeError(f"the initializer gave the shape {values.shape}, but needs {shape}"), "build")
            self._store(values)
        return self
