"""Of Fluid's trial features, the one that programs for several trainers use."""

from demitasse.paddle.unsupported import loading

__all__ = ["fleet"]
__getattr__ = loading(__name__, __all__)
