"""An option of `backward()`."""

from dataclasses import dataclass

from demitasse.paddle.unsupported import refusing

__all__ = ["BackwardStrategy"]
__getattr__ = refusing(__name__, __all__)


@dataclass
class BackwardStrategy:
    """Gradients are always added in the reverse of the forward order, which is what `sort_sum_gradient` asked for."""

    sort_sum_gradient: bool = False
