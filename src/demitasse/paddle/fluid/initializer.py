"""First values for parameters. Each initializer is one operator of the startup program.

The fan-in of a matrix is its rows, and that of a filter is its channels times its window. Xavier and MSRA are uniform
within +-sqrt(3 * variance), or else normal.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from demitasse.core.errors import DTypeError, ShapeError
from demitasse.core.wording import a_type
from demitasse.paddle.fluid.graph.dtypes import numpy_type, var_type
from demitasse.paddle.unsupported import refusing

__all__ = [
    "MSRA",
    "Constant",
    "ConstantInitializer",
    "Initializer",
    "MSRAInitializer",
    "Normal",
    "NormalInitializer",
    "NumpyArrayInitializer",
    "TruncatedNormal",
    "TruncatedNormalInitializer",
    "Uniform",
    "UniformInitializer",
    "Xavier",
    "XavierInitializer",
    "force_init_on_cpu",
    "init_on_cpu",
]
__getattr__ = refusing(__name__, __all__)

Recipe = tuple[str, dict[str, Any]]  # an operator's type and attributes


class Initializer:
    """The base of the initializers, which a `ParamAttr` takes."""

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        raise NotImplementedError

    def _operator(self, shape: Sequence[int], dtype: Any) -> Recipe:
        kind, attrs = self._recipe(shape, dtype)
        return kind, {"shape": list(shape), "dtype": int(var_type(dtype)), **attrs}

    def __call__(self, var: Any, block: Any) -> Any:
        """Add the operator that fills `var` to a block."""
        kind, attrs = self._operator(var.shape, var.dtype)
        return block.append_op(kind, outputs={"Out": var}, attrs=attrs)


class Constant(Initializer):
    """`value` everywhere."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._value = value

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        return "fill_constant", {"value": self._value}


class Uniform(Initializer):
    """From `low` to `high`. `diag_num` elements, `diag_step + 1` apart, are `diag_val`."""

    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        self._attrs = {"min": low, "max": high, "seed": seed}
        self._attrs |= {"diag_num": diag_num, "diag_step": diag_step, "diag_val": diag_val}

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        return "uniform_random", self._attrs


class Normal(Initializer):
    """With the mean `loc` and the deviation `scale`."""

    _kind = "gaussian_random"

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._attrs = {"mean": loc, "std": scale, "seed": seed}

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        return self._kind, self._attrs


class TruncatedNormal(Normal):
    """Normal, and within two deviations of the mean."""

    _kind = "truncated_gaussian_random"


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    """A matrix is (in, out), and a filter (out, in, ...)."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def _with_variance(variance: float, uniform: bool, seed: int) -> Recipe:
    if uniform:
        return "uniform_random", {"min": -math.sqrt(3 * variance), "max": math.sqrt(3 * variance), "seed": seed}
    return "gaussian_random", {"mean": 0.0, "std": math.sqrt(variance), "seed": seed}


class Xavier(Initializer):
    """With the variance 2 / (fan_in + fan_out) (Glorot and Bengio, 2010)."""

    def __init__(
        self, uniform: bool = True, fan_in: int | None = None, fan_out: int | None = None, seed: int = 0
    ) -> None:
        self._uniform, self._fans, self._seed = uniform, (fan_in, fan_out), seed

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        fans = (own if given is None else given for given, own in zip(self._fans, _fans(shape), strict=True))
        return _with_variance(2 / sum(fans), self._uniform, self._seed)


class MSRA(Initializer):
    """With the variance 2 / fan_in (He et al., 2015)."""

    def __init__(self, uniform: bool = True, fan_in: int | None = None, seed: int = 0) -> None:
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        return _with_variance(
            2 / (_fans(shape)[0] if self._fan_in is None else self._fan_in), self._uniform, self._seed
        )


class NumpyArrayInitializer(Initializer):
    """The values of an array."""

    def __init__(self, value: np.ndarray[Any, Any]) -> None:
        if not isinstance(value, np.ndarray):
            raise DTypeError(f"NumpyArrayInitializer got {a_type(value)}, but needs a NumPy array")
        self._value = value

    def _recipe(self, shape: Sequence[int], dtype: Any) -> Recipe:
        if [n for n in self._value.shape if n != 1] != [n for n in shape if n != 1]:
            raise ShapeError(f"NumpyArrayInitializer has the shape {self._value.shape}, but needs {tuple(shape)}")
        return "assign_value", values_attribute(self._value.astype(numpy_type(dtype)))


def values_attribute(array: np.ndarray[Any, Any]) -> dict[str, Any]:
    """How `assign_value` holds an array."""
    key = (
        "fp32"
        if array.dtype.kind == "f"
        else "bool"
        if array.dtype.kind == "b"
        else f"int{max(array.itemsize * 8, 32)}"
    )
    return {f"{key}_values": array.reshape(-1).copy()}


@contextmanager
def init_on_cpu() -> Iterator[None]:
    """It has no effect: values go to whichever device needs them."""
    yield


def force_init_on_cpu() -> bool:
    """Always False: values go to whichever device needs them."""
    return False


ConstantInitializer = Constant
MSRAInitializer = MSRA
NormalInitializer = Normal
TruncatedNormalInitializer = TruncatedNormal
UniformInitializer = Uniform
XavierInitializer = Xavier
