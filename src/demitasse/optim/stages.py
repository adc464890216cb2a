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


def _average(slot: Variable, value: Tensor, keep: float) -> Tensor:
    average = keep * slot + (1 - keep) * value
    slot.assign(average)
    return average


@dataclass(frozen=True)
class ClipByValue(Stage):
    """Limits each element to +-limit."""

    limit: float

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return ops.clip(g, -self.limit, self.limit)


@dataclass(frozen=True)
class ClipByGlobalNorm(Stage):
    """Scales all updates alike, so that their joint L2 norm is at most `limit`."""

    limit: float

    def __call__(self, updates: Sequence[Tensor], parameters: Sequence[Variable], step: StepState) -> list[Tensor]:
        norm = tap(GRADIENT_NORM, ops.sqrt(sum((g * g).sum() for g in updates)))
        factor = ops.where(norm > self.limit, self.limit / norm, 1)
        return [g * factor for g in updates]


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


@dataclass(frozen=True)
class ScaleByConstant(Stage):
    """factor g"""

    factor: float

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return g * self.factor


@dataclass(frozen=True)
class ScaleByRate(Stage):
    """rate g. `factors` multiply the rate of the parameters that they name."""

    _: KW_ONLY
    factors: Mapping[Variable, float] = field(default_factory=dict, hash=False)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        rate, factor = step.rate.astype(g.dtype), self.factors.get(w, 1)
        return g * (rate if factor == 1 else rate * factor)


@dataclass(frozen=True)
class Momentum(Stage):
    """v = momentum v + g. Gives v, or with `nesterov` g + momentum v."""

    momentum: float
    nesterov: bool = False
    slots = ("velocity",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (slot,) = step.slots(w)
        velocity = self.momentum * slot + g
        slot.assign(velocity)
        return self.momentum * velocity + g if self.nesterov else velocity


@dataclass(frozen=True)
class ScaleByAdaGrad(Stage):
    """s += g^2. Gives g / (sqrt(s) + epsilon)."""

    epsilon: float = 1e-10
    slots = ("squares",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (slot,) = step.slots(w)
        squares = g * g + slot
        slot.assign(squares)
        return g / (ops.sqrt(squares) + self.epsilon)


@dataclass(frozen=True)
class ScaleByRMS(Stage):
    """s = rho s + (1 - rho) g^2. Gives g / (sqrt(s) + epsilon)."""

    rho: float = 0.99
    epsilon: float = 1e-8
    slots = ("mean_square",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return g / (ops.sqrt(_average(step.slots(w)[0], g * g, self.rho)) + self.epsilon)


@dataclass(frozen=True)
class ScaleByAdaDelta(Stage):
    """s averages g^2, and d averages the squares of the result, g sqrt((d + epsilon) / (s + epsilon))."""

    rho: float = 0.9
    epsilon: float = 1e-6
    slots = ("gradient_square", "update_square")

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        gradients, updates = step.slots(w)
        result = g * ops.sqrt((updates + self.epsilon) / (_average(gradients, g * g, self.rho) + self.epsilon))
        _average(updates, result * result, self.rho)
        return result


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
class KeepUpdate(Stage):
    """Gives g, and keeps it in its slot."""

    slots = ("update",)

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        step.slots(w)[0].assign(g)
        return g
