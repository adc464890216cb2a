"""Dygraph's clipping under its names from before 1.8."""

from demitasse.paddle.fluid.clip import GradientClipByGlobalNorm, GradientClipByNorm, GradientClipByValue
from demitasse.paddle.unsupported import refusing

__all__ = ["GradClipByGlobalNorm", "GradClipByNorm", "GradClipByValue"]
__getattr__ = refusing(__name__, __all__)


class GradClipByValue(GradientClipByValue):
    """Limits each element. With `min_value` None, that is `-max_value`."""

    def __init__(self, min_value: float | None, max_value: float) -> None:
        super().__init__(max_value, min_value)


class GradClipByNorm(GradientClipByNorm):
    """See `clip.GradientClipByNorm`."""

    def __init__(self, clip_norm: float) -> None:
        super().__init__(clip_norm)


class GradClipByGlobalNorm(GradientClipByGlobalNorm):
    """See `clip.GradientClipByGlobalNorm`. The norm has the gradients' type, whatever `dtype` is."""

    def __init__(self, max_global_norm: float, dtype: str = "float32") -> None:
        super().__init__(max_global_norm)
