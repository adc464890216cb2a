"""Weight decay that an adaptive stage scales, but does not learn from."""

from dataclasses import KW_ONLY, dataclass

from demitasse import ops
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.optim.stages import Scale, Scaling, Stage, StepState


@dataclass(frozen=True)
class _AroundScaling(Stage):
    scaling: Scaling | None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["slots"] = self.scaling.slots if self.scaling else ()

    def _scale(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        return self.scaling._learn(g, w, step) if self.scaling else lambda x: x


@dataclass(frozen=True)
class ScaleWithDecay(_AroundScaling):
    """s (g + decay w), where `scaling` finds s from g alone. Without one, s is 1."""

    decay: float

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        return self._scale(g, w, step)(g + self.decay * w if self.decay else g)

    def _rests(self, w: Variable) -> bool:
        return not self.decay and (self.scaling is None or self.scaling._rests(w))


@dataclass(frozen=True)
class ProximalStep(_AroundScaling):
    """With r = factor rate s: takes the step r g, moves w towards 0 by at most r l1, and divides it by 1 + r decay.

    It ends a chain, in place of ScaleByRate. Unlike a gradient of the L1 norm, it makes weights exactly 0.
    """

    l1: float
    decay: float = 0.0
    _: KW_ONLY
    factor: float = 1.0

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        rate = self._scale(g, w, step)(step.rate.astype(g.dtype) * self.factor)
        moved = w - rate * g
        shrunk = ops.sign(moved) * ops.relu(abs(moved) - rate * self.l1)
        return w - (shrunk / (1 + rate * self.decay) if self.decay else shrunk)
