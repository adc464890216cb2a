"""An optimizer is a learning rate and a chain of stages. The compiler fuses the chain into one pass a parameter."""

import math
import numbers
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from demitasse.core.context import record
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.operand import Operand
from demitasse.core.rows import Gradient, RowGradient, numbers_of, whole
from demitasse.core.signatures import Explained
from demitasse.core.spec import Array, Spec, int64
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.core.trace import feed
from demitasse.core.variable import Variable, slot_for
from demitasse.core.watched import Watched
from demitasse.core.wording import with_article
from demitasse.ops.embedding import merged
from demitasse.ops.index import Take
from demitasse.ops.random import Increment
from demitasse.ops.rules import require_list
from demitasse.optim.schedules import Schedule
from demitasse.optim.stages import Stage, StepState
from demitasse.ranks.joining import warn_if_alone


class Optimizer(Watched, Explained):
    """Subtracts from each parameter what the stages make of its gradient. One of them should be ScaleByRate.

    `rate` is a number or a schedule. It is an input of the plan, so setting it costs nothing.
    """

    _unwatched = frozenset({"rate"})
    _advice = "the learning rate comes first, and the parameters are not given"

    def __init__(self, rate: float | Schedule, stages: Sequence[Stage]) -> None:
        if not isinstance(stages, Sequence) or not all(isinstance(stage, Stage) for stage in stages):
            raise ArgumentError(f"got the stages {stages!r}, but needs a list such as [optim.ClipByGlobalNorm(1.0)]")
        self.rate, self.stages = rate, tuple(stages)
        if len(set(self._slot_names())) < len(self._slot_names()):
            raise ArgumentError(f"the stages' slots are {', '.join(self._slot_names())}, but need different names")
        self._steps = Variable(np.zeros((), int64))
        self._slots = _Slots()
        self._rate_at(0)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("lr", "learning_rate"):
            raise ArgumentError(f"setting `{name}` would have no effect: an optimizer's learning rate is its `rate`")
        super().__setattr__(name, value)

    @property
    def steps(self) -> int:
        """The number of updates so far."""
        return int(self._steps._stored())

    @property
    def current_rate(self) -> float:
        """The rate that the next update will use."""
        return float(self._rate_at(0))

    def _rate_at(self, ahead: int) -> Array:
        rate = self.rate(self.steps + ahead) if callable(self.rate) else self.rate
        if not isinstance(rate, (float, numbers.Real)) or not 0 <= float(rate) < math.inf:
            raise ArgumentError(f"got the learning rate {rate!r}, but needs a number of at least 0, or a schedule")
        return np.array(rate, np.float64)

    def _slot_names(self) -> list[str]:
        return [name for stage in self.stages for name in stage.slots]

    def _rests(self, w: Variable) -> bool:
        """Whether a step leaves alone the rows of w whose gradient is 0, and so need not visit them."""
        return all(stage._rests(w) for stage in self.stages)

    def _gradient_for(self, w: Variable, given: TensorLike) -> Gradient:
        if not isinstance(given, RowGradient):
            return tensor(given, w.dtype)
        return merged(given) if self._rests(w) else whole(given)

    def update(self, parameters: Sequence[Variable], gradients: Sequence[TensorLike | None]) -> None:
        """Take one step. A parameter whose gradient is None, or that is not trainable, stays as it is."""
        warn_if_alone("an optimizer's `update`", "train with a Step or a Trainer")
        require_list(parameters, "update", "Variables")
        require_list(gradients, "update", "gradients")
        if strays := [type(w).__name__ for w in parameters if not isinstance(w, Variable)]:
            raise ArgumentError(f"update got {with_article(strays[0])} as a parameter, but can only change Variables")
        if len(parameters) != len(gradients):
            raise ArgumentError(
                f"got {len(gradients)} gradients, but needs one for each of {len(parameters)} parameters"
            )
        pairs = [
            (w, self._gradient_for(w, g))
            for w, g in zip(parameters, gradients, strict=True)
            if g is not None and w.trainable
        ]
        for w, g in pairs:
            if g.shape != w.shape:
                raise ShapeError(f"got a gradient of shape {g.shape}, but its parameter has {w.shape}")
        moved, updates = [w for w, _ in pairs], [numbers_of(g) for _, g in pairs]
        rows = {w: g.indices for w, g in pairs if isinstance(g, RowGradient)}
        self._slots.parameters.update(moved)
        # The rate comes in float32 wherever that will do, since only float32 has fast kernels.
        dtype = np.result_type(np.float32, *(w.dtype for w in moved))
        with record(False):
            rate, number = feed(lambda ahead: self._rate_at(ahead).astype(dtype), self), Increment()(self._steps)
            for stage in self.stages if moved else ():
                updates = stage(updates, moved, StepState(rate, number, partial(self._slots.at, rows, stage.slots)))
            for w, update in zip(moved, updates, strict=True):
                target = _Rows(w, rows[w]) if w in rows else w
                target.assign(target - update)
            self._steps.assign(number)


class _Rows(Operand):
    """Some rows of a Variable, which are read and assigned as it is."""

    def __init__(self, variable: Variable, indices: Tensor) -> None:
        self._variable, self._indices = variable, indices

    @property
    def spec(self) -> Spec:
        return Spec(self._indices.shape + self._variable.shape[1:], self._variable.dtype)

    def _read(self) -> Tensor:
        return Take()(self._variable, self._indices)

    def assign(self, value: Tensor) -> None:
        self._variable._assign_rows(self._indices, value)


class _Slots:
    """An optimizer's state for each parameter, made when it is first needed."""

    def __init__(self) -> None:
        self.parameters: set[Variable] = set()  # all that were ever updated
        self.variables: dict[tuple[str, Variable], Variable] = {}

    def of(self, names: Sequence[str], parameter: Variable) -> list[Variable]:
        for name in names:
            if (name, parameter) not in self.variables:
                self.variables[name, parameter] = slot_for(parameter)
        return [self.variables[name, parameter] for name in names]

    def at(self, rows: Mapping[Variable, Tensor], names: Sequence[str], parameter: Variable) -> list[Any]:
        """Likewise, but only the rows at hand if `rows` lists the parameter."""
        return [_Rows(slot, rows[parameter]) if parameter in rows else slot for slot in self.of(names, parameter)]
