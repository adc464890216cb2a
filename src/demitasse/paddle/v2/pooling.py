"""How `layer.pooling` and `layer.img_pool` combine values."""

from typing import ClassVar

from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["Avg", "BasePool", "CudnnAvg", "CudnnMax", "Max", "SquareRootN", "Sum"]
__getattr__ = refusing(__name__, __all__)


class BasePool:
    """The base of the kinds of pooling. A layer takes an instance, as in `pooling_type=paddle.pooling.Avg()`."""

    _kind: ClassVar[str]

    def __repr__(self) -> str:
        return f"pooling.{type(self).__name__}()"


class Max(BasePool):
    """The greatest value."""

    _kind = "max"

    def __init__(self, output_max_index: bool | None = None) -> None:
        if output_max_index:
            raise NotSupportedError("pooling.Max(output_max_index=True) is not supported")


class Avg(BasePool):
    """The mean."""

    _kind = "mean"


class Sum(BasePool):
    """The sum of a sequence."""

    _kind = "sum"


class SquareRootN(BasePool):
    """The sum of a sequence, over the root of its length."""

    _kind = "sqrt"


class CudnnMax(Max):
    """The same as `Max`."""


class CudnnAvg(Avg):
    """The same as `Avg`."""
