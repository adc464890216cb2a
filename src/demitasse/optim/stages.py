"""The stages that an optimizer is a chain of. Each turns the updates so far, at first the gradients, into new ones.

In the formulas, g is the update that arrives and w the parameter. Slots start at 0.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from demitasse import ops
from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.core.observe import tap
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.ops.rules import real_number

GRADIENT_NORM = "gradient norm"  # the name under which `observe` finds it
_SHARES = "momentum", "rho", "beta1", "beta2"
_AMOUNTS = "limit", "decay", "epsilon"

Scale = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class StepState:
    """What a stage knows of the step: its rate, its number from 1, and the stage's own slots for a parameter."""

    rate: Tensor
    number: Tensor
    slots: Callable[[Variable], list[Variable]]


@dataclass(frozen=True)
class Stage:
    """Subclass it, name the `slots` that each parameter needs, and write `update`, or `__call__` to see all at once."""

    slots: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "_rests" not in vars(cls):  # what held for its parent's update need not hold for its own
            cls._rests = Stage._rests  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        options = vars(self)
        with locating(type(self).__name__):
            for name in filter(options.__contains__, _SHARES + _AMOUNTS):
                options[name] = real_number(options[name], name, 0)
                if name in _SHARES and options[name] >= 1:
                    raise ArgumentError(f"got {name}={options[name]}, but needs a number below 1")

    def __call__(self, updates: Sequence[Tensor], parameters: Sequence[Variable], step: StepState) -> list[Tensor]:
        return [self.update(g, w, step) for g, w in zip(updates, parameters, strict=True)]

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        """Return one parameter's new update."""
        raise ArgumentError(f"the stage {type(self).__name__} has no method `update`")

    def _rests(self, w: Variable) -> bool:
        """Whether it never reads w, and where g is 0 gives 0 and leaves its slots. Then it can work on some rows."""
        return False


@dataclass(frozen=True)
class Scaling(Stage):
    """A stage that gives each element a scale of its own, from the gradients so far."""

    def _learn(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        """Take g into the slots, and return the function that scales."""
        raise NotImplementedError

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return self._learn(g, w, step)(g)


def _average(slot: Variable, value: Tensor, keep: float | Tensor, share: Tensor | None = None) -> Tensor:
    average = keep * slot + (1 - keep if share is None else share) * value
    slot.assign(average)
    return average


def _over_root(squares: Tensor, epsilon: float, epsilon_in_root: bool) -> Scale:
    root = ops.sqrt(squares + epsilon) if epsilon_in_root else ops.sqrt(squares) + epsilon
    return lambda x: x / root


@dataclass(frozen=True)
class ClipByValue(Stage):
    """Limits each element to +-limit."""

    limit: float

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return ops.clip(g, -self.limit, self.limit)

    def _rests(self, w: Variable) -> bool:
        return True


@dataclass(frozen=True)
class ClipByGlobalNorm(Stage):
    """Scales all updates alike, so that their joint L2 norm is at most `limit`.

    g * limit / max(norm, limit)
    """

    limit: float

    def __call__(self, updates: Sequence[Tensor], parameters: Sequence[Variable], step: StepState) -> list[Tensor]:
        norm = tap(GRADIENT_NORM, ops.sqrt(sum((g * g).sum() for g in updates)))
        factor = ops.where(norm > self.limit, self.limit / norm, 1)
        return [g * factor for g in updates]

    def _rests(self, w: Variable) -> bool:
        return True


@dataclass(frozen=True)
class WeightDecay(Stage):
    """g + decay w, or with `l1` g + decay sign(w). `factors` multiply the decay of the parameters that they name."""

    decay: float
    _: KW_ONLY
    l1: bool = False
    factors: Mapping[Variable, float] = field(default_factory=dict, hash=False)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        decay = self.decay * self.factors.get(w, 1)
        return g + decay * (ops.sign(w) if self.l1 else w) if decay else g

    def _rests(self, w: Variable) -> bool:
        return not self.decay * self.factors.get(w, 1)


@dataclass(frozen=True)
class ScaleByConstant(Stage):
    """factor g"""

    factor: float

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return g * self.factor

    def _rests(self, w: Variable) -> bool:
        return True


@dataclass(frozen=True)
class ScaleByRate(Stage):
    """rate * g. `factors`, a dict by Variable, multiply the rate of the parameters that they name."""

    _: KW_ONLY
    factors: Mapping[Variable, float] = field(default_factory=dict, hash=False)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        rate, factor = step.rate.astype(g.dtype), self.factors.get(w, 1)
        return g * (rate if factor == 1 else rate * factor)

    def _rests(self, w: Variable) -> bool:
        return True


@dataclass(frozen=True)
class Momentum(Stage):
    """The stage that adds momentum. For a whole optimizer, use `SGD(rate, momentum)`.

        v = momentum * v + g

    It gives v, or with `nesterov` g + momentum * v.
    """

    momentum: float
    _: KW_ONLY
    nesterov: bool = False
    slots = ("velocity",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (slot,) = step.slots(w)
        velocity = self.momentum * slot + g
        slot.assign(velocity)
        return self.momentum * velocity + g if self.nesterov else velocity


@dataclass(frozen=True)
class ScaleByAdaGrad(Scaling):
    """s += g^2. Gives g / (sqrt(s) + epsilon), or with `epsilon_in_root` g / sqrt(s + epsilon)."""

    epsilon: float = 1e-10
    _: KW_ONLY
    epsilon_in_root: bool = False
    slots = ("squares",)

    def _learn(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        (slot,) = step.slots(w)
        squares = g * g + slot
        slot.assign(squares)
        return _over_root(squares, self.epsilon, self.epsilon_in_root)

    def _rests(self, w: Variable) -> bool:
        return True


@dataclass(frozen=True)
class ScaleByRMS(Scaling):
    """s = rho s + (1 - rho) g^2. Gives g / (sqrt(s) + epsilon), or with `epsilon_in_root` g / sqrt(s + epsilon).

    With `whole_first_step`, the first g^2 is not multiplied by 1 - rho. With `centered`, m averages g, and s - m^2
    stands under the root in place of s.
    """

    rho: float = 0.99
    epsilon: float = 1e-8
    _: KW_ONLY
    epsilon_in_root: bool = False
    whole_first_step: bool = False
    centered: bool = False
    slots = ("mean_square",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.centered:
            vars(self)["slots"] = "mean_square", "mean"

    def _learn(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        slots, share = step.slots(w), None
        if self.whole_first_step:
            share = 1 - self.rho + self.rho * (step.number.astype(g.dtype) == 1).astype(g.dtype)
        squares = _average(slots[0], g * g, self.rho, share)
        if self.centered:
            mean = _average(slots[1], g, self.rho)
            squares = ops.relu(squares - mean * mean)  # rounding can take it below 0
        return _over_root(squares, self.epsilon, self.epsilon_in_root)


@dataclass(frozen=True)
class ScaleByAdaDelta(Scaling):
    """s averages g^2, and d averages the squares of the result, g sqrt((d + epsilon) / (s + epsilon))."""

    rho: float = 0.9
    epsilon: float = 1e-6
    slots = ("gradient_square", "update_square")

    def _learn(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        gradients, updates = step.slots(w)
        scale = ops.sqrt((updates + self.epsilon) / (_average(gradients, g * g, self.rho) + self.epsilon))
        result = g * scale
        _average(updates, result * result, self.rho)
        return lambda x: x * scale


@dataclass(frozen=True)
class ScaleByAdam(Stage):
    """m and v average g and g^2, and are divided by 1 - beta^t for their start at 0. Gives m / (sqrt(v) + epsilon).

    With `early_epsilon`, epsilon is added before v is divided, as in the shorter form at the end of the paper's
    section 2.
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    _: KW_ONLY
    early_epsilon: bool = False
    slots = ("first_moment", "second_moment")

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (first, second), t = step.slots(w), step.number.astype(g.dtype)
        m = _average(first, g, self.beta1) * (1 / (1 - self.beta1**t))
        correction = 1 / (1 - self.beta2**t)
        v = _average(second, g * g, self.beta2) * correction
        return m / (ops.sqrt(v) + (self.epsilon * ops.sqrt(correction) if self.early_epsilon else self.epsilon))


@dataclass(frozen=True)
class ScaleByAdamax(Stage):
    """m is as in ScaleByAdam, and u = max(beta2 u, |g|). Gives m / u, or 0 where u is."""

    beta1: float = 0.9
    beta2: float = 0.999
    slots = ("first_moment", "peak")

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (first, peak), t = step.slots(w), step.number.astype(g.dtype)
        m = _average(first, g, self.beta1) * (1 / (1 - self.beta1**t))
        u = ops.maximum(self.beta2 * peak, abs(g))
        peak.assign(u)
        return ops.where(u > 0, m / u, 0)


@dataclass(frozen=True)
class KeepUpdate(Stage):
    """Gives g, and keeps it in its slot."""

    slots = ("update",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        step.slots(w)[0].assign(g)
        return g
