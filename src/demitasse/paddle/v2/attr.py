"""Settings of a parameter, and of a layer."""

import math
from collections.abc import Callable
from typing import Any

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Array, Shape
from demitasse.ops.rules import real_number
from demitasse.paddle.unsupported import NotSupportedError, refusing
from demitasse.paddle.v2.parameter_spec import ParameterSpec

__all__ = ["Extra", "ExtraAttr", "ExtraLayerAttribute", "Param", "ParamAttr", "ParameterAttribute"]
__getattr__ = refusing(__name__, __all__)

_ARGUMENTS = {"decay_rate": "l2_rate", "decay_rate_l1": "l1_rate"}


class ParameterAttribute:
    """A parameter's name, initial values and own training settings. Two uses of one name share the parameter.

    Values are normal if `initial_mean` or `initial_std` is given, and uniform between `initial_min` and `initial_max`.
    With neither, they are normal with a deviation of 1 / sqrt(the parameter's rows). `initializer(name)` may give the
    array instead. `learning_rate` multiplies the optimizer's, and `is_static` freezes the parameter.

    `l1_rate`, `l2_rate`, `momentum` and `gradient_clipping_threshold` replace the optimizer's for this parameter. With
    `sparse_update`, plain SGD and AdaGrad visit only a table's rows in use. `update_hooks` is not supported.
    """

    def __init__(
        self,
        name: str | None = None,
        is_static: bool = False,
        initial_std: float | None = None,
        initial_mean: float | None = None,
        initial_max: float | None = None,
        initial_min: float | None = None,
        l1_rate: float | None = None,
        l2_rate: float | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        gradient_clipping_threshold: float | None = None,
        sparse_update: bool = False,
        update_hooks: Any = None,
        initializer: Callable[[str], Array] | None = None,
    ) -> None:
        if update_hooks:
            raise NotSupportedError("attr.Param(update_hooks=...) is not supported")
        rates = {
            "l1_rate": ("decay_rate_l1", l1_rate),
            "l2_rate": ("decay_rate", l2_rate),
            "learning_rate": ("learning_rate", learning_rate),
            "momentum": ("momentum", momentum),
            "gradient_clipping_threshold": ("gradient_clipping_threshold", gradient_clipping_threshold),
        }
        with locating("attr.Param"):
            if not (name is None or isinstance(name, str)):
                raise ArgumentError(f"got name={name!r}, but needs a text")
            if not (initializer is None or callable(initializer)):
                raise ArgumentError(f"got initializer={initializer!r}, but needs a function of the parameter's name")
            self._name = name
            self._initial = _distribution(initial_mean, initial_std, initial_min, initial_max)
            self._settings: dict[str, Any] = {
                **{key: real_number(value, what, 0) for what, (key, value) in rates.items() if value is not None},
                "is_static": bool(is_static),
                "sparse_update": bool(sparse_update),
                "initializer": initializer,
                "given_as_zero": tuple(what for what in ("l2_rate", "momentum") if rates[what][1] == 0),
            }

    def _spec(self, default_name: str, dims: Shape, tensor_shape: Shape, std: float | None = None) -> ParameterSpec:
        """`std` is the layer's own choice for a parameter without initial values."""
        size = math.prod(tensor_shape)
        smart = {"initial_std": (dims[0] if dims else size) ** -0.5, "initial_smart": True}
        initial = self._initial or (smart if std is None else {"initial_std": std})
        settings = {**initial, **self._settings}
        return ParameterSpec(self._name or default_name, size, dims, tensor_shape=tensor_shape, **settings)

    def _overruled_by(self, spec: ParameterSpec) -> list[str]:
        """The settings given here that differ in a parameter which an earlier use has defined."""
        unset = ParameterSpec(spec.name, spec.size)
        given = {key: value for key, value in self._settings.items() if value != getattr(unset, key)} | self._initial
        differ = [key for key, value in given.items() if value != getattr(spec, key)]
        moot = {"given_as_zero", "initial_strategy", *["initializer"] * bool(spec.initializer)}
        return [_ARGUMENTS.get(key, key) for key in differ if key not in moot]


def _distribution(mean: float | None, std: float | None, low: float | None, high: float | None) -> dict[str, Any]:
    if mean is not None or std is not None:
        if low is not None or high is not None:
            raise ArgumentError("got both a normal distribution's settings and a uniform one's")
        return {
            "initial_mean": real_number(0 if mean is None else mean, "initial_mean"),
            "initial_std": real_number(0.01 if std is None else std, "initial_std", 0),
        }
    if low is None and high is None:
        return {}
    low = real_number(low, "initial_min")
    high = real_number(high, "initial_max", low)
    return {"initial_mean": (high + low) / 2, "initial_std": (high - low) / 2, "initial_strategy": 1}


class ExtraLayerAttribute:
    """Dropout after a layer's activation, and a limit on each element of the gradient that reaches its output.

    Dropout does not rescale in training; a test multiplies by `1 - drop_rate`. `device` has no effect.
    """

    def __init__(
        self, error_clipping_threshold: float | None = None, drop_rate: float | None = None, device: int | None = None
    ) -> None:
        with locating("attr.Extra"):
            self._error_clipping = real_number(error_clipping_threshold or 0, "error_clipping_threshold", 0)
            self._drop_rate = real_number(drop_rate or 0, "drop_rate", 0, 1)


Param = ParameterAttribute
ParamAttr = ParameterAttribute
Extra = ExtraLayerAttribute
ExtraAttr = ExtraLayerAttribute
