"""Schedules for an optimizer's `learning_rate` in dygraph mode. In the formulas, t is the step."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.warning import warn
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.catalog import decay_formulas as formulas
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.optimizing.scheduling import LearningRateDecay, Uncounted, plain
from demitasse.paddle.unsupported import refusing

__all__ = [
    "CosineDecay",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LambdaDecay",
    "LearningRateDecay",
    "LinearLrWarmup",
    "MultiStepDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "PiecewiseDecay",
    "PolynomialDecay",
    "ReduceLROnPlateau",
    "StepDecay",
]
__getattr__ = refusing(__name__, __all__)


def _positive(schedule: LearningRateDecay, value: Any, name: str) -> Any:
    with locating(type(schedule).__name__):
        if real_number(plain(value), name) <= 0:
            raise ArgumentError(f"got {name}={value}, but needs a number above 0")
    return value


def _below_1(schedule: LearningRateDecay, decay_rate: float) -> float:
    with locating(type(schedule).__name__):
        if real_number(decay_rate, "decay_rate", 0) >= 1:
            raise ArgumentError(f"got decay_rate={decay_rate}, but needs a number below 1")
    return decay_rate


class PiecewiseDecay(LearningRateDecay):
    """Each of the values, until the step reaches the boundary after it."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], begin: int, step: int = 1, dtype: Any = "float32"
    ) -> None:
        super().__init__(begin, step, dtype)
        self.boundaries, self.values = list(boundaries), list(values)
        if len(self.values) != len(self.boundaries) + 1:
            counts = f"{len(self.boundaries)} boundaries and {len(self.values)} values"
            raise ArgumentError(f"PiecewiseDecay got {counts}, but needs one value more than boundaries")

    def step(self) -> Any:
        step, pieces = self.step_num, zip(self.boundaries, self.values, strict=False)
        return next((value for boundary, value in pieces if step < boundary), self.values[-1])


class _ByPeriods(LearningRateDecay):
    _formula: Callable[..., Any]

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.decay_steps = learning_rate, _positive(self, decay_steps, "decay_steps")
        self.decay_rate, self.staircase = decay_rate, staircase

    def step(self) -> Any:
        settings = self.learning_rate, self.decay_steps, self.decay_rate, self.staircase
        return self.create_lr_var(type(self)._formula(self.step_num, *settings))


class ExponentialDecay(_ByPeriods):
    """learning_rate * decay_rate^(step / decay_steps). `staircase` rounds the quotient down."""

    _formula = formulas.exponential


class NaturalExpDecay(_ByPeriods):
    """learning_rate * exp(-decay_rate * step / decay_steps). `staircase` rounds the quotient down."""

    _formula = formulas.natural_exp


class InverseTimeDecay(_ByPeriods):
    """learning_rate / (1 + decay_rate * step / decay_steps). `staircase` rounds the quotient down."""

    _formula = formulas.inverse_time


class PolynomialDecay(LearningRateDecay):
    """Falls to the end rate as (1 - step / decay_steps)^power. With `cycle`, decay_steps grows to its next multiple."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.decay_steps = learning_rate, _positive(self, decay_steps, "decay_steps")
        self.end_learning_rate, self.power, self.cycle = end_learning_rate, power, cycle

    def step(self) -> Any:
        settings = self.learning_rate, self.decay_steps, self.end_learning_rate, self.power, self.cycle
        return self.create_lr_var(formulas.polynomial(self.step_num, *settings))


class CosineDecay(LearningRateDecay):
    """learning_rate * (1 + cos(pi * epoch / epochs)) / 2, in whole epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_each_epoch: int,
        epochs: int,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.epochs = learning_rate, _positive(self, epochs, "epochs")
        self.step_each_epoch = _positive(self, step_each_epoch, "step_each_epoch")

    def step(self) -> Any:
        return self.create_lr_var(formulas.cosine(self.step_num, self.learning_rate, self.step_each_epoch, self.epochs))


class NoamDecay(LearningRateDecay):
    """learning_rate / sqrt(d_model) * min(1 / sqrt(step), step / warmup_steps^1.5)"""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        begin: int = 1,
        step: int = 1,
        dtype: Any = "float32",
        learning_rate: float = 1.0,
    ) -> None:
        super().__init__(_positive(self, begin, "begin"), step, dtype)
        self.learning_rate, self.d_model = learning_rate, _positive(self, d_model, "d_model")
        self.warmup_steps = _positive(self, warmup_steps, "warmup_steps")

    def step(self) -> Any:
        return self.create_lr_var(formulas.noam(self.step_num, self.learning_rate, self.d_model, self.warmup_steps))


class LinearLrWarmup(LearningRateDecay):
    """(end_lr - start_lr) * step / warmup_steps, and then `learning_rate`, which as a schedule has counted along."""

    def __init__(
        self,
        learning_rate: float | LearningRateDecay,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        begin: int = 1,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.warmup_steps = learning_rate, _positive(self, warmup_steps, "warmup_steps")
        self._rise = _positive(self, end_lr - start_lr, "end_lr - start_lr")
        if not isinstance(learning_rate, LearningRateDecay):
            with locating("LinearLrWarmup"):
                real_number(learning_rate, "learning_rate", 0)
        if start_lr:
            message = f"in dygraph mode the warm-up rises from 0 to end_lr - start_lr = {self._rise:g}, as in 1.8"
            warn(message)

    def step(self) -> Any:
        rate = self.learning_rate
        if isinstance(rate, LearningRateDecay):
            rate = rate._rate(self._ahead // (self.step_size or 1))
        step = self.step_num
        return formulas.warmup(step, self.warmup_steps, 0.0, self._rise) if step < self.warmup_steps else rate

    def _advance(self) -> None:
        super()._advance()
        if isinstance(self.learning_rate, LearningRateDecay):
            self.learning_rate._advance()

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The inner schedule, which has no place in the state, moves by as many steps."""
        before, inner = self.step_num, self.learning_rate
        super().set_dict(state_dict)
        if isinstance(inner, LearningRateDecay) and not isinstance(inner, Uncounted):
            calls = (self.step_num - before) // (self.step_size or 1)
            inner.set_dict(inner.state_dict() | {"step_num": inner.step_num + calls * inner.step_size})


class ReduceLROnPlateau(Uncounted):
    """Multiplies the rate by `decay_rate` once more than `patience` calls of `step(loss)` have brought no gain."""

    def __init__(
        self,
        learning_rate: Any,
        mode: str = "min",
        decay_rate: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        eps: float = 1e-8,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        with locating("ReduceLROnPlateau"):
            if self.mode not in ("min", "max") or self.threshold_mode not in ("rel", "abs"):
                raise ArgumentError(f"got the modes {mode!r} and {threshold_mode!r}, but needs min or max, rel or abs")
            self.learning_rate = real_number(plain(learning_rate), "learning_rate", 0)
        self.decay_rate, self.patience, self.verbose = _below_1(self, decay_rate), patience, verbose
        self.threshold, self.cooldown, self.min_lr, self.eps = threshold, cooldown, min_lr, eps
        self.best_loss: float | None = None
        self.cooldown_counter = self.num_bad_epochs = self.epoch_num = 0

    def _state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best_loss", "num_bad_epochs", "epoch_num", "learning_rate"]

    def step(self, loss: VarBase) -> None:  # type: ignore[override]
        """Count an epoch with this loss."""
        if not isinstance(value := plain(loss), int | float):
            raise ShapeError(f"ReduceLROnPlateau.step got {loss!r}, but needs one number; use layers.mean")
        self.epoch_num += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self.best_loss is None or self._is_gain(value, self.best_loss):
            self.best_loss, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            old = self._rate()
            if old - (new := max(old * self.decay_rate, self.min_lr)) > self.eps:
                self.learning_rate = new
                if self.verbose:
                    print(f"Epoch {self.epoch_num}: reducing learning rate from {old:g} to {new:g}.")

    def _is_gain(self, loss: float, best: float) -> bool:
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return loss < best - margin if self.mode == "min" else loss > best + margin


class _ByEpochs(Uncounted):
    _saves_step = False

    def __init__(self, learning_rate: float, dtype: Any = None) -> None:
        super().__init__(dtype=dtype or "float32")
        with locating(type(self).__name__):
            self.base_lr = real_number(learning_rate, "learning_rate", 0)
        self.epoch(0)

    def _state_keys(self) -> None:
        self.keys = ["epoch_num", "learning_rate"]

    def epoch(self, epoch: int | None = None) -> None:
        """Go on to this epoch, by default the next."""
        self.epoch_num: int = self.epoch_num + 1 if epoch is None else epoch
        self.learning_rate = self.get_lr()

    def get_lr(self) -> Any:
        """The rate of the present epoch."""
        raise NotImplementedError


class StepDecay(_ByEpochs):
    """Multiplies the rate by `decay_rate` after each `step_size` calls of `epoch()`."""

    def __init__(self, learning_rate: float, step_size: int, decay_rate: float = 0.1) -> None:
        self.decay_rate = _below_1(self, decay_rate)
        with locating("StepDecay"):
            self._period = whole_number(step_size, "step_size", 1)
        super().__init__(learning_rate)
        self.step_size = step_size

    def get_lr(self) -> Any:
        return self.base_lr * self.decay_rate ** (self.epoch_num // self._period)


class MultiStepDecay(_ByEpochs):
    """Multiplies the rate by `decay_rate` when `epoch()` reaches each of the milestones."""

    def __init__(self, learning_rate: float, milestones: Sequence[int], decay_rate: float = 0.1) -> None:
        if not isinstance(milestones, list | tuple) or any(a >= b for a, b in itertools.pairwise(milestones)):
            raise ArgumentError(f"MultiStepDecay got milestones={milestones!r}, but needs a rising list of epochs")
        self.milestones, self.decay_rate = milestones, _below_1(self, decay_rate)
        super().__init__(learning_rate)

    def get_lr(self) -> Any:
        return self.base_lr * self.decay_rate ** sum(self.epoch_num >= epoch for epoch in self.milestones)


class LambdaDecay(_ByEpochs):
    """learning_rate * lr_lambda(epoch), where `epoch()` counts."""

    def __init__(self, learning_rate: float, lr_lambda: Callable[[int], float]) -> None:
        if not callable(lr_lambda):
            raise DTypeError(f"LambdaDecay got lr_lambda={lr_lambda!r}, but needs a function of the epoch")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate)

    def get_lr(self) -> Any:
        return self.base_lr * self.lr_lambda(self.epoch_num)
