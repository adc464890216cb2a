"""The optimizers. They only hold settings: each trainer has its own state.

In the formulas, g is the gradient of the batch's summed cost, not of its mean, and `decay` the L2 rate. All state
starts at 0, and t counts the steps of this call of `train`.
"""

from typing import Any, ClassVar

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.core.warning import warn
from demitasse.ops.rules import real_number
from demitasse.optim import stages as s
from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2 import schedules

__all__ = [
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "Adamax",
    "DecayedAdaGrad",
    "L2Regularization",
    "ModelAverage",
    "Momentum",
    "Optimizer",
    "RMSProp",
]
__getattr__ = refusing(__name__, __all__)


class L2Regularization:
    """Adds `rate * w` to the gradient of every parameter that has no `l2_rate` of its own, biases included."""

    def __init__(self, rate: float) -> None:
        with locating("L2Regularization"):
            self.decay_rate = real_number(rate, "rate", 0)


class ModelAverage:
    """Has `trainer.save_parameter_to_tar` save the mean of the latest weights.

    A window spans the share `average_window` of the batches so far, and at most `max_average_window` of them.
    """

    def __init__(
        self, average_window: float, max_average_window: int | None = None, do_average_in_cpu: bool = False
    ) -> None:
        with locating("ModelAverage"):
            self.average_window = real_number(average_window, "average_window", 0)
            most = max_average_window
            self.max_average_window = None if most is None else int(real_number(most, "max_average_window", 1))
        self.do_average_in_cpu = do_average_in_cpu


class Optimizer:
    """What all optimizers accept. `batch_size` has no meaning here: the reader makes the batches.

    `gradient_clipping_threshold` limits each element of g. With n samples so far, and a and b for
    `learning_rate_decay_a` and `_b`, the schedules multiply or replace the rate:

        "poly"         rate * (1 + a * n)^-b
        "constant"     rate
        "caffe_poly"   rate * (1 - n / a)^b
        "exp"          rate * a^(n / b)
        "discexp"      rate * a^floor(n / b)
        "linear"       max(rate - a * n, b)
        "manual"       rate * f, for the first "limit:f" of learning_rate_args that n does not exceed
        "pass_manual"  the same by the pass
    """

    _follows_schedule: ClassVar[bool] = True
    _momentum = 0.0
    # A Scaling, or none, is the s in v = momentum v - rate s (g + decay w). Any other stage has a step of its own.
    _stage: s.Stage | None = None

    def __init__(
        self,
        *,
        learning_rate: float = 1e-3,
        learning_rate_decay_a: float = 0.0,
        learning_rate_decay_b: float = 0.0,
        learning_rate_schedule: str = "poly",
        learning_rate_args: str = "",
        regularization: L2Regularization | list[L2Regularization] | None = None,
        model_average: ModelAverage | None = None,
        gradient_clipping_threshold: float | None = None,
        batch_size: int | None = None,
    ) -> None:
        with locating(type(self).__name__):
            rate = real_number(learning_rate, "learning_rate", 0)
            a = real_number(learning_rate_decay_a, "learning_rate_decay_a")
            b = real_number(learning_rate_decay_b, "learning_rate_decay_b")
            self._schedule = schedules.schedule(learning_rate_schedule, rate, a, b, learning_rate_args)
            self._threshold = real_number(gradient_clipping_threshold or 0, "gradient_clipping_threshold", 0)
            self._decay = _decay_of(regularization)
            if not isinstance(model_average, ModelAverage | None):
                raise ArgumentError(f"got model_average={model_average!r}, but needs a ModelAverage")
        self._average = model_average if model_average and model_average.average_window else None
        if not (self._follows_schedule or schedules.is_constant(learning_rate_schedule, a, b)):
            self._schedule = lambda samples, pass_id: rate
            self._warn_of_dropping(f"the schedule {learning_rate_schedule!r}")
        if self._decay and self._has_own_step:
            self._warn_of_dropping("L2Regularization")

    @property
    def _has_own_step(self) -> bool:
        return not isinstance(self._stage, s.Scaling | None)

    def _checked(self, kind: type[s.Stage], *args: Any, **options: Any) -> s.Stage:
        """Make a stage, whose errors name this optimizer."""
        try:
            return kind(*args, **options)
        except ArgumentError as error:
            raise ArgumentError(str(error).replace(kind.__name__, type(self).__name__, 1)) from None

    def _warn_of_dropping(self, what: str) -> None:
        warn(f"{type(self).__name__} ignores {what}, as it did in PaddlePaddle")


def _decay_of(regularization: Any) -> float:
    given = [] if regularization is None else regularization if isinstance(regularization, list) else [regularization]
    if len(given) > 1 or not all(isinstance(each, L2Regularization) for each in given):
        raise ArgumentError(f"got regularization={regularization!r}, but needs one L2Regularization")
    return given[0].decay_rate if given else 0.0


class Momentum(Optimizer):
    """Gradient descent, with momentum if it is given. `options` are those of `Optimizer`, such as `learning_rate`.

        v = momentum * v - rate * (g + decay * w)
        w += v

    `sparse` chose a faster way to compute that, and changes nothing.
    """

    def __init__(self, momentum: float | None = None, sparse: bool = False, **options: Any) -> None:
        self._momentum = s.Momentum(momentum or 0).momentum
        super().__init__(**options)


class AdaGrad(Optimizer):
    """Divides the rate by the root of the sum of the squared gradients. It ignores the schedule.

    s += g^2
    w -= rate * (g + decay * w) / sqrt(s + 1e-6)
    """

    _follows_schedule = False

    def __init__(self, **options: Any) -> None:
        self._stage = self._checked(s.ScaleByAdaGrad, 1e-6, epsilon_in_root=True)
        super().__init__(**options)


class DecayedAdaGrad(Optimizer):
    """Divides the rate by the root of a moving average of the squared gradients.

    s = rho * s + (1 - rho) * g^2, but g^2 at the first step
    w -= rate * (g + decay * w) / sqrt(s + epsilon)
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6, **options: Any) -> None:
        self._stage = self._checked(s.ScaleByRMS, rho, epsilon, epsilon_in_root=True, whole_first_step=True)
        super().__init__(**options)


class RMSProp(Optimizer):
    """Divides the rate by the root of a moving variance of the gradients.

    s = rho * s + (1 - rho) * g^2, but g^2 at the first step
    m = rho * m + (1 - rho) * g
    w -= rate * (g + decay * w) / sqrt(s - m^2 + epsilon)
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6, **options: Any) -> None:
        self._stage = self._checked(
            s.ScaleByRMS, rho, epsilon, epsilon_in_root=True, whole_first_step=True, centered=True
        )
        super().__init__(**options)


class AdaDelta(Optimizer):
    """Multiplies the rate by the size of recent steps over that of recent gradients.

    s = rho * s + (1 - rho) * g^2
    k = sqrt((d + epsilon) / (s + epsilon))
    d = rho * d + (1 - rho) * (k * g)^2
    w -= rate * k * (g + decay * w)
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6, **options: Any) -> None:
        self._stage = self._checked(s.ScaleByAdaDelta, rho, epsilon)
        super().__init__(**options)


class Adam(Optimizer):
    """Divides the mean of recent gradients by the root of their mean square. It ignores L2 regularization.

    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g^2
    w -= rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)
    """

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, **options: Any) -> None:
        self._stage = self._checked(s.ScaleByAdam, beta1, beta2, epsilon, early_epsilon=True)
        super().__init__(**options)


class Adamax(Optimizer):
    """Adam with the greatest recent gradient for the root. It ignores L2 regularization and the schedule.

    m = beta1 * m + (1 - beta1) * g
    u = max(beta2 * u, |g|)
    w -= rate / (1 - beta1^t) * m / u
    """

    _follows_schedule = False

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, **options: Any) -> None:
        self._stage = self._checked(s.ScaleByAdamax, beta1, beta2)
        super().__init__(**options)
