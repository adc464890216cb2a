"""A parameter's settings."""

from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import DTypeError
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid.initializer import Initializer
from demitasse.paddle.unsupported import refusing

__all__ = ["ParamAttr"]
__getattr__ = refusing(__name__, __all__)


class ParamAttr:
    """Two layers that give one `name` share the parameter. `learning_rate` multiplies the optimizer's.

    `initializer` and `regularizer` replace the layer's and the optimizer's. Without `trainable`, no optimizer moves it.
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
    ) -> None:
        with locating("ParamAttr"):
            if not isinstance(name, str | None) or name == "":
                raise DTypeError(f"got name={name!r}, but needs a text")
            if not isinstance(initializer, Initializer | None):
                raise DTypeError(f"got initializer={initializer!r}, but needs one such as fluid.initializer.Normal()")
            self.learning_rate = real_number(learning_rate, "learning_rate", 0)
        self.name, self.initializer, self.regularizer = name, initializer, regularizer
        self.trainable, self.do_model_average = bool(trainable), do_model_average

    @staticmethod
    def _to_attr(given: Any) -> Any:
        """A ParamAttr from a name, an initializer, a regularizer or a truth. False stays, for no parameter."""
        if isinstance(given, list | tuple):
            return list(map(ParamAttr._to_attr, given))
        if isinstance(given, ParamAttr) or given is False:
            return given
        if given is None or given is True:
            return ParamAttr()
        if isinstance(given, str):
            return ParamAttr(given)
        if isinstance(given, Initializer):
            return ParamAttr(initializer=given)
        if hasattr(given, "_regularization_coeff"):
            return ParamAttr(regularizer=given)
        raise DTypeError(f"got {given!r}, but needs a ParamAttr, a name, an initializer or a regularizer")
