"""Weight decay: a term that an optimizer adds to each gradient, after clipping it."""

from typing import Any

from demitasse.core.context import locating
from demitasse.core.watched import Watched
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid.layer_helper import Var, apply
from demitasse.paddle.unsupported import refusing

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer", "WeightDecayRegularizer"]
__getattr__ = refusing(__name__, __all__)


class WeightDecayRegularizer(Watched):
    """A subclass's `__call__` returns the term. A parameter's own regularizer takes the place of the optimizer's."""

    def __init__(self, regularization_coeff: float = 0.0) -> None:
        with locating(type(self).__name__):
            self._regularization_coeff = real_number(regularization_coeff, "regularization_coeff")

    def __call__(self, param: Var, grad: Var, block: Any) -> Var:
        raise NotImplementedError(f"{type(self).__name__} needs a method __call__(param, grad, block)")

    def __str__(self) -> str:
        name = type(self).__name__.removesuffix("Regularizer")
        return f"{name}, regularization_coeff={self._regularization_coeff:f}"


class L2DecayRegularizer(WeightDecayRegularizer):
    """Adds `regularization_coeff * w` to the gradient."""

    def __call__(self, param: Var, grad: Var, block: Any) -> Var:
        return apply("scale", {"X": param}, "regularizer", scale=self._regularization_coeff)


class L1DecayRegularizer(WeightDecayRegularizer):
    """Adds `regularization_coeff * sign(w)` to the gradient."""

    def __call__(self, param: Var, grad: Var, block: Any) -> Var:
        signs = apply("sign", {"X": param}, "regularizer")
        return apply("scale", {"X": signs}, "regularizer", scale=self._regularization_coeff)


L1Decay, L2Decay = L1DecayRegularizer, L2DecayRegularizer
