"""What dygraph's schedules share: a count of steps that plans can advance, and their state in a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demitasse.core.context import changed, context, locating
from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Array
from demitasse.core.trace import feed
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.dtypes import engine_type


def plain(value: Any) -> Any:
    """Python's number for a variable or an array that holds one."""
    value = value.numpy() if isinstance(value, VarBase) else value
    return value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value


class LearningRateDecay:
    """A subclass's `step()` gives the rate for `step_num`. A call returns that as a variable, and counts a step."""

    _saves_step = True  # an optimizer's state has it as "global_step"
    _ahead = 0  # steps that a compiled function has taken earlier in its call

    def __init__(self, begin: int = 0, step: int = 1, dtype: Any = "float32") -> None:
        with locating(type(self).__name__):
            self.step_num, self.step_size, self.dtype = begin, whole_number(step, "step"), dtype
            engine_type(dtype)

    @property
    def step_num(self) -> int:
        """The number of the step whose rate comes next."""
        return int(self._count._stored()) + self._ahead

    @step_num.setter
    def step_num(self, value: int) -> None:
        value = plain(value)
        count = np.int64(whole_number(int(value) if isinstance(value, float) and value % 1 == 0 else value, "the step"))
        if "_count" in vars(self):
            self._count.assign(count)
        else:
            with changed(trace=None):
                self._count: Variable = Variable(count)

    def step(self) -> Any:
        """Return the rate for `step_num`, as a number or a variable."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step() that returns the rate")

    def __call__(self) -> VarBase:
        is_sample = context.trace is not None

        def source(earlier: int) -> Array:
            nonlocal is_sample
            rate = 0.0 if is_sample else self._rate(earlier)  # a user's step() may count its calls
            is_sample = False
            return np.array([rate], engine_type(self.dtype))

        rate = VarBase(feed(source, self))
        self._advance()
        return rate

    def _rate(self, earlier: int = 0) -> float:
        self._ahead = earlier * self.step_size
        try:
            with locating(f"{type(self).__name__} at step {self.step_num}"):
                return real_number(plain(self.step()), "the rate")
        finally:
            self._ahead = 0

    def _advance(self) -> None:
        self._count.assign(self._count + self.step_size if context.trace else self.step_num + self.step_size)

    def create_lr_var(self, lr: float) -> VarBase:
        """A variable that holds this number."""
        return VarBase(np.array([plain(lr)], engine_type(self.dtype)))

    def _state_keys(self) -> None:
        self.keys = ["step_num"]

    def state_dict(self) -> dict[str, Any]:
        """The numbers that say how far it has come."""
        self._state_keys()
        return {key: plain(getattr(self, key)) for key in self.keys if hasattr(self, key)}

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        self._state_keys()
        who = type(self).__name__
        if missing := [key for key in self.keys if key not in state_dict]:
            raise ArgumentError(f"{who} needs {missing} in its state, but got {list(state_dict)}")
        if unused := [key for key in state_dict if key not in self.keys]:
            warn(f"{who} has no use for {unused} in its state")
        for key in self.keys:
            setattr(self, key, plain(state_dict[key]))


class Uncounted(LearningRateDecay):
    """A rate that changes only when the program says so."""

    learning_rate: Any

    def _rate(self, earlier: int = 0) -> float:
        with locating(type(self).__name__):
            return real_number(plain(self.learning_rate), "the rate")

    def _advance(self) -> None:
        pass
