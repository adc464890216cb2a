"""The optimizers.

In the formulas, w is the parameter, g its gradient after clipping and decay, and t the step from 1. Other state starts
at 0.
"""

from collections.abc import Iterable
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid.clip import GradientClipBase
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.optimizing.base import Optimizer
from demitasse.paddle.fluid.optimizing.operating import operate
from demitasse.paddle.fluid.optimizing.state import Accumulator
from demitasse.paddle.unsupported import refusing

__all__ = [
    "SGD",
    "Adadelta",
    "AdadeltaOptimizer",
    "Adagrad",
    "AdagradOptimizer",
    "Adam",
    "AdamOptimizer",
    "Adamax",
    "AdamaxOptimizer",
    "Momentum",
    "MomentumOptimizer",
    "Optimizer",
    "RMSProp",
    "RMSPropOptimizer",
    "SGDOptimizer",
]
__getattr__ = refusing(__name__, __all__)

Parameters = Iterable[Var] | None
Clip = GradientClipBase | None


def _amount(optimizer: Optimizer, value: Any, name: str) -> float:
    with locating(type(optimizer).__name__):
        return real_number(value, name, 0)


def _share(optimizer: Optimizer, value: Any, name: str) -> float:
    if (share := _amount(optimizer, value, name)) >= 1:
        raise ArgumentError(f"{type(optimizer).__name__}: got {name}={value}, but needs a number below 1")
    return share


class SGDOptimizer(Optimizer):
    """Plain gradient descent.

    w -= rate * g
    """

    type = "sgd"


class MomentumOptimizer(Optimizer):
    """Gradient descent with momentum.

    v = momentum * v + g
    w -= rate * v, or with use_nesterov, rate * (g + momentum * v)
    """

    type = "momentum"

    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = _share(self, momentum, "momentum"), bool(use_nesterov)

    def _accumulators(self) -> dict[str, Accumulator]:
        return {"Velocity": Accumulator("velocity")}

    def _settings(self) -> dict[str, Any]:
        return {"mu": self._momentum, "use_nesterov": self._use_nesterov}


class AdagradOptimizer(Optimizer):
    """Divides each gradient by the root of the sum of its squares, which starts at `initial_accumulator_value`.

    s += g^2
    w -= rate * g / (sqrt(s) + epsilon)
    """

    type = "adagrad"

    def __init__(
        self,
        learning_rate: Any,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon = _amount(self, epsilon, "epsilon")
        self.initial_accumulator_value = _amount(self, initial_accumulator_value, "initial_accumulator_value")

    def _accumulators(self) -> dict[str, Accumulator]:
        return {"Moment": Accumulator("moment", self.initial_accumulator_value)}

    def _settings(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon}


class AdamOptimizer(Optimizer):
    """Divides the mean of recent gradients by the root of their mean square.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g^2
        w -= rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)

    A beta may be a variable. With `lazy_mode`, a step leaves alone the rows of a sparse embedding that it did not use.
    """

    type = "adam"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._lazy_mode = _amount(self, epsilon, "epsilon"), bool(lazy_mode)
        # The powers of a beta that is a variable start at the default, as in PaddlePaddle.
        self._beta1 = 0.9 if isinstance(beta1, Variable) else _share(self, beta1, "beta1")
        self._beta2 = 0.999 if isinstance(beta2, Variable) else _share(self, beta2, "beta2")
        given = {"Beta1Tensor": beta1, "Beta2Tensor": beta2}
        self._beta_variables = {slot: beta for slot, beta in given.items() if isinstance(beta, Variable)}

    def _accumulators(self) -> dict[str, Accumulator]:
        return {
            "Moment1": Accumulator("moment1"),
            "Moment2": Accumulator("moment2"),
            "Beta1Pow": Accumulator("beta1_pow_acc", self._beta1, is_one_number=True),
            "Beta2Pow": Accumulator("beta2_pow_acc", self._beta2, is_one_number=True),
        }

    def _settings(self) -> dict[str, Any]:
        return {"beta1": self._beta1, "beta2": self._beta2, "epsilon": self._epsilon, "lazy_mode": self._lazy_mode}

    def _update(self, inputs: dict[str, Var]) -> None:
        super()._update(inputs | self._beta_variables)


class AdamaxOptimizer(Optimizer):
    """Adam with the greatest recent gradient in place of the root.

    m = beta1 * m + (1 - beta1) * g
    u = max(beta2 * u + epsilon, |g|)
    w -= rate / (1 - beta1^t) * m / u
    """

    type = "adamax"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2 = _share(self, beta1, "beta1"), _share(self, beta2, "beta2")
        self._epsilon = _amount(self, epsilon, "epsilon")

    def _accumulators(self) -> dict[str, Accumulator]:
        return {
            "Moment": Accumulator("moment"),
            "InfNorm": Accumulator("inf_norm"),
            "Beta1Pow": Accumulator("beta1_pow_acc", self._beta1, is_one_number=True),
        }

    def _update(self, inputs: dict[str, Var]) -> None:
        outputs = {f"{slot}Out": inputs[slot] for slot in ("Param", "Moment", "InfNorm")}
        operate(self.type, inputs, outputs, beta1=self._beta1, beta2=self._beta2, epsilon=self._epsilon)
        operate("scale", {"X": inputs["Beta1Pow"]}, {"Out": inputs["Beta1Pow"]}, scale=self._beta1)


class AdadeltaOptimizer(Optimizer):
    """Scales each gradient by the size of recent steps over that of recent gradients. It has no use for the rate.

    s = rho * s + (1 - rho) * g^2
    d = rho * d + (1 - rho) * g^2 * (d + epsilon) / (s + epsilon)
    w -= g * sqrt((d + epsilon) / (s + epsilon))
    """

    type = "adadelta"

    def __init__(
        self,
        learning_rate: Any,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = _amount(self, epsilon, "epsilon"), _share(self, rho, "rho")

    def _accumulators(self) -> dict[str, Accumulator]:
        return {
            "AvgSquaredGrad": Accumulator("_avg_squared_grad"),
            "AvgSquaredUpdate": Accumulator("_avg_squared_update"),
        }

    def _settings(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon, "rho": self._rho}

    def _update(self, inputs: dict[str, Var]) -> None:
        super()._update({slot: given for slot, given in inputs.items() if slot != "LearningRate"})


class RMSPropOptimizer(Optimizer):
    """Divides each gradient by the root of a moving average of its squares.

        s = rho * s + (1 - rho) * g^2
        v = momentum * v + rate * g / sqrt(s + epsilon)
        w -= v

    `centered` takes the square of the same average of g off s.
    """

    type = "rmsprop"

    def __init__(
        self,
        learning_rate: Any,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._rho, self._momentum = _share(self, rho, "rho"), _share(self, momentum, "momentum")
        self._epsilon, self._centered = _amount(self, epsilon, "epsilon"), bool(centered)

    def _accumulators(self) -> dict[str, Accumulator]:
        return {
            "Moment": Accumulator("momentum"),
            "MeanSquare": Accumulator("mean_square"),
            "MeanGrad": Accumulator("mean_grad"),
        }

    def _settings(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon, "decay": self._rho, "momentum": self._momentum, "centered": self._centered}


SGD, Momentum, Adagrad, Adam = SGDOptimizer, MomentumOptimizer, AdagradOptimizer, AdamOptimizer
Adamax, Adadelta, RMSProp = AdamaxOptimizer, AdadeltaOptimizer, RMSPropOptimizer
