"""Other forms of the adaptive stages, which front ends need. The notation is that of `stages`."""

from dataclasses import dataclass

from demitasse import ops
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.optim.stages import Scale, ScaleByAdaDelta, ScaleByAdamax, Stage, StepState, _average


@dataclass(frozen=True, eq=False)
class ScaleByAdamWithPowers(Stage):
    """Adam with an early epsilon, and slots for beta^t that start at beta. So the betas may be tensors that change.

    With `ahead`, a step corrects by beta^(t + 1).
    """

    betas: tuple[float | Tensor, float | Tensor]
    epsilon: float
    ahead: bool = False
    slots = ("first_moment", "second_moment", "first_power", "second_power")

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        (first, second, power1, power2), (beta1, beta2) = step.slots(w), self.betas
        present, following = (power1._read(), power2._read()), (power1 * beta1, power2 * beta2)
        power1.assign(following[0])
        power2.assign(following[1])
        used1, used2 = following if self.ahead else present
        correction = ops.sqrt(1 - used2) / (1 - used1)
        return _average(first, g, beta1) * correction / (ops.sqrt(_average(second, g * g, beta2)) + self.epsilon)


@dataclass(frozen=True)
class ScaleByAdamaxWithEpsilon(ScaleByAdamax):
    """u = max(beta2 u + epsilon, |g|). Gives m / u, and leaves the division by 1 - beta1^t to the rate."""

    epsilon: float = 1e-8

    def update(self, g: Tensor, w: Variable, step: StepState) -> Tensor:
        first, peak = step.slots(w)
        u = ops.maximum(self.beta2 * peak + self.epsilon, abs(g))
        peak.assign(u)
        return ops.where(u > 0, _average(first, g, self.beta1) / u, 0)


@dataclass(frozen=True)
class ScaleByAdaDeltaAhead(ScaleByAdaDelta):
    """AdaDelta's result goes into d, but the step is taken with that new d."""

    def _learn(self, g: Tensor, w: Variable, step: StepState) -> Scale:
        super()._learn(g, w, step)
        gradients, updates = step.slots(w)
        scale = ops.sqrt((updates + self.epsilon) / (gradients + self.epsilon))
        return lambda x: x * scale
