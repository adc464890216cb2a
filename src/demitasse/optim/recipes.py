"""The usual optimizers, as chains of stages.

All take `weight_decay`, and `clip`, a stage such as `ClipByGlobalNorm(1.0)` that sees the raw gradients first.
"""

from demitasse.optim import stages as s
from demitasse.optim.optimizer import Optimizer
from demitasse.optim.schedules import Schedule
from demitasse.optim.stages import Stage

Rate = float | Schedule


def _chain(clip: Stage | None, weight_decay: float, *rest: Stage | None, decoupled: bool = False) -> list[Stage]:
    decay = s.WeightDecay(weight_decay) if weight_decay else None
    chain = [clip, *rest, decay] if decoupled else [clip, decay, *rest]
    return [*(stage for stage in chain if stage is not None), s.ScaleByRate()]


class SGD(Optimizer):
    """Gradient descent, with momentum if it is given.

    v = momentum * v + g
    w -= rate * v
    """

    def __init__(
        self, rate: Rate, momentum: float = 0.0, *, weight_decay: float = 0.0, clip: Stage | None = None
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.Momentum(momentum) if momentum else None))


class Nesterov(Optimizer):
    """Gradient descent with a momentum that looks one step ahead.

    v = momentum * v + g
    w -= rate * (g + momentum * v)
    """

    def __init__(
        self, rate: Rate, momentum: float = 0.9, *, weight_decay: float = 0.0, clip: Stage | None = None
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.Momentum(momentum, nesterov=True)))


class AdaGrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far (Duchi et al., 2011).

    s += g^2
    w -= rate * g / (sqrt(s) + epsilon)
    """

    def __init__(
        self, rate: Rate = 0.01, *, epsilon: float = 1e-10, weight_decay: float = 0.0, clip: Stage | None = None
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.ScaleByAdaGrad(epsilon)))


class RMSProp(Optimizer):
    """Divides each gradient by the root of a moving average of its squares.

    s = rho * s + (1 - rho) * g^2
    v = momentum * v + g / (sqrt(s) + epsilon)
    w -= rate * v
    """

    def __init__(
        self,
        rate: Rate = 0.01,
        *,
        rho: float = 0.99,
        epsilon: float = 1e-8,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip: Stage | None = None,
    ) -> None:
        super().__init__(
            rate, _chain(clip, weight_decay, s.ScaleByRMS(rho, epsilon), s.Momentum(momentum) if momentum else None)
        )


class AdaDelta(Optimizer):
    """Scales each gradient by the size of recent updates over that of recent gradients (Zeiler, 2012).

    s = rho * s + (1 - rho) * g^2
    u = g * sqrt((d + epsilon) / (s + epsilon))
    d = rho * d + (1 - rho) * u^2
    w -= rate * u
    """

    def __init__(
        self,
        rate: Rate = 1.0,
        *,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        weight_decay: float = 0.0,
        clip: Stage | None = None,
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.ScaleByAdaDelta(rho, epsilon)))


class Adam(Optimizer):
    """Divides the mean of recent gradients by the root of their mean square (Kingma and Ba, 2015).

    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g^2
    w -= rate * m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + epsilon)
    """

    def __init__(
        self,
        rate: Rate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip: Stage | None = None,
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.ScaleByAdam(beta1, beta2, epsilon)))


class AdamW(Optimizer):
    """Adam, with a weight decay that its scaling does not touch (Loshchilov and Hutter, 2019).

    w -= Adam's step + rate * weight_decay * w
    """

    def __init__(
        self,
        rate: Rate = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
        clip: Stage | None = None,
    ) -> None:
        super().__init__(rate, _chain(clip, weight_decay, s.ScaleByAdam(beta1, beta2, epsilon), decoupled=True))
